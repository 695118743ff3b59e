// Turns the slices of a node's pools into its DeviceTable.
#pragma once

#include <memory>
#include <string>

#include "core/cluster/device_store.h"
#include "core/view/device_table.h"

namespace cardroom {

// Null if the node has no device.
std::shared_ptr<const DeviceTable> BuildDeviceTable(const std::string& node, const DeviceStore& store);

}  // namespace cardroom
