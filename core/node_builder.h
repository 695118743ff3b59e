// Sums one node up.
#pragma once

#include <memory>

#include "core/cluster_state.h"

namespace cardroom {

// The node with nobody on it. Adds its kinds of card to `view`. `devices` may be null.
NodeState EmptyNode(std::shared_ptr<const Node> node, const std::shared_ptr<const Devices>& devices,
                    View& view);

// The node with its pods and its holds, as the ledger has them. The groups must be up to date.
NodeState BuildNode(std::shared_ptr<const Node> node, ClusterState& cluster);

// Sums `now`, `later`, `fullness`, `levels` and `idle_cards` up from the residents and the holds.
void SumRooms(const Ledger& ledger, NodeState& state);

// The residents, by position, that a hold still awaits.
std::vector<int> AwaitedResidents(const NodeState& state, const Hold& hold);

std::shared_ptr<const NodeIndex> BuildIndex(const View& view);

}  // namespace cardroom
