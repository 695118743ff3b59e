// Views that differ from the real one. Each costs only as much as the nodes that it changes.
#pragma once

#include "absl/types/span.h"
#include "core/model/decision.h"
#include "core/view/request.h"

namespace cardroom {

// A copy of `view` with these nodes added, empty, or put in place of nodes with their names: for asking about
// nodes that do not exist yet. Judge a request with it; do not commit one.
ViewPtr WithNodes(const View& view, std::vector<Node> nodes);

// Takes these holds out of the request's view and quotas.
void LeaveOutHolds(absl::Span<const Hold> holds, Request& request);

// The request with the plans' victims leaving, and their room, quota and budgets taken. A plan for it leaves
// theirs possible. It can be committed whether or not they are, unless it DependsOn one of them.
Request Suppose(const Request& request, absl::Span<const DecisionPtr> plans);

// Whether `plan` waits for a victim of `other`, or takes the rest of a group that `other` has taken from.
bool DependsOn(const Plan& plan, const Plan& other);

}  // namespace cardroom
