#include "clients/simulate/preemption.h"

#include <map>

#include "clients/simulate/timeline.h"
#include "core/base/status.h"

namespace cardroom::simulate {
namespace {

absl::StatusOr<Totals> RunOnce(const Workload& workload, const PreemptionOptions& options,
                               const std::string& policy, uint64_t seed, RunProgress& progress) {
  const std::map<std::string, std::optional<Baseline>> known = {{"cardroom", std::nullopt},
                                                                {"fewest-victims", std::nullopt},
                                                                {"lowest-first", Baseline::kLowestFirst},
                                                                {"give-back", Baseline::kGiveBack}};
  if (!known.contains(policy)) return absl::InvalidArgumentError("no policy is named " + policy);
  return RunTimeline(workload,
                     {.traffic = options.traffic,
                      .max_machines = options.max_machines,
                      .settings = {.fewest_victims_first = policy == "fewest-victims"},
                      .baseline = known.at(policy)},
                     seed, progress);
}

void Record(const Totals& totals, PreemptionResult& result) {
  Sample waits;
  for (const Wait& wait : totals.waits) {
    if (wait.job.priority == kUrgentPriority) waits.values.push_back(wait.seconds);
  }
  result.lost_gpu_hours.values.push_back(totals.lost_gpu_hours);
  result.finished_gpu_hours.values.push_back(totals.finished_gpu_hours);
  result.victims.values.push_back(totals.victims);
  result.evicted_cards.values.push_back(totals.evicted_cards);
  result.urgent_wait_mean_seconds.values.push_back(waits.Mean());
  result.urgent_wait_p99_seconds.values.push_back(waits.Percentile(99));
}

}  // namespace

absl::StatusOr<std::vector<PreemptionResult>> SimulatePreemption(const Workload& workload,
                                                                 const PreemptionOptions& options,
                                                                 const OnProgress& on_progress) {
  const size_t policies = options.policies.size();
  std::vector<Totals> runs(policies * options.seeds.size());
  const auto run = [&](int i, RunProgress& progress) {
    absl::StatusOr<Totals> totals =
        RunOnce(workload, options, options.policies[i % policies], options.seeds[i / policies], progress);
    if (totals.ok()) runs[i] = *totals;
    return totals.status();
  };
  CARDROOM_RETURN_IF_ERROR(RunAll(static_cast<int>(runs.size()), run, on_progress));
  std::vector<PreemptionResult> results;
  for (const std::string& policy : options.policies) results.push_back({policy});
  for (size_t i = 0; i < runs.size(); ++i) Record(runs[i], results[i % policies]);
  return results;
}

}  // namespace cardroom::simulate
