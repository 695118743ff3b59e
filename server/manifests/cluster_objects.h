// Applies the objects that are neither workloads nor pods.
#pragma once

#include "server/manifests/trial.h"

namespace cardroom::server {

// A group needs its priority class to be there already, a claim its class and its volumes, and a budget its
// pods.
absl::Status ApplyObject(Made made, Trial& trial);

}  // namespace cardroom::server
