// For a snapshot that has claims and slices, but was saved or written without DeviceClasses.
#pragma once

#include <functional>
#include <string>

#include "core/cluster/cluster.h"

namespace cardroom::snapshot {

// Null if no current slice has it.
const PublishedDevice* DeviceOf(const AllocatedDevice& result, const DeviceStore& store);

// If the cluster has no class at all, adds those from which its claims were given devices, with a warning for
// each. Such a class selects the devices that have the driver and the attributes' names of one of those.
void AssumeClasses(Cluster& cluster, const std::function<void(const std::string&)>& on_warning);

}  // namespace cardroom::snapshot
