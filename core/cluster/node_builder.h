// Sums one node up.
#pragma once

#include <memory>

#include "core/cluster/cluster_state.h"

namespace cardroom {

// The node with nobody on it. Adds its kinds of card to `view`.
NodeState EmptyNode(std::shared_ptr<const Node> node, std::shared_ptr<const Inventory> gpus, View& view);

// The node with its pods and its holds, as the ledger has them. The groups must be up to date.
NodeState BuildNode(std::shared_ptr<const Node> node, ClusterState& cluster);

// Sums `now`, `later`, `fullness`, `levels`, `idle_cards` and `any_held_terms` up from the residents and the
// holds.
void SumRooms(NodeState& state);

// Sums up all that depends on which residents are leaving, but for the rooms.
void SumResidents(NodeState& state);

// For a resident or a hold.
void NoteHostPorts(const Pod& pod, NodeState& state);

// Without its queue and its quota accounts.
HeldRoom RoomOf(const Reservation& reservation, const Hold& hold, const NodeState& state);
// How a hold counts in its team. Call it before the hold is among those of the node.
TeamUse TeamUseOf(const Placement& placement, const TeamTree& teams, const NodeState& state);

std::shared_ptr<const NodeIndex> BuildIndex(const View& view);

}  // namespace cardroom
