#include "core/plan/quota_search.h"

#include <algorithm>

#include "core/plan/reasons.h"
#include "core/search/quota_variants.h"
#include "core/search/reprieve.h"
#include "core/search/take_quota.h"

namespace cardroom {
namespace {

using SearchFunction = absl::FunctionRef<Decision(const Request&)>;

// The variants share so many of one search's step limits, and four times as many while none has a plan.
constexpr int64_t kLimitsForVariants = 4;

Horizon FarthestHorizon(Reach reach) {
  if (reach == Reach::kEviction) return Horizon::kTakeover;
  return reach == Reach::kWaiting ? Horizon::kLater : Horizon::kNow;
}

// Whether it would need no victim but for the quotas that nobody is evicted for.
bool OnlyQuotaIsShort(const Request& request, const Decision& unlimited, SearchFunction search) {
  if (!unlimited.victims.empty() || std::ranges::all_of(request.quotas, &QuotaLimit::preempts)) return false;
  const Request lenient = RoomAlone(request);
  return lenient.quotas.empty() || WithinQuotas(lenient, search).has_plan();
}

class Variants {
 public:
  Variants(const SearchContext& whole, const Decision& unlimited, SearchFunction search)
      : whole_(whole),
        request_(whole.request()),
        unlimited_(unlimited),
        search_(search),
        room_(QuotaRoomAt(whole, FarthestHorizon(request_.reach))),
        may_evict_(request_.may_evict() && !OnlyQuotaIsShort(request_, unlimited, search)) {}

  // The best plan of any variant, with its proof and bound but no reason.
  Decision Run() {
    const bool all = TryAll();
    if (tried_ > 1 && !(all && exact_) && !best_.victims.empty()) SearchAmongVictims();
    best_.steps = unlimited_.steps + steps_;
    best_.proven_optimal = Unbeatable() || (all && exact_);
    if (best_.victims.empty()) return std::move(best_);
    best_.lower_bound = unlimited_.lower_bound;
    const Cost cost = best_.cost.Provable();
    if (all) best_.lower_bound = std::max(best_.lower_bound, bound_.value_or(cost));
    best_.proven_optimal = best_.proven_optimal || cost <= best_.lower_bound;
    if (best_.proven_optimal) best_.lower_bound = cost;
    return std::move(best_);
  }

 private:
  bool Unbeatable() const { return best_.has_plan() && StageOf(best_) == 0; }

  // A victim that one variant needs may be spare in another.
  void SearchAmongVictims() {
    std::vector<std::string> uids;
    for (const Victim& victim : best_.victims) uids.push_back(victim.pod->uid);
    const Request narrow = AmongVictims(request_, uids);
    const SearchContext among(narrow);
    Variants again(among, unlimited_, search_);
    const bool all = again.TryAll();
    steps_ += again.steps_;
    if (again.best_.has_plan()) Consider(std::move(again.best_));
    if (!(all && again.exact_) && !best_.victims.empty() && best_.victims.size() < uids.size())
      SearchAmongVictims();
  }

  // Returns whether it came to every variant.
  bool TryAll() {
    return ForEachQuotaVariant(
        whole_, [&](Request variant, const QuotaAmounts& need) { return Try(std::move(variant), need); });
  }

  void Consider(Decision plan) {
    const auto order = [](const Decision& d) { return std::pair(StageOf(d), d.cost); };
    if (!best_.has_plan() || order(plan) < order(best_)) best_ = std::move(plan);
  }

  // Returns whether to go on.
  bool Try(Request variant, const QuotaAmounts& need) {
    const int64_t most_steps =
        (kLimitsForVariants * whole_.left() + (request_.gang.empty() ? 0 : request_.settings.solver_steps)) *
        (best_.has_plan() ? 1 : 4);
    if (Unbeatable() || (tried_++ > 0 && steps_ > most_steps) || (request_.abandoned && request_.abandoned()))
      return false;
    steps_ += std::ssize(variant.members);
    variant.shortfall = Shortfall(need, room_);
    const bool may_evict = may_evict_ && (!best_.has_plan() || !best_.victims.empty());
    if (!may_evict && !variant.shortfall.empty()) return true;
    if (!may_evict) variant.ForbidEviction({});
    Decision plan = search_(variant);
    steps_ += plan.steps + std::ssize(request_.view->index->order);
    exact_ = exact_ && plan.proven_optimal;
    if (!plan.proven_optimal && (!bound_ || plan.lower_bound < *bound_)) bound_ = plan.lower_bound;
    if (plan.has_plan() && !TakeQuota(whole_, plan)) Consider(std::move(plan));
    return true;
  }

  const SearchContext& whole_;
  const Request& request_;
  const Decision& unlimited_;
  const SearchFunction search_;
  const QuotaAmounts room_;
  const bool may_evict_;
  int64_t steps_ = 0;
  int tried_ = 0;
  bool exact_ = true;
  std::optional<Cost> bound_;  // The lowest of the variants that are not proven.
  Decision best_;
};

// For like members of a team: the limit that is the shortest if all go to the first node that admits them.
std::optional<size_t> ShortOnFirstNode(const SearchContext& whole) {
  if (whole.classes().size() > 1) return std::nullopt;
  const MemberClass& member = whole.classes().front();
  const auto admits = [&](NodeId id) { return member.Admit(id, whole.node(id)) == Cause::kFits; };
  const auto first = std::ranges::find_if(whole.nodes(), admits);
  if (first == whole.nodes().end()) return std::nullopt;
  QuotaAmounts need = QuotaNeedOn(whole.request(), member, whole.node(*first));
  for (int64_t& amount : need) amount *= member.most;
  const QuotaAmounts missing = Shortfall(need, QuotaRoomAt(whole, Horizon::kTakeover));
  if (missing.empty()) return std::nullopt;
  return std::ranges::max_element(missing) - missing.begin();
}

// For one pod whose team is too near its max: the plan that frees quota, or the refusal if none is left at
// all. A busy team is always so, and this spares it a search without the quota.
std::optional<Decision> PlanAtTeamsMax(const Request& request, SearchFunction search) {
  if (!request.standing || request.quotas.empty() || !request.may_evict() || request.members.size() > 1 ||
      !request.members.front().devices.empty() || !std::ranges::all_of(request.quotas, &QuotaLimit::preempts))
    return std::nullopt;
  const SearchContext whole(request);
  const std::optional<size_t> full = ShortOnFirstNode(whole);
  if (!full) return std::nullopt;
  const Decision unknown;
  Decision best = Variants(whole, unknown, search).Run();
  if (!best.proven_optimal ||
      (best.has_plan() ? best.victims.empty() : QuotaRoomAt(whole, Horizon::kTakeover)[*full] > 0))
    return std::nullopt;
  if (!best.has_plan()) {
    ExplainNoQuota(request, request.quotas[*full], best);
    return best;
  }
  best.reasons = ReasonsForPlan(request, best);
  best.reasons.push_back(DescribeLimit(request.quotas[*full]));
  return best;
}

}  // namespace

Request RoomAlone(Request request) {
  request.ForbidEviction({});
  std::erase_if(request.quotas, [](const QuotaLimit& limit) { return !limit.preempts(); });
  return request;
}

int StageOf(const Decision& plan) {
  if (!plan.victims.empty()) return 3;
  if (!plan.displaced.empty()) return 2;
  return plan.outcome == Outcome::kWait ? 1 : 0;
}

Decision WithinQuotas(const Request& request, SearchFunction search) {
  if (std::optional<Decision> plan = PlanAtTeamsMax(request, search)) return *std::move(plan);
  Decision unlimited = search(request);
  if (request.quotas.empty() || (!unlimited.has_plan() && !request.standing)) return unlimited;
  const SearchContext whole(request);
  if (!unlimited.has_plan()) {
    // Room alone would not help it.
    if (const std::optional<size_t> full = ShortOnFirstNode(whole);
        full && unlimited.outcome == Outcome::kUnschedulable)
      unlimited.reasons.push_back(DescribeLimit(request.quotas[*full]));
    return unlimited;
  }
  Decision charged = unlimited;
  const std::optional<size_t> exceeded = TakeQuota(whole, charged);
  if (!exceeded && StageOf(charged) == StageOf(unlimited)) return charged;

  Decision best = Variants(whole, unlimited, search).Run();
  if (!exceeded && (!best.has_plan() || StageOf(charged) < StageOf(best))) {
    charged.proven_optimal = false;  // The variants ran out of steps before they came to this plan.
    best = std::move(charged);
  }
  if (best.has_plan()) {
    best.reasons = ReasonsForPlan(request, best);
    if (exceeded) best.reasons.push_back(DescribeLimit(request.quotas[*exceeded]));
  } else {
    ExplainNoQuota(request, request.quotas[exceeded.value_or(0)], best);
  }
  return best;
}

}  // namespace cardroom
