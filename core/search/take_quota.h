// Finds the quota that a plan takes.
#pragma once

#include <optional>

#include "core/fit/quota_need.h"
#include "core/search/candidate_plan.h"

namespace cardroom {

// Makes the plan wait for the pods, and take over the holds, whose quota it needs, and notes what it relies
// on. Returns the position of a limit that it would still exceed, if there is one; the plan is of no use
// then.
std::optional<size_t> TakeQuota(const SearchContext& search, Decision& plan);

// Volcano places members one by one, and evicts only what each needs of its queue at that moment. This orders
// the nodes so that what is left of the queue goes to those whose victims give the least back.
void OrderForQueue(const SearchContext& search, CandidatePlan& candidate);

}  // namespace cardroom
