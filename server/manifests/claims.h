// New volume claims, as the API server, the volume controller and a provisioner leave them.
#pragma once

#include "server/manifests/trial.h"

namespace cardroom::server {

// A claim of that name stays as it is, unless `replaces`.
absl::Status AddClaim(const Made& made, bool replaces, Trial& trial);

}  // namespace cardroom::server
