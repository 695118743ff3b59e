#include "server/manifests/apply_manifests.h"

namespace cardroom::server {

absl::StatusOr<AppliedManifests> ApplyManifests(const std::vector<Manifest>&, const ManifestContext&,
                                                Cluster&) {
  return absl::UnimplementedError("manifests");
}

}  // namespace cardroom::server
