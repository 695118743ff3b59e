// Steers a reclaim for koord-scheduler's pods to the teams that are beyond the fair share which it publishes.
//
// That scheduler may itself revoke what a team has beyond its share. After a reclaim from any other team it
// would still do so, and two pods would be evicted for one.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/view/request.h"

namespace cardroom {

// The plan that `search` finds among the first of these that has one: what teams have beyond their shares,
// what those teams have beyond their guarantees, and all that the request allows.
Decision WithinFairShares(const Request& request, absl::FunctionRef<Decision(const Request&)> search);

}  // namespace cardroom
