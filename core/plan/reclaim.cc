#include "core/plan/reclaim.h"

#include <algorithm>

#include "core/fit/reclaim.h"
#include "core/plan/quota_search.h"
#include "core/plan/reasons.h"

namespace cardroom {
namespace {

using SearchFunction = absl::FunctionRef<Decision(const Request&)>;

Decision BestOfWays(const Request& request, SearchFunction search) {
  std::vector<Request> ways = WaysToReclaim(request);
  const bool counts =
      request.standing->may_reclaim || std::ranges::any_of(request.quotas, &QuotaLimit::of_team);
  for (const int64_t size : counts ? LargerCardSizes(request) : std::vector<int64_t>()) {
    Request larger = request;
    larger.standing->least_card_memory = size;
    std::ranges::move(WaysToReclaim(larger), std::back_inserter(ways));
  }
  Decision best = WithinQuotas(ways.front(), search);
  const auto order = [](const Decision& plan) {
    return std::tuple(StageOf(plan), plan.cost, plan.reclaims_for.empty());
  };
  int64_t steps = best.steps;
  // The lowest of the ways that are not proven.
  std::optional<Cost> bound = best.proven_optimal ? std::nullopt : std::optional(best.lower_bound);
  for (size_t i = 1; i < ways.size() && !(best.has_plan() && StageOf(best) == 0); ++i) {
    Decision plan = WithinQuotas(ways[i], search);
    steps += plan.steps;
    if (!plan.proven_optimal) bound = std::min(bound.value_or(plan.lower_bound), plan.lower_bound);
    if (plan.has_plan() && (!best.has_plan() || order(plan) < order(best))) best = std::move(plan);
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

}  // namespace

Decision WithinTeams(const Request& request, SearchFunction search) {
  if (!request.standing) return WithinQuotas(request, search);
  Decision best = BestOfWays(request, search);
  const auto strict = std::ranges::find(request.quotas, false, &QuotaLimit::preempts);
  if (best.victims.empty() || strict == request.quotas.end() || request.view->nodes_with_unlike_cards == 0)
    return best;
  // Nobody is evicted for such a quota where there is room, even if that is on cards of another size.
  if (!BestOfWays(RoomAlone(request), search).has_plan()) return best;
  Decision refusal = Refusal({});
  ExplainNoQuota(request, *strict, refusal);
  return refusal;
}

}  // namespace cardroom
