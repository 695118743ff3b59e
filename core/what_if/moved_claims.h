// What becomes of the ResourceClaims of pods that move.
#pragma once

#include <vector>

#include "core/cluster/cluster.h"

namespace cardroom {

// Removes the pod, and frees the claims that only it had, as Kubernetes' controller would.
void RemoveWithClaims(Cluster& cluster, const Pod& pod);

// The claims that the pod names or that are reserved for it. All that RemoveWithClaims may change.
std::vector<DeviceClaimPtr> ClaimsOfPod(const Store& store, const Pod& pod);

// Whether both name one claim. It keeps its devices until both are gone, so they move together or not at all.
bool ShareClaim(const Pod& a, const Pod& b);

// The entries with which the pod's replacement would ask if the pod had gone already, although it has not.
// They leave out the claims that others have too, since what becomes of those depends on the others.
std::vector<DeviceClaimRef> ClaimsAsIfFreed(const Store& store, const Pod& pod);

// Equal for pods whose ClaimsAsIfFreed ask for the same.
std::vector<Immutable<DeviceClaimSpec>> SpecsAsIfFreed(const Store& store, const Pod& pod);

}  // namespace cardroom
