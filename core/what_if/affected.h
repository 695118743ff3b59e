// The pending pods that fare otherwise because of a change, such as a new workload or a drain.
#pragma once

#include <vector>

#include "core/plan/backlog.h"

namespace cardroom {

// For BacklogOptions::followers. Each is planned twice, with the change and without.
inline constexpr int64_t kMostFollowers = 200;

// `after` has the decisions for some of the pods that are pending in `unchanged`, with the change. Returns
// those that have another outcome without it, or evict a pod that would otherwise stay. Plans on `unchanged`.
std::vector<BacklogEntry> FindAffected(Cluster& unchanged, absl::Time now, std::vector<BacklogEntry> after,
                                       std::function<void(Request&)> restrict);

}  // namespace cardroom
