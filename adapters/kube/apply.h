// Puts converted objects into a cluster, and takes them out.
#pragma once

#include "absl/status/status.h"
#include "adapters/kube/value.h"

namespace cardroom {
class Cluster;
}

namespace cardroom::kube {

// Adds the object or replaces its older version. Fails only where the cluster refuses it, for being
// beyond a limit. An ignored object changes nothing.
absl::Status Apply(Value value, Cluster& cluster);

// Removes the object. One that is not there, or a pod that is there with another UID, is left alone.
void Remove(const Value& value, Cluster& cluster);

}  // namespace cardroom::kube
