#include "clients/simulate/jobs.h"

#include "clients/simulate/vacancy.h"

namespace cardroom::simulate {
namespace {

constexpr double kMedianLifetime = 3600;
constexpr int kLargestGang = 8;
constexpr double kMaxJobs = 2'000'000;

// How many of them the empty machines hold, up to kLargestGang.
int Copies(const Task& task, const std::vector<Machine>& machines) {
  int copies = 0;
  for (size_t i = 0; i < machines.size() && copies < kLargestGang; ++i) {
    for (Vacancy free(machines[i]); copies < kLargestGang && free.Fits(task); ++copies)
      free.Take(task, free.Tightest(task));
  }
  return copies;
}

double DrawLifetime(Lifetimes lifetimes, Dice& dice) {
  const double mean = kMedianLifetime * std::exp(0.5);
  switch (lifetimes) {
    case Lifetimes::kLogNormal:
      return kMedianLifetime * std::exp(dice.Normal());
    case Lifetimes::kExponential:
      return dice.Exponential(mean);
    case Lifetimes::kHeavyTailed:
      return mean * std::exp(2 * dice.Normal() - 2);
    case Lifetimes::kFixed:
      break;
  }
  return mean;
}

// A task, and the sizes of gang that fit.
struct Kind {
  Task task;
  std::vector<int> gang_sizes;
};

}  // namespace

absl::StatusOr<std::vector<Job>> DrawJobs(const std::vector<Machine>& machines,
                                          const std::vector<Task>& tasks, const Traffic& traffic,
                                          Dice& dice) {
  std::vector<Kind> kinds;
  double demand = 0;  // Summed over kinds, with the members that each has on average.
  for (const Task& task : tasks) {
    const int copies = Copies(task, machines);
    if (copies == 0) continue;
    Kind& kind = kinds.emplace_back(Kind{task});
    for (int size = 2; size <= copies && task.share == kWholeCard; size *= 2) kind.gang_sizes.push_back(size);
    double members = 1;
    for (const int size : kind.gang_sizes)
      members += (size - 1) * traffic.gang_percent / 100.0 / static_cast<double>(kind.gang_sizes.size());
    demand += members * static_cast<double>(task.demand());
  }
  if (demand == 0) return absl::InvalidArgumentError("no pod that asks for a GPU fits any of the nodes");
  const double work = demand / static_cast<double>(kinds.size()) * kMedianLifetime * std::exp(0.5);
  const double gap = work / (static_cast<double>(CapacityOf(machines)) * traffic.load_percent / 100);
  const double end = traffic.hours * 3600.0;
  if (end / gap > kMaxJobs)
    return absl::InvalidArgumentError(
        "that would take more than 2 million jobs; lower --hours or --max-nodes");
  std::vector<Job> jobs;
  for (double time = dice.Exponential(gap); time < end; time += dice.Exponential(gap)) {
    const Kind& kind = dice.OneOf(kinds);
    Job& job = jobs.emplace_back(Job{{kind.task}, static_cast<int64_t>(time)});
    if (dice.Percent(traffic.gang_percent) && !kind.gang_sizes.empty())
      job.members = dice.OneOf(kind.gang_sizes);
    const size_t rank = dice.Below(100);
    job.priority = rank < 50 || traffic.one_priority ? 10 : rank < 85 ? 100 : kUrgentPriority;
    job.lifetime_seconds = 1 + static_cast<int64_t>(DrawLifetime(traffic.lifetimes, dice));
  }
  return jobs;
}

}  // namespace cardroom::simulate
