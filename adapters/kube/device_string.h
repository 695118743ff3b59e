// The allocation record that HAMi and Volcano share: `uuid,NVIDIA,memory,cores:` for each card, and `;`
// between containers. Memory is in multiples of `unit` bytes, which is at most kMaxMemoryUnit.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "adapters/kube/dialect.h"
#include "adapters/kube/views.h"

namespace cardroom::kube {

inline constexpr int64_t kMaxMemoryUnit = 1024 * kMiB;

// `reading` is the pod's request in the record's dialect, which says whose cards are whose.
RecordReading ReadDeviceString(const Field& annotation, int64_t unit, const PodView& pod,
                               const RequestReading& reading);

// Whether the annotation still names a card. The plugin removes each as it hands it out.
bool NamesAnyCard(const Field& annotation);

// What an entry says after the card's id.
struct DeviceEntry {
  std::string type;
  int64_t memory = 0;
  int32_t cores = 0;
};
DeviceEntry NvidiaEntry(const CardUse& card, int64_t unit);

// One text for each of the pod's containers, init containers first. Empty for one that has no card.
std::vector<std::string> DeviceSlots(const Allocation& allocation,
                                     absl::FunctionRef<DeviceEntry(const CardUse&)> entry_of);

}  // namespace cardroom::kube
