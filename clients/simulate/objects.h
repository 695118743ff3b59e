// Machines and tasks as core's objects: HAMi nodes whose cards are all of one size, and pods that ask for
// memory.
#pragma once

#include <string>
#include <vector>

#include "clients/simulate/vacancy.h"
#include "core/cluster/cluster.h"

namespace cardroom::simulate {

inline constexpr int64_t kBytesPerShare = 16 * kMiB;

// A node's NodeId is its machine's position, and names sort in that order too.
Cluster ClusterOf(const std::vector<Machine>& machines, const Settings& settings);

Pod PendingPod(const Task& task, const std::string& name);
Pod BoundPod(Pod pending, const Task& task, const Spot& spot);
Spot SpotOf(const Placement& placement, const View& view);

}  // namespace cardroom::simulate
