// The objects of resource.k8s.io that manifests add.
#pragma once

#include "server/manifests/trial.h"

namespace cardroom::server {

absl::Status AddDeviceObject(const Made& made, DeviceObject object, Trial& trial);

// Warns if no device of that ResourceSlice can be given out. Call it once all nodes and slices are applied.
void CheckSlice(const manifests::Object& object, Trial& trial);

}  // namespace cardroom::server
