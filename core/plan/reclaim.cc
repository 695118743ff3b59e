#include "core/plan/reclaim.h"

#include <algorithm>

#include "core/fit/reclaim.h"
#include "core/plan/quota_search.h"
#include "core/plan/reasons.h"

namespace cardroom {

Decision WithinTeams(const Request& request, absl::FunctionRef<Decision(const Request&)> search) {
  if (!request.standing || !request.standing->may_reclaim) return WithinQuotas(request, search);
  const std::vector<Request> ways = WaysToReclaim(request);
  Decision best = WithinQuotas(ways.front(), search);
  const auto order = [](const Decision& plan) { return std::pair(StageOf(plan), plan.cost); };
  int64_t steps = best.steps;
  // The lowest of the ways that are not proven.
  std::optional<Cost> bound = best.proven_optimal ? std::nullopt : std::optional(best.lower_bound);
  for (size_t i = 1; i < ways.size() && !(best.has_plan() && best.victims.empty()); ++i) {
    Decision plan = WithinQuotas(ways[i], search);
    steps += plan.steps;
    if (!plan.proven_optimal) bound = std::min(bound.value_or(plan.lower_bound), plan.lower_bound);
    if (plan.has_plan() && (!best.has_plan() || order(plan) <= order(best))) best = std::move(plan);
  }
  best.steps = steps;
  if (!bound || !best.proven_optimal || (best.has_plan() && best.victims.empty())) {
    if (bound && !best.victims.empty()) best.lower_bound = std::min(best.lower_bound, *bound);
    return best;
  }
  if (best.has_plan() && best.cost.Provable() <= *bound) return best;
  best.proven_optimal = false;
  best.lower_bound = *bound;
  if (best.has_plan()) {
    best.reasons = ReasonsForPlan(request, best);
  } else {
    best.obstacles.clear();
    ExplainNoPlan(ways.front(), 0, best);
  }
  return best;
}

}  // namespace cardroom
