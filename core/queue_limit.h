// Keeps a plan within the capability of its Volcano queue.
//
// A queue counts its pods that are not leaving, and its holds. Volcano lets a pod in only once the victims
// on that pod's own node have made room in the queue, so only those count here.
//
// If the cheapest plan fits the queue, it is the answer. Otherwise the search runs again with the queue's
// shortfall as a resource that the queue's pods take up on their nodes. For one pod that is exact. In a gang,
// the first members get what room the queue has and each of the others must free its own part, which may cost
// more than the least, so the plan says that it is not proven optimal.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/decision.h"
#include "core/request.h"

namespace cardroom {

// `search` is the decision without regard to Request::limited_queue.
Decision WithinQueue(const Request& request, absl::FunctionRef<Decision(const Request&)> search);

}  // namespace cardroom
