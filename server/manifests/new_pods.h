// Does what the workloads' controllers would: removes the pods that they replace, and creates the new ones.
#pragma once

#include "server/manifests/trial.h"

namespace cardroom::server {

// Returns the UIDs of the new pods.
absl::StatusOr<absl::flat_hash_set<std::string>> RunControllers(std::vector<manifests::Workload> workloads,
                                                                Trial& trial);

}  // namespace cardroom::server
