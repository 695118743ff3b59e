#include "server/live/watch/claim_access.h"

#include "absl/strings/str_cat.h"
#include "adapters/kube/value.h"
#include "adapters/kubeapi/list.h"

namespace cardroom::server {

ClaimAccess ProbeClaimAccess(kubeapi::Client& client) {
  for (const char* plural : {"resourceclaims", "resourceslices", "deviceclasses"}) {
    const kubeapi::Source source{.group = std::string(kube::kDraApi), .plural = plural};
    const absl::Status status = client.Get(kubeapi::WithQuery(source.Path("v1"), "limit", "1")).status();
    if (absl::IsPermissionDenied(status)) return ClaimAccess::kForbidden;
    if (absl::IsNotFound(status)) return ClaimAccess::kNotServed;
    if (!status.ok()) break;
  }
  return ClaimAccess::kReadable;
}

bool HasResourceClaims(simdjson::dom::element pod) {
  return pod["spec"]["resourceClaims"].at(0).is_object() ||
         pod["status"]["extendedResourceClaimStatus"].is_object();
}

std::string WarningOfUnseenClaims(ClaimAccess access) {
  return absl::StrCat(
      "some pods have resource claims, but ",
      access == ClaimAccess::kForbidden
          ? "there is no right to list all of resourceclaims, resourceslices and deviceclasses"
          : "the cluster does not serve resource.k8s.io/v1",
      "; planning without claims and their devices");
}

}  // namespace cardroom::server
