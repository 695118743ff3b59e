// What it takes to get a gang's minimum through koord-scheduler's Coscheduling plugin, whole.
#pragma once

#include "server/state/guarded_state.h"

namespace cardroom::server {

// Coscheduling tries a gang's members in any order, and the refusal of one rejects all that came before it.
// So while a gang's room is ready and no member is bound, one that holds none takes the hold of the like
// member that was asked about longest ago. Returns whether it did.
bool TakeSiblingsHold(GuardedState& guarded, const Pod& pod, const Offer& offer);

// How many other GPU members of the pod's reservation have yet to begin binding. Coscheduling goes on
// counting a member for a moment after it has rejected it, and can so let the others through without it. Once
// one of those is bound, it does not try that member again for five minutes.
int MembersBehind(const State& state, const Pod& pod);

// With `awareNetworkTopology`, Coscheduling offers each member of a gang that asks for a rack one node.
// Without it, it offers the first member all nodes and fails the second, so that the gang never starts.
bool SkipsRackPlanning(const Store& store, const Pod& pod, const Offer& filter_offer);

}  // namespace cardroom::server
