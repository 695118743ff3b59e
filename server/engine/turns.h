// When a node can take its next GPU pod.
//
// HAMi's and Volcano's device plugins are not told which pod they start. They hand out the record that they
// find, so a pod that reaches the kubelet out of turn gets another pod's cards, and every later pod does too.
// Such a node takes a pod only once its kubelet has reported on the one before. So does a node on probation.
//
// In MIG mode HAMi's plugin also removes the instances of terminating pods when it starts one, and refuses
// the new pod if such an instance is still in use. So there binds and evictions take turns too.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "server/state/state.h"

namespace cardroom::server {

// Empty if a GPU pod may be bound to the node now; else who is before it. `is_ahead` says whether a pod that
// is being bound there, and that the watch does not show bound yet, may be on its way to the kubelet.
std::string WhoIsAhead(const State& state, const NodeState& node,
                       absl::FunctionRef<bool(const HeldRoom&)> is_ahead);

// Call it, under the same lock, when WhoIsAhead has let the placement through.
void NoteTurn(const Placement& placement, const NodeState& node, State& state);

// Whether evicting the pod now could make the plugin refuse a pod that is on its way to the same node. A
// kubelet that does not report is waited for no longer than `kubelet_lag`.
bool EvictionMustWait(const State& state, const Pod& victim, absl::Duration kubelet_lag);

}  // namespace cardroom::server
