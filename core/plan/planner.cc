#include "core/plan/planner.h"

#include <algorithm>

#include "core/plan/beside_keeps.h"
#include "core/plan/claim_check.h"
#include "core/plan/fair_shares.h"
#include "core/plan/reasons.h"
#include "core/plan/reclaim.h"
#include "core/search/domain_search.h"
#include "core/search/gang_greedy.h"
#include "core/search/make_decision.h"
#include "core/search/pod_search.h"
#include "core/search/reprieve.h"
#include "core/search/take_quota.h"
#include "core/view/patience.h"

namespace cardroom {
namespace {

bool IsOnePod(const SearchContext& search) {
  const std::vector<int32_t>& needs = search.request().needs;
  return search.classes().size() == 1 && std::ranges::all_of(needs, [](int32_t need) { return need == 1; });
}

// Whether this horizon has room that the one before it lacks.
bool AddsRoom(const SearchContext& search, Horizon horizon) {
  if (horizon == Horizon::kNow) return true;
  if (search.request().reach < (horizon == Horizon::kLater ? Reach::kWaiting : Reach::kEviction))
    return false;
  return std::ranges::any_of(search.view().nodes_in_flux, [&](NodeId id) {
    const NodeState& node = search.node(id);
    if (horizon == Horizon::kLater) return node.any_leaving;
    return std::ranges::any_of(node.holds, [&](const HeldRoom& held) { return search.MayTakeOver(held); });
  });
}

SearchResult FindPlan(SearchContext& search) {
  const bool one = IsOnePod(search);
  DomainSearch gang(search);
  int placeable = 0;
  for (const Horizon horizon : {Horizon::kNow, Horizon::kLater, Horizon::kTakeover}) {
    if (!search.request().shortfall.empty() || !AddsRoom(search, horizon)) continue;
    SearchResult attempt = one ? SearchResult{FindRoomForPod(search, horizon)} : gang.FindRoom(horizon);
    if (attempt.best) return attempt;
    placeable = attempt.placeable;
  }
  if (!search.request().may_evict()) return {.placeable = placeable};
  search.BarNodesAwaitingProbe();
  // Bounds assume that some victim is needed.
  const bool victims_needed = search.exact();
  SearchResult found = one ? FindVictimsForPod(search) : gang.FindVictims();
  if (!victims_needed) found = {.best = std::move(found.best), .placeable = found.placeable};
  found.placeable = std::max(found.placeable, placeable);
  return found;
}

Decision Cheapest(const Request& request) {
  SearchContext search(request);
  const ClaimFindings claims = CheckClaims(search);
  if (claims.refusal) return *claims.refusal;
  if (claims.no_eviction && !request.no_eviction) {
    Request sparing = request;
    sparing.ForbidEviction(*claims.no_eviction);
    return Cheapest(sparing);
  }
  SearchResult found = FindPlan(search);
  bool exact = search.exact() || (!found.best && found.proven);
  const int64_t steps = search.used();
  Decision decision;
  if (found.best) {
    if (!exact && !found.best->victims.empty()) Reprieve(search, *found.best);
    OrderForQueue(search, *found.best);
    decision = MakeDecision(search, *found.best);
    exact = exact && decision.has_plan();
  }
  decision.steps = steps;
  decision.proven_optimal = exact || decision.outcome == Outcome::kPlace;
  if (!decision.has_plan()) {
    ExplainNoPlan(request, found.placeable, decision);
    return decision;
  }
  decision.lower_bound = decision.cost.Provable();
  if (!exact && decision.outcome == Outcome::kPreempt) {
    // The search for ties, or reprieving, may have met the bound after all.
    decision.proven_optimal = found.best->cost.Provable() <= found.bound;
    if (!decision.proven_optimal) decision.lower_bound = found.bound;
  }
  decision.needs_approval =
      decision.outcome == Outcome::kPreempt && request.rules.mode == PreemptionMode::kOnApproval;
  decision.reasons = ReasonsForPlan(request, decision);
  return decision;
}

bool AnyLeavesSlowly(const Request& request) {
  return std::ranges::any_of(request.view->nodes_in_flux, [&](NodeId id) {
    const NodeState& node = *request.view->nodes[id];
    return node.any_leaving &&
           Outlasts(request.settings.max_wait, node.terminating_since, node.last_deadline, request.now);
  });
}

// Searches with more and more patience. A plan is proven only if each search before it has proven that it has
// none.
class Passes {
 public:
  explicit Passes(const Request& request) : request_(request) {}

  Decision Run(bool any_leaves_slowly) {
    const absl::Duration max_wait = request_.settings.max_wait;
    // A pod may exit long before its deadline. That is worth a wait, but nobody is evicted on the chance.
    if (any_leaves_slowly) {
      if (Decision plan = With(max_wait, /*hopeful=*/true); plan.has_plan()) return plan;
    }
    if (Decision plan = With(max_wait); plan.has_plan()) return plan;
    Decision cheapest = With(absl::InfiniteDuration());
    if (!cheapest.has_plan()) return cheapest;
    const absl::Duration needed = PatienceFor(request_, cheapest);
    for (absl::Duration less = kPatienceFactor * max_wait; less < needed; less *= kPatienceFactor) {
      if (Decision plan = With(less); plan.has_plan()) return plan;
    }
    return Qualified(request_, std::move(cheapest));
  }

 private:
  Decision With(absl::Duration patience, bool hopeful = false) {
    Request limited = request_;
    limited.patience = patience;
    limited.hopeful = hopeful;
    if (hopeful) limited.ForbidEviction({});
    Decision decision = WithinTeams(limited, Cheapest);
    decision.steps = steps_ += decision.steps;
    if (!decision.has_plan()) exact_ = exact_ && decision.proven_optimal;
    return Qualified(limited, std::move(decision));
  }

  Decision Qualified(const Request& request, Decision decision) const {
    if (exact_ || !decision.has_plan() || decision.outcome == Outcome::kPlace) return decision;
    decision.proven_optimal = false;
    decision.reasons = ReasonsForPlan(request, decision);
    return decision;
  }

  const Request& request_;
  int64_t steps_ = 0;
  bool exact_ = true;
};

Decision SearchInPasses(const Request& request) {
  if (request.reach == Reach::kFreeRoom) return WithinTeams(request, Cheapest);
  const bool any_leaves_slowly = AnyLeavesSlowly(request);
  if (!any_leaves_slowly && request.view->nodes_with_slow == 0) return WithinTeams(request, Cheapest);
  return Passes(request).Run(any_leaves_slowly);
}

Decision Search(const Request& request) { return WithinFairShares(request, SearchInPasses); }

// The plan that was shown, at today's cost, if it is still the answer with the victims as old as they were.
std::optional<Decision> ShownPlanInsteadOf(const Decision& cheapest, const Request& request) {
  if (!request.shown || cheapest.victims.empty() || PlanId(cheapest) == request.shown->id)
    return std::nullopt;
  Request then = request;
  then.priced_at = request.shown->priced_at;
  Decision shown = Search(then);
  if (PlanId(shown) != request.shown->id) return std::nullopt;
  Reprice(request.scale(), shown);
  shown.priced_at = request.shown->priced_at;
  shown.steps += cheapest.steps;
  shown.lower_bound = cheapest.lower_bound;
  shown.proven_optimal = shown.cost.Provable() <= shown.lower_bound;
  RestateAsKept(shown);
  return shown;
}

// Free room for as many of a job's GPU pods as it finds.
std::optional<Decision> PartOfJob(const Request& request) {
  Request part = request;
  part.reach = Reach::kFreeRoom;
  std::erase_if(part.members, [](const Member& member) { return !member.pod->pending->WantsGpu(); });
  if (part.members.empty()) return std::nullopt;
  for (Member& member : part.members) member.needs = {0};
  part.needs = {static_cast<int32_t>(part.members.size())};
  SearchContext search(part);
  // A quota may allow fewer than there is room for.
  for (int count = PackGang(search, Horizon::kNow).placeable; count > 0; count /= 2) {
    part.needs = {count};
    Decision decision = Search(part);
    if (!decision.has_plan()) continue;
    decision.reasons.push_back(
        {"PART_OF_JOB", "nobody is evicted for the rest of the job, which has no plan"});
    return decision;
  }
  return std::nullopt;
}

Decision DecideAsAsked(const Request& request) {
  Decision cheapest = Search(request);
  if (!cheapest.has_plan() && request.may_start_in_part) cheapest = PartOfJob(request).value_or(cheapest);
  cheapest.priced_at = request.now;
  std::optional<Decision> shown = ShownPlanInsteadOf(cheapest, request);
  return shown ? *std::move(shown) : std::move(cheapest);
}

}  // namespace

Decision Decide(const Request& request) {
  if (request.refusal) return *request.refusal;
  return request.view->kept == nullptr ? DecideAsAsked(request) : DecideBesideKeeps(request, DecideAsAsked);
}

}  // namespace cardroom
