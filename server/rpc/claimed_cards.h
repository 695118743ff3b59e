// The part of Cluster.ListCards that is about the devices of DRA drivers.
#pragma once

#include "cardroom/v1/cluster.pb.h"
#include "core/usage/device_units.h"

namespace cardroom::server {

// Adds the node's cards of such drivers, and their other devices.
void WriteUnits(const NodeState& node, v1::NodeCards* out);

void CountUnit(const UnitState& card, v1::CardTotals& totals);

}  // namespace cardroom::server
