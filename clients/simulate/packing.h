// How much of a cluster's GPUs each policy gets allocated, by the protocol of Weng et al., "Beware of
// Fragmentation" (USENIX ATC 2023).
//
// For each seed the machines and the tasks are shuffled, and the tasks thinned out or drawn again until they
// ask for kFinalLoad percent of all GPUs. They are offered one at a time. Nothing leaves, moves or is tried
// again.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/simulate/runs.h"
#include "clients/simulate/workload.h"

namespace cardroom::simulate {

inline constexpr int kFinalLoad = 130;

struct PackingOptions {
  // Of "tight", "binpack" and "spread", which are Cardroom's, and "fgd" and "bestfit".
  std::vector<std::string> policies;
  std::vector<uint64_t> seeds;
  // A task without a GPU goes to the machine with the largest part of its CPU free, whatever the policy.
  bool spread_cpu_pods = false;
  int burst = 0;  // As for CorePlacer.
};

struct PackingResult {
  std::string policy;
  // By percent of the GPUs that the tasks so far have asked for, 0 to kFinalLoad: the percent allocated.
  std::vector<Sample> allocated;
};

// In the order of `options.policies`. kInternal if a policy over-commits, or refuses a task that fits.
absl::StatusOr<std::vector<PackingResult>> SimulatePacking(const Workload& workload,
                                                           const PackingOptions& options,
                                                           const OnProgress& on_progress = {});

}  // namespace cardroom::simulate
