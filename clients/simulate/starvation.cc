#include "clients/simulate/starvation.h"

#include "core/base/status.h"

namespace cardroom::simulate {
namespace {

void RecordWaits(const Totals& totals, StarvationResult& result) {
  Sample large;
  Sample unstarted;
  Sample other;
  for (const Wait& wait : totals.waits) {
    if (wait.job.task.cards == 0) continue;
    const bool is_large = wait.job.task.cards >= kLargePodCards;
    (is_large ? large : other).values.push_back(wait.seconds / 3600);
    if (is_large) unstarted.values.push_back(wait.started ? 0 : 100);
  }
  result.large_wait_p99_hours.values.push_back(large.Percentile(99));
  result.large_wait_mean_hours.values.push_back(large.Mean());
  result.large_unstarted_percent.values.push_back(unstarted.Mean());
  result.other_wait_p99_hours.values.push_back(other.Percentile(99));
  result.finished_gpu_hours.values.push_back(totals.finished_gpu_hours);
  result.lost_gpu_hours.values.push_back(totals.lost_gpu_hours);
  result.kept_idle_gpu_hours.values.push_back(totals.kept_idle_gpu_hours);
}

}  // namespace

absl::StatusOr<std::vector<StarvationResult>> SimulateStarvation(const Workload& workload,
                                                                 const StarvationOptions& options,
                                                                 const OnProgress& on_progress) {
  std::vector<Scenario> scenarios;
  std::vector<StarvationResult> results;
  for (const std::string& policy : options.policies) {
    if (policy != "keep" && policy != "none")
      return absl::InvalidArgumentError("no policy is named " + policy);
    scenarios.push_back({.traffic = options.traffic,
                         .max_machines = options.max_machines,
                         .settings = policy == "keep" ? options.settings : Settings{},
                         .pauses = false});
    results.push_back({policy});
  }
  const size_t policies = scenarios.size();
  std::vector<Totals> runs(policies * options.seeds.size());
  const auto run = [&](int i, RunProgress& progress) {
    absl::StatusOr<Totals> totals =
        RunTimeline(workload, scenarios[i % policies], options.seeds[i / policies], progress);
    if (totals.ok()) runs[i] = *totals;
    return totals.status();
  };
  CARDROOM_RETURN_IF_ERROR(RunAll(static_cast<int>(runs.size()), run, on_progress));
  for (size_t i = 0; i < runs.size(); ++i) RecordWaits(runs[i], results[i % policies]);
  return results;
}

}  // namespace cardroom::simulate
