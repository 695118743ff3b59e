// Whether one list of a cluster can show what claims have and ask for. If not, they are left to the
// scheduler.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>

#include "adapters/kubeapi/client.h"

namespace cardroom::server {

enum class ClaimAccess : uint8_t { kReadable, kForbidden, kNotServed };

// As HiddenKind names it.
inline constexpr std::string_view kClaimsKind = "resourceclaims.resource.k8s.io";

// For claims, slices and classes, since none of them is of use without the others. Any other failure is left
// for the lists to report.
ClaimAccess ProbeClaimAccess(kubeapi::Client& client);

// Whether the pod has any, even one for its extended resources.
bool HasResourceClaims(simdjson::dom::element pod);

// The warning for a cluster that has such pods, while `access` is not kReadable.
std::string WarningOfUnseenClaims(ClaimAccess access);

}  // namespace cardroom::server
