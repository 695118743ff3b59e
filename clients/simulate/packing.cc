#include "clients/simulate/packing.h"

#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "clients/simulate/dice.h"
#include "clients/simulate/placer.h"
#include "core/base/status.h"

namespace cardroom::simulate {
namespace {

constexpr double kMaxArrivals = 2'000'000;

using Curve = std::array<double, kFinalLoad + 1>;

std::unique_ptr<Placer> PlacerNamed(const std::string& name, const std::vector<Machine>& machines,
                                    const std::vector<Task>& tasks, int burst) {
  if (name == "tight") return CorePlacer(machines, {NodePolicy::kTight, CardPolicy::kTight}, burst);
  if (name == "binpack") return CorePlacer(machines, {NodePolicy::kBinpack, CardPolicy::kBinpack}, burst);
  if (name == "spread") return CorePlacer(machines, {NodePolicy::kSpread, CardPolicy::kSpread}, burst);
  if (name == "fgd") return FgdPlacer(tasks);
  return name == "bestfit" ? BestFitPlacer() : nullptr;
}

int64_t DemandOf(const std::vector<Task>& tasks) {
  int64_t demand = 0;
  for (const Task& task : tasks) demand += task.demand();
  return demand;
}

std::vector<Task> Arrivals(const std::vector<Task>& tasks, int64_t capacity, Dice& dice) {
  const int64_t limit = capacity * kFinalLoad / 100;
  std::vector<Task> arrivals = tasks;
  dice.Shuffle(arrivals);
  int64_t demand = DemandOf(arrivals);
  if (demand > limit) {
    for (; demand > limit; arrivals.pop_back()) demand -= arrivals.back().demand();
    return arrivals;
  }
  for (;;) {
    const Task& drawn = dice.OneOf(tasks);
    if (demand + drawn.share > limit) return arrivals;
    demand += arrivals.emplace_back(drawn).demand();
  }
}

std::optional<Spot> LeastAllocated(const Task& task, const std::vector<Machine>& machines,
                                   const Vacancies& vacancies) {
  std::optional<Spot> best;
  double most = -1;
  for (int i = 0; i < std::ssize(vacancies); ++i) {
    const double left = static_cast<double>(vacancies[i].cpu_millis - task.cpu_millis) /
                        static_cast<double>(std::max<int64_t>(machines[i].cpu_millis, 1));
    if (left <= most || !vacancies[i].CpuAndMemoryFit(task)) continue;
    best = {i};
    most = left;
  }
  return best;
}

// The mean of what was allocated while the arrived load rounded to each percent.
class Recorder {
 public:
  void Add(double arrived, double allocated) {
    const auto percent = static_cast<size_t>(std::lround(arrived));
    if (percent >= sums_.size()) return;
    sums_[percent] += allocated;
    ++counts_[percent];
  }

  // On a small cluster one task may pass several percent.
  Curve Means() const {
    Curve means = {};
    for (size_t i = 1; i < means.size(); ++i)
      means[i] = counts_[i] > 0 ? sums_[i] / counts_[i] : means[i - 1];
    return means;
  }

 private:
  Curve sums_ = {};
  Curve counts_ = {};
};

absl::StatusOr<Curve> RunOnce(const Workload& workload, const std::string& policy, uint64_t seed,
                              const PackingOptions& options, RunProgress& progress) {
  Dice dice(seed);
  std::vector<Machine> machines = workload.machines;
  dice.Shuffle(machines);
  const int64_t capacity = CapacityOf(machines);
  const std::vector<Task> arrivals = Arrivals(workload.tasks, capacity, dice);
  const std::unique_ptr<Placer> placer = PlacerNamed(policy, machines, workload.tasks, options.burst);
  if (placer == nullptr) return absl::InvalidArgumentError("no policy is named " + policy);
  Vacancies vacancies(machines.begin(), machines.end());
  Recorder recorder;
  int64_t arrived = 0;
  int64_t allocated = 0;
  const auto percent = [&](int64_t demand) {
    return 100 * static_cast<double>(demand) / static_cast<double>(capacity);
  };
  for (const Task& task : arrivals) {
    const std::optional<Spot> spot = options.spread_cpu_pods && task.cards == 0
                                         ? LeastAllocated(task, machines, vacancies)
                                         : placer->Choose(task, vacancies);
    if (spot ? !vacancies[spot->machine].FitsOn(task, spot->cards)
             : std::ranges::any_of(vacancies, [&](const Vacancy& free) { return free.Fits(task); })) {
      return absl::InternalError(absl::StrCat(
          policy, spot ? " over-committed a node" : " refused a pod that fits", " with seed ", seed));
    }
    if (spot) {
      vacancies[spot->machine].Take(task, spot->cards);
      placer->Placed(task, *spot);
      allocated += task.demand();
    }
    arrived += task.demand();
    recorder.Add(percent(arrived), percent(allocated));
    progress = std::min(percent(arrived) / kFinalLoad, 1.0);
  }
  return recorder.Means();
}

}  // namespace

absl::StatusOr<std::vector<PackingResult>> SimulatePacking(const Workload& workload,
                                                           const PackingOptions& options,
                                                           const OnProgress& on_progress) {
  const double rounds = static_cast<double>(CapacityOf(workload.machines) * kFinalLoad) / 100 /
                        static_cast<double>(DemandOf(workload.tasks));
  if (rounds * static_cast<double>(workload.tasks.size()) > kMaxArrivals)
    return absl::InvalidArgumentError("it would take more than 2 million of these pods to fill these nodes");
  const size_t seeds = options.seeds.size();
  std::vector<PackingResult> results;
  for (const std::string& policy : options.policies)
    results.push_back({policy, std::vector<Sample>(kFinalLoad + 1, {std::vector<double>(seeds)})});
  const auto run = [&](int i, RunProgress& progress) -> absl::Status {
    PackingResult& result = results[i % results.size()];
    const size_t seed = i / results.size();
    CARDROOM_ASSIGN(curve, RunOnce(workload, result.policy, options.seeds[seed], options, progress));
    for (int load = 0; load <= kFinalLoad; ++load) result.allocated[load].values[seed] = curve[load];
    return absl::OkStatus();
  };
  CARDROOM_RETURN_IF_ERROR(RunAll(static_cast<int>(results.size() * seeds), run, on_progress));
  return results;
}

}  // namespace cardroom::simulate
