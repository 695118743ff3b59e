// Whether a pod of the cluster has the rules of placement that a template gives.
#pragma once

#include "core/cluster/store.h"

namespace cardroom::server {

// What a pod of the cluster asks or asked for. Null for a bound one that has no Pod::replacement.
inline const PendingSpec* DemandOf(const Pod& pod) {
  return pod.node.empty() ? pod.pending.get() : pod.replacement.get();
}

// `sample` is a pending pod of the template. What admission or a controller may have added to `pod` is no
// difference. Where a bound pod has no Pod::replacement, only its node tells.
bool IsPlacedAlike(const Pod& pod, const Pod& sample, const Store& store);

}  // namespace cardroom::server
