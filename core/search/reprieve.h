// Takes the needless victims out of a plan.
#pragma once

#include "core/search/candidate_plan.h"

namespace cardroom {

// Spares every victim that a plan can do without, for a search that was cut short. It tries each victim, and
// each group that goes whole, the costliest first; members that then no longer fit may move to any node with
// room. Members that are unlike, or that rules tie together, might have to trade places, so for them the
// search is also run again among the plan's own victims, with a fixed number of steps.
void Reprieve(SearchContext& search, CandidatePlan& candidate);

// The request for a short search whose victims come from these alone.
Request AmongVictims(const Request& request, const std::vector<std::string>& uids);

}  // namespace cardroom
