// Where a pod or gang that has no room should fit soonest, if nobody else is let in there.
//
// Each node gets the expected time until the pods in the way have ended. Only pods that end by themselves are
// counted on, and those that the request may evict anyway. The real search then tries the best few nodes as
// if those pods were terminating, and more nodes until it finds a plan. So racks, affinity, volumes, claims
// and quotas all hold in the place, and a job that can never fit gets none.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "core/model/keep.h"
#include "core/view/request.h"

namespace cardroom {

// By name; empty if there is no such place. It leaves the nodes of `present` only for clearly better ones.
// If the soonest place has more than `most_cards`, it looks for one on fewer nodes, which may have more too.
std::vector<KeptNode> FindSoonestPlace(const Request& request, absl::Span<const KeptNode> present,
                                       int64_t most_cards);

}  // namespace cardroom
