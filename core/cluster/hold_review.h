// Keeps holds true as their nodes change.
#pragma once

#include "core/cluster/cluster_state.h"

namespace cardroom {

bool HasEvictionsToMake(const Reservation& reservation, const Ledger& ledger);

// Whether the node's labels, taints and cordon let the pod on.
bool Admits(const Node& node, const PendingSpec& pending);

// Drops the reservations that this node can no longer serve, marks holds whose room is free as ready and
// those whose room is not as waiting, and extends those whose awaited pods have a later deadline. Whatever it
// changes leaves the node stale, to be built and reviewed again.
void ReviewHolds(const NodeState& state, ClusterState& cluster);

// Drops expired reservations, lifts claims that have outlived theirs, and sets `next_deadline`.
void ExpireHolds(absl::Time now, ClusterState& cluster);

}  // namespace cardroom
