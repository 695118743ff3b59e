// The allocation record that HAMi and Volcano share: `uuid,NVIDIA,memory,cores:` for each card, and `;`
// between containers. Memory is in multiples of `unit` bytes, which is at most kMaxMemoryUnit.
#pragma once

#include <string>
#include <vector>

#include "adapters/kube/dialect.h"
#include "adapters/kube/views.h"

namespace cardroom::kube {

inline constexpr int64_t kMaxMemoryUnit = 1024 * kMiB;

// `reading` is the pod's request in the record's dialect, which says whose cards are whose.
RecordReading ReadDeviceString(const Field& annotation, int64_t unit, const PodView& pod,
                               const RequestReading& reading);

// Whether the annotation still names a card. The plugin removes each as it hands it out.
bool NamesAnyCard(const Field& annotation);

// One text for each of the pod's containers, init containers first. Empty for one that has no card.
std::vector<std::string> DeviceSlots(const Allocation& allocation, int64_t unit);

}  // namespace cardroom::kube
