// The part of a NodeState that says who holds its DRA devices.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/cluster/cluster_state.h"
#include "core/view/team_amounts.h"

namespace cardroom {

// What a resident has of the node's devices.
struct PodHoldings {
  HoldingList holdings;
  int32_t share = 0;
  ClaimedCards for_team;         // Only where there are teams.
  std::vector<CounterUse> uses;  // Of all its holdings together.
};

struct DeviceUsers {
  absl::flat_hash_map<const Pod*, PodHoldings> pods;
  // They stand for pods that have gone, and whose claims have not lost their allocations yet.
  std::vector<PodPtr> remnants;
};

// Gives the node its table, if it has devices, and the holdings of its claims, its pods and its holds. Call
// it before the residents are added.
DeviceUsers AddHoldings(ClusterState& cluster, NodeState& state);

// Adds those that the placement's claims lack so far.
void AddHoldings(const Placement& placement, NodeState& state);
HoldingList HoldingsOf(const Placement& placement, const NodeState& state);

// The cards in those of them that no resident or hold of the node has yet.
ClaimedCards CardsOfNewHoldings(const Placement& placement, const NodeState& state);

// Sums up NodeState::counter_users, and the devices' part of `counters_freed` by tier, not yet cumulated.
void SumDeviceUsers(NodeState& state);

// Sums up NodeState::device_tiers, once `now` and `counters_freed` are complete.
void SumDeviceTiers(NodeState& state);

// How many of the node's cards are taken in `now`, in fractions.
float CardsTakenByClaims(const NodeState& state);

}  // namespace cardroom
