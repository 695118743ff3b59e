// The mutating admission webhook, translated to cardroom.v1.Admission.
//
//   POST /admission  AdmitPod, for a request that creates a pod. Any other request is allowed
//
// A pod that wants no GPU is allowed whether the server answers or not. For another, a failed call gets
// status 503, so that the webhook's failurePolicy decides. A malformed review gets 400.
#pragma once

#include "adapters/http/routes.h"
#include "adapters/shim/server_link.h"

namespace cardroom::shim {

// `link` must outlive `routes`.
void AddAdmissionRoute(http::Routes& routes, const ServerLink& link);

}  // namespace cardroom::shim
