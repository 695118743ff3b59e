// The decision: room now, else room that is on its way, else a hold of lower priority, else the cheapest
// victims. All of that is tried first without the pods that are slow to leave (patience.h).
//
// Among the sets of victims after whose exit the pod, or a gang's minimum, fits nodes and quotas, and which
// leave every victim gang at its minimum or take it whole, Decide finds one of the lowest Cost. The search is
// exact branch and bound (pod_search.h, gang_search.h) under the step limit of Settings. If that runs out,
// the plan is valid and has no spare victim, and `proven_optimal` is false. The answer depends on the request
// alone, not on the order in which objects arrived.
#pragma once

#include "core/model/decision.h"
#include "core/view/request.h"

namespace cardroom {

// Changes nothing. To take the room, pass the result to Cluster::Commit.
Decision Decide(const Request& request);

}  // namespace cardroom
