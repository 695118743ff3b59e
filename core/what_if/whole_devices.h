// Asks for whole cards of DRA drivers, whatever DeviceClasses the cluster has.
#pragma once

#include <string>

#include "core/cluster/cluster.h"

namespace cardroom {

// The most of the node's DRA cards that one request can claim whole, of models that the filter accepts.
int64_t CountWholeDevices(const NodeState& node, const CardFilter& filter);

// Adds a class and a template to `cluster`, with which a pod of no namespace claims so many of those, and
// returns the pod's entry. Some node that `nodes` matches must have such a card.
DeviceClaimRef ClaimWholeDevices(Cluster& cluster, int32_t count, const Selector& nodes,
                                 const CardFilter& filter);

}  // namespace cardroom
