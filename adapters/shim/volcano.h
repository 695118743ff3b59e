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
#pragma once

#include "adapters/http/routes.h"
#include "adapters/shim/server_link.h"

namespace cardroom::shim {

// `link` must outlive `routes`.
void AddVolcanoRoutes(http::Routes& routes, const ServerLink& link);

}  // namespace cardroom::shim
