// Short ways to write the objects of Dynamic Resource Allocation down.
#pragma once

#include <string>
#include <vector>

#include "core/model/device_claim.h"

namespace cardroom::testing {

inline constexpr char kGpuDriver[] = "gpu.nvidia.com";  // Its devices are cards.
inline constexpr char kNicDriver[] = "nic.example";
inline constexpr char kCommonDomain[] = "resource.kubernetes.io";

using AttributeValue = decltype(DeviceAttribute::value);

// Matches the devices that have an attribute of that name, in any domain, with that value. A device without
// the attribute is an error.
DeviceSelectorPtr AttributeIs(const std::string& name, const AttributeValue& value);

// A pool of one slice, named after its node, with no devices yet.
DeviceSlice SliceOn(const std::string& node, const std::string& driver = kGpuDriver);
// Adds an exclusive device that has the attribute `type`.
PublishedDevice& AddDevice(DeviceSlice& slice, std::string name, std::string type);
// These keep the device's lists sorted. An empty domain is the driver's.
void SetAttribute(PublishedDevice& device, std::string name, AttributeValue value, std::string domain = "");
DeviceCapacity& AddCapacity(PublishedDevice& device, const std::string& name, int64_t amount);

// It selects the devices whose `type` is its name.
DeviceClass ClassOf(const std::string& type);

// A request that is named after its class.
DeviceAlternative Exactly(const std::string& device_class, int32_t count = 1);

// An unallocated claim in the namespace "ns", whose UID is "claim-" and its name.
DeviceClaim ClaimOf(const std::string& name, DeviceClaimSpec spec);
// The claim as a scheduler leaves it: with its finalizer, allocated on the node, and reserved for these UIDs.
DeviceClaim Allocated(DeviceClaim claim, const std::string& node, std::vector<AllocatedDevice> devices,
                      std::vector<std::string> pods);
// A result that takes a whole device of the slice.
AllocatedDevice ResultFor(const std::string& request, const DeviceSlice& slice, const std::string& device);

}  // namespace cardroom::testing
