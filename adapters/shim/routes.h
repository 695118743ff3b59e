// The protocols that the shim serves. In each function, `link` must outlive `routes`.
#pragma once

#include "absl/time/time.h"
#include "adapters/http/routes.h"
#include "adapters/shim/server_link.h"

namespace cardroom::shim {

// kube-scheduler's extender protocol, translated to cardroom.v1.Scheduler.
//
//   POST /extender/filter      Reserve, with preemption allowed: the one reserved node, or every node refused
//   POST /extender/prioritize  Score
//   POST /extender/preempt     Reserve likewise. Always an empty map, since the server evicts
//   POST /extender/bind        Bind
//   POST /extender/fit         Filter, in filter's format. Changes nothing; whole nodes need not exist yet
//
// /extender/dra/filter and /extender/dra/preempt are for a scheduler that does not allocate resource claims.
// They fail for a pod with claims or extended resources unless the server says that it serves claims.
//
// A pod that wants no GPU comes back as it came, whether the server answers or not. A GPU pod is passed
// only on the server's word. A malformed call gets status 400. A failed one gets 200 and `Error`, which the
// scheduler shows on the pod, except in prioritize, whose reply has no such field.
//
// Bind has a timeout of its own because it may wait for a node's lock.
void AddExtenderRoutes(http::Routes& routes, const ServerLink& link, absl::Duration bind_timeout);

// Volcano's extender plugin, translated to cardroom.v1.Session.
//
//   POST /volcano/predicate    CheckNode
//   POST /volcano/prioritize   RankNodes
//   POST /volcano/preemptable  ChooseVictims, within the queue
//   POST /volcano/reclaimable  ChooseVictims, from other queues
//   POST /volcano/allocate     Place; for a victim, NoteEviction takes its eviction back
//   POST /volcano/deallocate   Unplace; for a victim, NoteEviction
//   POST /volcano/close        CloseRound
//
// A malformed or failed call is answered with status 200 and the verb's own refusal, since Volcano can be
// configured to take any other status for consent. A pod that wants no GPU passes whether the server answers
// or not. A GPU pod passes only on the server's word.
void AddVolcanoRoutes(http::Routes& routes, const ServerLink& link);

// The mutating admission webhook, translated to cardroom.v1.Admission.
//
//   POST /admission  AdmitPod, for a request that creates a pod. Any other request is allowed
//
// A pod that wants no GPU is allowed whether the server answers or not. For another, a failed call gets
// status 503, so that the webhook's failurePolicy decides. A malformed review gets 400.
void AddAdmissionRoute(http::Routes& routes, const ServerLink& link);

}  // namespace cardroom::shim
