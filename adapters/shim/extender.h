// kube-scheduler's extender protocol, translated to cardroom.v1.Scheduler.
//
//   POST /extender/filter      Reserve, with preemption allowed: the one reserved node, or every node refused
//   POST /extender/prioritize  Score
//   POST /extender/preempt     Reserve likewise. Always an empty map, since the server evicts
//   POST /extender/bind        Bind
//   POST /extender/fit         Filter, in filter's format. Changes nothing; whole nodes need not exist yet
//
// A pod that wants no GPU comes back as it came, whether the server answers or not. A GPU pod is passed
// only on the server's word. A malformed call gets status 400. A failed one gets 200 and `Error`, which the
// scheduler shows on the pod, except in prioritize, whose reply has no such field.
#pragma once

#include "absl/time/time.h"
#include "adapters/http/routes.h"
#include "adapters/shim/server_link.h"

namespace cardroom::shim {

// Bind has a timeout of its own because it may wait for a node's lock. `link` must outlive `routes`.
void AddExtenderRoutes(http::Routes& routes, const ServerLink& link, absl::Duration bind_timeout);

}  // namespace cardroom::shim
