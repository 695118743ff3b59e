// What the brute force knows of the devices that DRA drivers publish.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "test/core/support/world.h"

namespace cardroom::testing {

// A device of its pool's newest generation. It points into a World.
struct ListedDevice {
  const DeviceSlice* slice = nullptr;
  const PublishedDevice* published = nullptr;
  bool ready = true;                                            // Its pool has all of its slices.
  std::vector<Taint> taints;                                    // Its own, and those of rules.
  std::vector<std::pair<const SetCounter*, int64_t>> consumes;  // The pool's counter, and how much of it.
};

std::vector<ListedDevice> DevicesOn(const World& world, const std::string& node);
// Null if the result names none of them.
const ListedDevice* DeviceOf(const std::vector<ListedDevice>& devices, const AllocatedDevice& result);

// The result that the request gets on this device. Nothing if its selectors or its amounts rule that out.
std::optional<AllocatedDevice> ResultOn(const ListedDevice& device, const DeviceAlternative& request,
                                        const DeviceClass& device_class);
bool IsOpenTo(const ListedDevice& device, const DeviceAlternative& request);

struct DeviceUse {
  const ListedDevice* device = nullptr;
  const AllocatedDevice* result = nullptr;
};

// Whether there is enough left of all that `added` takes.
bool FitsBeside(const std::vector<DeviceUse>& uses, const DeviceUse& added);
// Whether the uses leave none of the counters that the device draws on overdrawn.
bool CountersHold(const std::vector<DeviceUse>& uses, const ListedDevice& device);

// In parts of which `card` make a card.
int64_t ShareOfUse(const std::vector<ListedDevice>& devices, const DeviceUse& use, int64_t card = 1000);

}  // namespace cardroom::testing
