// What the API server's Priority plugin does to a new pod.
#pragma once

#include "server/manifests/trial.h"

namespace cardroom::server {

// An empty name means the global default, or else a priority of 0. An unknown one is an error in the
// spec.priorityClassName of `naming`.
absl::StatusOr<PriorityClass> FindPriorityClass(const std::string& name, const Made& naming,
                                                const Store& store);

// Fills in the pod's priority, class and preemption policy.
absl::Status ResolvePriority(Made& pod, Trial& trial);

}  // namespace cardroom::server
