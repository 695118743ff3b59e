// Whether one device can serve one request of a claim, and what it would give.
#pragma once

#include <optional>
#include <vector>

#include "core/view/device_table.h"

namespace cardroom {

// How many of its selectors match before one does not. An error names the selector.
absl::StatusOr<size_t> SelectorsPassed(const DeviceAlternative& alternative, const PublishedDevice& device);
// Whether all match, without an error.
bool Selects(const DeviceAlternative& alternative, const PublishedDevice& device);

// The first that it does not tolerate, or null.
const Taint* FindUntolerated(const DeviceAlternative& alternative, const std::vector<Taint>& taints);

// With the amounts rounded as the device's policies say. Nothing if the device, even unused, has too little.
std::optional<AllocatedDevice> ResultFor(const DeviceAlternative& alternative,
                                         const DeviceTable::Device& device);

struct CapacityLack {
  double part = 0;   // Of the amount that the device does have.
  std::string text;  // Such as "has no capacity named mem".
};
// Why ResultFor gives nothing.
CapacityLack WhyNoResult(const DeviceAlternative& alternative, const PublishedDevice& device);

}  // namespace cardroom
