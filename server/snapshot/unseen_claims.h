// For a snapshot that was saved without the objects of resource.k8s.io.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/cluster/cluster.h"

namespace cardroom::snapshot {

std::vector<PodPtr> PodsWithClaims(const Store& store);

// Whether whoever took it could not list them, or it has none of them although its pods have claims.
bool LacksClaims(const Store& store);

// Makes the pods read as if claims were not served, and warns if that changes any.
absl::Status LeaveClaimsUnchecked(Cluster& cluster,
                                  const std::function<void(const std::string&)>& on_warning);

}  // namespace cardroom::snapshot
