// The search for a gang that the exact one (gang_branch.h) could not finish: branch and price over
// gang_program.h, for one criterion after the other.
//
// It finds the fewest budget violations, then the lowest ceiling that keeps that number, and then the least
// lost work to within a thousandth. It raises the bound as it goes, and can prove that there is no plan. It
// does not look at the later criteria, and a quota only through the victims that it adds to each plan. A
// plan that breaks an affinity or a spread is only discarded.
#pragma once

#include <cstdint>

#include "core/search/candidate_plan.h"

namespace cardroom {

// Whether it is likely to do better than more of the exact search. `quota` may be null.
bool SolverCanTakeOver(const SearchContext& search, const QuotaCover* quota);

// Both improve `found` within SearchContext::solver_steps, and set its `proven` if there is no plan.

void SolveForRoom(SearchContext& search, Horizon horizon, SearchResult& found);

// `levels` are the ceilings under which there may be a plan, ascending. `victims` must be empty, and is left
// so. `quota` may be null.
void SolveForVictims(SearchContext& search, VictimSet& victims, QuotaCover* quota,
                     absl::Span<const int32_t> levels, SearchResult& found);

}  // namespace cardroom
