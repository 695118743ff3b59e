// Reads a snapshot whose objects must be converted by the device config of HAMi's that is among them.
#pragma once

#include <functional>
#include <string>

#include "adapters/dialects/hami/device_config.h"

namespace cardroom::snapshot {

// The excerpt, without texts that no decision reads, such as a runtime class's name. Empty if there is none.
std::string SavedDeviceConfig(const hami::DeviceConfig& config);

// As documents::ReadSnapshotFile, but hands that ConfigMap to `on_config` instead. If it changes the
// vendors after other objects have been handed over, `again` is set: the caller discards those, and the
// reading begins anew. A pipe cannot be read again, so there that is an error.
absl::Status ReadWithDeviceConfig(
    const std::string& path, const hami::Options& options, const documents::SnapshotHandler& handler,
    const std::function<void(const hami::DeviceConfig&, bool again)>& on_config);

}  // namespace cardroom::snapshot
