// For a snapshot that has some of the objects of resource.k8s.io, but was saved or written without others.
#pragma once

#include <functional>
#include <string>

#include "core/cluster/cluster.h"

namespace cardroom::snapshot {

// Makes up for what is missing, and warns of all but the first:
// - A running pod without a UID is a consumer of the claims that it names, whatever UIDs those list.
// - A node gives out no device if the claim of a pod that runs there is missing, unreadable or not
//   allocated, or was written by hand and disagrees with the slices.
// - Classes are assumed, as AssumeClasses says.
void CompleteClaims(Cluster& cluster, const std::function<void(const std::string&)>& on_warning);

}  // namespace cardroom::snapshot
