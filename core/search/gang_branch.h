// The exact search for a gang under one ceiling: branch and bound over the relaxation.
//
// The relaxed optimum, at its real cost, is a plan. If that costs no more than the bound, it is the
// best. Otherwise one of its victims is tied to other nodes by a group or a budget, and the search goes on
// twice: with that pod evicted and its whole group paid for, and with that pod, and its counterparts on like
// nodes, kept.
//
// The relaxation knows no quota. Where its optimum gives too little back, the search branches in the same way
// on a pod that holds some. If a victim gives nothing back only because no member goes to its node, the
// search goes on with a member there, and with none.
//
// Where the optimum breaks an affinity or a spread, the search branches on a pod that decides it, or on
// whether a node takes just the members that the optimum gives it.
#pragma once

#include "core/search/candidate_plan.h"
#include "core/search/gang_knapsack.h"

namespace cardroom {

// Looks only within the cutoff, and its bound says nothing of the highest priority. `victims` must be empty,
// and is left so. `quota` may be null.
SearchResult BranchOnVictims(SearchContext& search, VictimSet& victims, QuotaCover* quota,
                             const GangKnapsack& knapsack, Horizon horizon, int64_t ceiling, Cutoff cutoff,
                             int64_t steps);

}  // namespace cardroom
