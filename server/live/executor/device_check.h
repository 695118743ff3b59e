// A last look at a placement's devices, just before its claims and its Binding are written.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "core/cluster/cluster.h"

namespace cardroom::server {

// FailedPrecondition unless the placement has a grant for each claim of its pod, and all other claims
// leave room for them, by their allocations or by what pods that are bound or being bound were granted. A
// pinned hold is not reviewed, and an allocation may be another scheduler's or a write that came late.
//
// `writing` has the node's placements whose claims are being written or undone. A hold ends with its pod, but
// a write for that pod may still be on its way.
absl::Status CheckDevices(const Placement& placement, const Cluster& cluster,
                          const std::vector<Placement>& writing);

}  // namespace cardroom::server
