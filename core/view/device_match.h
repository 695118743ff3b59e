// Whether one device can serve one request of a claim, and what it would give.
#pragma once

#include <optional>
#include <vector>

#include "core/view/device_table.h"

namespace cardroom {

// Whether all of its selectors match. An error names the selector.
absl::StatusOr<bool> Selects(const DeviceAlternative& alternative, const PublishedDevice& device);

bool Tolerates(const DeviceAlternative& alternative, const std::vector<Taint>& taints);

// With the amounts rounded as the device's policies say. Nothing if the device, even unused, has too little.
std::optional<AllocatedDevice> ResultFor(const DeviceAlternative& alternative,
                                         const DeviceTable::Device& device);

}  // namespace cardroom
