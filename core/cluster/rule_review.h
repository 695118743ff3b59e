// Keeps plans true to affinity, spread and volumes, which can change on nodes that a plan does not touch.
#pragma once

#include "core/cluster/cluster_state.h"

namespace cardroom {

// For a decision that is about to be committed.
bool DecisionKeepsRules(const Request& request, const Decision& decision, const ViewPtr& view,
                        const ClusterState& cluster);

// Those that no longer keep their rules, among the reservations that are unverified or have evictions to
// make. For the others a breach costs nothing more, and their scheduler will find it.
std::vector<ReservationId> FindRuleBreakers(const ViewPtr& view, const ClusterState& cluster);

}  // namespace cardroom
