// A request as it applies to cards that are handed out in instances.
//
// Each instance is chosen for itself, and two of one container may be on one card. The plugin creates them
// all when the pod starts, and keeps them until it ends, so an init container runs on the instances of
// the largest container that has enough of them. Those then have the memory that either needs.
#pragma once

#include <optional>
#include <vector>

#include "core/model/gpu.h"

namespace cardroom {

struct InstanceRequest {
  // With one app container of one card for each instance. It keeps the position of the container that it is
  // for.
  GpuRequest request;
  // Beside the containers of the pod's own request: the first of those above that it runs on.
  std::vector<int> first;
};

// Nothing if it asks for more instances than a node can have.
std::optional<InstanceRequest> SplitIntoInstances(const GpuRequest& request);

}  // namespace cardroom
