// Whether the devices that are held for a pod's claims can still be given to them.
#pragma once

#include <string>

#include "core/cluster/store.h"
#include "core/view/node_state.h"

namespace cardroom {

// Why they cannot, room apart. Empty if they can.
std::string WhyGrantsLapse(const Placement& placement, const NodeState& node, const DeviceStore& store);

}  // namespace cardroom
