// Ends the wait for a pod that has been terminating for longer than Settings::max_wait, if another plan
// exists.
#pragma once

#include <vector>

#include "server/state/guarded_state.h"

namespace cardroom::server {

// One pod of each reservation that waits for such a pod.
std::vector<PodPtr> PodsThatWaitTooLong(const State& state);

// Drops the pod's reservation if it is one of those and a quicker plan exists, and makes the pod wait for
// that. Takes the lock. It searches less and less often for the same pod.
void DropIfQuickerPlan(GuardedState& guarded, const PodPtr& pod);

}  // namespace cardroom::server
