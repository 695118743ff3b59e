// What each way of choosing victims costs over time (timeline.h). Only that choice differs between policies.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/simulate/jobs.h"
#include "clients/simulate/runs.h"

namespace cardroom::simulate {

struct PreemptionOptions {
  // Of "cardroom", "fewest-victims" (Cardroom with Settings::fewest_victims_first), and the baselines of
  // victims.h: "lowest-first" and "give-back".
  std::vector<std::string> policies;
  std::vector<uint64_t> seeds;
  Traffic traffic;
  int max_machines = 100;  // Each seed draws this many from a larger cluster.
};

struct PreemptionResult {
  std::string policy;
  Sample lost_gpu_hours;      // What victims had run and not saved.
  Sample finished_gpu_hours;  // Of the jobs that ran to their end.
  Sample victims;             // Pods.
  Sample evicted_cards;       // The sum of their shares.
  // From an urgent job's arrival to its start, or to the end of the run.
  Sample urgent_wait_mean_seconds;
  Sample urgent_wait_p99_seconds;
};

// In the order of `options.policies`. kInternal if a node is ever over-committed, or a victim is not allowed.
absl::StatusOr<std::vector<PreemptionResult>> SimulatePreemption(const Workload& workload,
                                                                 const PreemptionOptions& options,
                                                                 const OnProgress& on_progress = {});

}  // namespace cardroom::simulate
