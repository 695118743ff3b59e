#include "core/planner.h"

#include <algorithm>

#include "core/charge.h"
#include "core/finish.h"
#include "core/gang_search.h"
#include "core/pod_search.h"
#include "core/queue_limit.h"
#include "core/reasons.h"
#include "core/trim.h"

namespace cardroom {
namespace {

bool IsOnePod(const Search& search) {
  const std::vector<int32_t>& needs = search.request().needs;
  return search.asks().size() == 1 && std::ranges::all_of(needs, [](int32_t need) { return need == 1; });
}

// Whether this horizon has room that the one before it lacks.
bool AddsRoom(const Search& search, Horizon horizon) {
  if (horizon == Horizon::kNow) return true;
  if (search.request().reach < (horizon == Horizon::kLater ? Reach::kWaiting : Reach::kEviction))
    return false;
  return std::ranges::any_of(search.view().nodes_in_flux, [&](NodeId id) {
    const NodeState& node = search.node(id);
    if (horizon == Horizon::kLater) return node.any_leaving;
    return std::ranges::any_of(node.holds, [&](const HeldRoom& held) { return search.MayTakeOver(held); });
  });
}

Found FindPlan(Search& search, bool may_evict) {
  const bool one = IsOnePod(search);
  int placeable = 0;
  for (const Horizon horizon : {Horizon::kNow, Horizon::kLater, Horizon::kTakeover}) {
    if (!AddsRoom(search, horizon)) continue;
    Attempt attempt = one ? Attempt{FindRoomForPod(search, horizon)} : FindRoomForGang(search, horizon);
    if (attempt.sketch) return {std::move(attempt.sketch)};
    placeable = attempt.placed;
  }
  if (!may_evict) return {.placeable = placeable};
  search.BarNodesAwaitingProbe();
  // Bounds assume that some victim is needed.
  const bool victims_needed = search.exact();
  Found found = one ? FindVictimsForPod(search) : FindVictimsForGang(search);
  if (!victims_needed) found = {.best = std::move(found.best), .placeable = found.placeable};
  found.placeable = std::max(found.placeable, placeable);
  return found;
}

// Each node has checked its own part. A gang's parts must fit together too.
bool WithinQuota(const Request& request, const Decision& decision) {
  absl::flat_hash_map<std::string, Load> added;
  absl::flat_hash_set<const Pod*> gone;
  const auto count = [&](const Pod& pod, absl::Span<const CardUse> cards, const std::string& on, int sign) {
    const NodeState& node = *request.view->nodes[*request.view->FindNode(on)];
    if (node.dialect == DialectId::kHami)
      added[pod.ns].Add(ChargeOf(cards, pod.gpu.whole_gpus, *node.gpus).total, sign);
  };
  for (const Placement& placement : decision.placements) {
    count(*placement.pod, placement.cards, placement.node, 1);
    for (const PodPtr& pod : placement.awaited) {
      if (gone.insert(pod.get()).second) count(*pod, pod->gpu.cards, pod->node, -1);
    }
  }
  for (const Victim& victim : decision.victims) {
    if (gone.insert(victim.pod.get()).second) count(*victim.pod, victim.pod->gpu.cards, victim.pod->node, -1);
  }
  return std::ranges::all_of(request.quotas, [&](const auto& quota) {
    const Load& load = added[quota.first];
    const auto fits = [](int64_t amount, std::optional<int64_t> left) {
      return amount <= 0 || !left || amount <= *left;
    };
    return fits(load.memory, quota.second.memory) && fits(load.cores, quota.second.cores);
  });
}

bool HasPlanBeyondQuota(const Request& request, bool may_evict) {
  Request unlimited = request;
  unlimited.quotas.clear();
  Search search(unlimited);
  return FindPlan(search, may_evict).best.has_value();
}

// Nobody is evicted for a pod that its quota would still refuse, nor for the sake of the quota alone.
bool RefusedByQuota(const Request& request, const Decision& decision, bool may_evict) {
  if (request.quotas.empty()) return false;
  if (!decision.has_plan()) return HasPlanBeyondQuota(request, may_evict);
  if (decision.placements.size() > 1 && !WithinQuota(request, decision)) return true;
  return decision.outcome == Outcome::kPreempt && HasPlanBeyondQuota(request, /*may_evict=*/false);
}

Decision Cheapest(const Request& request) {
  Search search(request);
  const bool may_evict = request.reach == Reach::kEviction && request.no_eviction.empty();
  Found found = FindPlan(search, may_evict);
  const bool exact = search.exact();
  const int64_t steps = search.used();
  Decision decision;
  if (found.best) {
    if (!exact && !found.best->victims.empty()) Trim(search, *found.best);
    decision = Finish(search, *found.best);
  }
  if (RefusedByQuota(request, decision, may_evict))
    return {.reason = ReasonForQuota(request), .obstacle = ReasonForQuota(request), .steps = steps};

  decision.steps = steps;
  decision.proven_optimal = exact || decision.outcome == Outcome::kPlace;
  if (!decision.has_plan()) {
    decision.reason = ReasonForNoPlan(request, found.placeable, exact);
    decision.obstacle = WhyNoEviction(request, exact);
    decision.retry_at = request.retry_at;
    return decision;
  }
  decision.lower_bound = decision.cost;
  decision.lower_bound.lost_time = absl::ZeroDuration();
  if (!exact && decision.outcome == Outcome::kPreempt) {
    const Cost bound = Pricing(request.settings).CostOf({found.bound}, found.bound_top);
    // The search for ties, or trimming, may have met the bound after all.
    decision.proven_optimal =
        std::tuple(Violations(found.best->price.key), found.best->top, found.best->price.key) <=
        std::tuple(Violations(found.bound), found.bound_top, found.bound);
    if (!decision.proven_optimal) decision.lower_bound = bound;
  }
  decision.needs_approval =
      decision.outcome == Outcome::kPreempt && request.rules.mode == PreemptionMode::kOnApproval;
  decision.reason = ReasonForPlan(request, decision);
  return decision;
}

}  // namespace

Decision Decide(const Request& request) {
  return request.refusal ? *request.refusal : WithinQueue(request, Cheapest);
}

}  // namespace cardroom
