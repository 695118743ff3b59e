// The search for a gang: one plan over all nodes, or none.
#pragma once

#include "core/search/candidate_plan.h"
#include "core/search/gang_greedy.h"

namespace cardroom {

// Room for the gang's minimums that needs no victim at this horizon.
SearchResult FindRoomForGang(SearchContext& search, Horizon horizon);

// The cheapest victims. Bisection finds the lowest victim priority at which there is room enough, and the
// ceiling rises from there until a plan exceeds no budget. If none does, DescendPriorities takes over. Under
// each ceiling a greedy plan (gang_greedy.h) comes first, and branch and bound (gang_branch.h) then proves or
// improves it. It returns `rival`, a plan from elsewhere, unless it finds a cheaper one.
SearchResult FindVictimsForGang(SearchContext& search, std::optional<CandidatePlan> rival = std::nullopt);

}  // namespace cardroom
