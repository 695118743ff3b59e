// Puts converted objects into a cluster, and takes them out.
#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "adapters/kube/value.h"

namespace cardroom {
class Cluster;
class Store;
}  // namespace cardroom

namespace cardroom::kube {

inline constexpr size_t kMaxNodes = 50'000;
inline constexpr size_t kMaxPods = 1'000'000;

// ResourceExhausted for a node or a pod beyond the limits above.
absl::Status CheckRoomFor(const Value& value, const Store& store);

// Adds the object or replaces its older version. An ignored object changes nothing, nor does one that
// CheckRoomFor refuses.
absl::Status Apply(Value value, Cluster& cluster);

// Removes the object. One that is not there, or a pod that is there with another UID, is left alone.
void Remove(const Value& value, Cluster& cluster);

}  // namespace cardroom::kube
