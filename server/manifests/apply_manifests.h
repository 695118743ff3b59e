// Does to a copy of a cluster what `kubectl apply -f`, the API server, the webhook and the controllers would.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "adapters/kube/converter.h"
#include "core/cluster/cluster.h"
#include "server/config/config.h"

namespace cardroom::server {

struct Manifest {
  std::string name;  // For messages.
  std::string_view text;
};

struct ManifestContext {
  const Config& config;
  const kube::Converter& converter;
  std::string default_namespace;
  absl::Time now;
};

// The texts are safe to print.
struct AppliedManifests {
  bool has_workload = false;
  absl::flat_hash_set<std::string> new_pods;  // The UIDs of those that are pending now.
  std::vector<std::string> notes;             // How objects were taken.
  std::vector<std::string> warnings;          // What is left out.
};

// InvalidArgument names the file, the object and the field. `cluster` is of no use then.
absl::StatusOr<AppliedManifests> ApplyManifests(const std::vector<Manifest>& manifests,
                                                const ManifestContext& context, Cluster& cluster);

}  // namespace cardroom::server
