// Within this folder: the state of one call of ApplyManifests.
#pragma once

#include <map>

#include "adapters/manifests/workload.h"
#include "server/manifests/apply_manifests.h"
#include "server/manifests/claim_quotas.h"

namespace cardroom::server {

using manifests::Json;
using manifests::Made;

struct Trial {
  const ManifestContext& context;
  Cluster& cluster;
  manifests::Remarks remarks;
  std::map<std::string, bool> tolerated_resources;  // What AddResourceTolerations has found out.
  ClaimQuotas claim_quotas{cluster.store()};        // For the files' own claims, which precede all rollouts.

  // A warning of the converter is an error.
  absl::StatusOr<kube::Value> Convert(const Made& made) const {
    kube::Conversion conversion = manifests::Convert(made.body, context.converter);
    if (!conversion.warnings.empty()) return made.Error(conversion.warnings.front());
    return std::move(conversion.value);
  }
};

}  // namespace cardroom::server
