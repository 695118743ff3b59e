// What the server learns from the nodes that a scheduler offers to its extender.
#pragma once

#include "server/engine/engine.h"

namespace cardroom::server {

// Notes the offer, gives up room that the scheduler declines or that is no longer the best, and then calls
// Reserve.
absl::StatusOr<Answer> ReserveForScheduler(Engine& engine, const Question& question, const Offer& offer,
                                           const Abandoned& abandoned = {});

}  // namespace cardroom::server
