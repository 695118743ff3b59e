// What keeping room for starved jobs (core/plan/keeper.h) gains and costs over time (timeline.h). Every job
// tries in every round, the oldest first, as under the server.
#pragma once

#include <string>
#include <vector>

#include "clients/simulate/timeline.h"

namespace cardroom::simulate {

inline constexpr int kLargePodCards = 8;

struct StarvationOptions {
  std::vector<std::string> policies;  // Of "keep", and "none", under which no room is kept.
  std::vector<uint64_t> seeds;
  Traffic traffic;
  int max_machines = 100;
  Settings settings;  // For "keep".
};

// A large job is one whose pods take kLargePodCards or more each. Other jobs count if they ask for a GPU.
struct StarvationResult {
  std::string policy;
  Sample large_wait_p99_hours;
  Sample large_wait_mean_hours;
  Sample large_unstarted_percent;  // At the end. Their waits count up to then.
  Sample other_wait_p99_hours;
  Sample finished_gpu_hours;
  Sample lost_gpu_hours;
  Sample kept_idle_gpu_hours;
};

// In the order of `options.policies`.
absl::StatusOr<std::vector<StarvationResult>> SimulateStarvation(const Workload& workload,
                                                                 const StarvationOptions& options,
                                                                 const OnProgress& on_progress = {});

}  // namespace cardroom::simulate
