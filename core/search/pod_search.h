// The search for one pod.
#pragma once

#include <optional>

#include "core/search/candidate_plan.h"

namespace cardroom {

// The best node that needs no victim at this horizon: the one that displaces the lowest priority, then is
// free the soonest, then scores the highest, then comes first by name.
std::optional<CandidatePlan> FindRoomForPod(SearchContext& search, Horizon horizon);

// The cheapest victims. One pass bounds each node's highest victim priority; nodes are then taken by that and
// by a bound on their cost, and searched exactly (node_search.h) until no bound is below the best plan.
SearchResult FindVictimsForPod(SearchContext& search);

}  // namespace cardroom
