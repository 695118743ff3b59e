// Internal: what the readers of the objects of Dynamic Resource Allocation share.
#pragma once

#include <string>
#include <string_view>

#include "adapters/kube/readers.h"

namespace cardroom::kube {

// These warn if the field is absent too. An amount that is unreadable is 0.
std::string ReadRequiredName(const Field& name);
int64_t ReadDeviceAmount(const Field& amount, int64_t most);

// Warns that only v1 is read, and returns that warning.
std::string RefuseVersion(const Field& object);

// Those with `Other` in their names are for any version but v1.
DeviceSlice ReadDeviceSlice(const Field& object, const Context& context);
DeviceSlice ReadOtherDeviceSlice(const Field& object, const Context& context);
Value ReadDeviceTaintRule(const Field& object);
DeviceClass ReadDeviceClass(const Field& object);
DeviceClaimSpec ReadDeviceClaimSpec(const Field& spec);
DeviceClaim ReadDeviceClaimState(const Field& object);  // All but `spec`.

}  // namespace cardroom::kube
