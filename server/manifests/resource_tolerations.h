// The API server's admission plugin ExtendedResourceToleration, which GKE, EKS and AKS run. It lets a pod
// tolerate the taints that are named after a resource that it requests, such as nvidia.com/gpu.
#pragma once

#include "server/manifests/trial.h"

namespace cardroom::server {

// Adds such tolerations to a template's `body` and its `sample`, with a note, where a node has the taint. No
// object says whether the plugin runs, so it is taken to unless some pod of the cluster shows otherwise.
void AddResourceTolerations(Pod& sample, Json& body, Trial& trial);

}  // namespace cardroom::server
