// Deciding where some room is kept for starved jobs. A keep must never be the cause of an eviction.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/model/decision.h"
#include "core/model/keep.h"
#include "core/view/request.h"

namespace cardroom {

// The answer that `decide` gives with nothing kept, unless that takes kept room beyond its team's guarantee.
// Then it is a plan elsewhere that costs no more, or else a refusal that names the job. A request that may
// use kept room still prefers other room that is as free.
Decision DecideBesideKeeps(const Request& request, absl::FunctionRef<Decision(const Request&)> decide);

// Adds to the refusal of a starved job that room is kept for it.
void MentionKeep(const Keep& keep, Decision& refusal);

}  // namespace cardroom
