#include "core/plan/reasons.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/fit/node_verdicts.h"
#include "core/view/patience.h"

namespace cardroom {
namespace {

constexpr size_t kNamesShown = 3;
constexpr size_t kGroupsShown = 8;

std::string NodeSummary(const Request& request) {
  const std::vector<NodeGroup> groups = GroupNodes(*request.view, JudgeFit(request));
  std::vector<std::string> parts;
  for (const NodeGroup& group : groups) {
    if (group.cause == Cause::kFits) continue;
    parts.push_back(parts.size() < kGroupsShown
                        ? absl::StrCat(Counted(std::ssize(group.nodes), "node"), ": ", group.reason)
                        : "and more");
    if (parts.size() > kGroupsShown) break;
  }
  return groups.empty() ? "there are no nodes" : absl::StrJoin(parts, "; ");
}

// The fewest members that could make up the minimums.
int64_t MembersNeeded(const Request& request) {
  // A need whose members all have an earlier need too is a role within that gang.
  std::vector<int64_t> of_gang(request.needs.size());
  std::vector<int32_t> gang_of(request.needs.size());
  for (const Member& member : request.members) {
    for (const int32_t need : member.needs) gang_of[need] = member.needs.front();
  }
  for (size_t need = 0; need < gang_of.size(); ++need) {
    if (gang_of[need] != static_cast<int32_t>(need)) of_gang[gang_of[need]] += request.needs[need];
  }
  int64_t members = 0;
  for (size_t need = 0; need < gang_of.size(); ++need) {
    if (gang_of[need] == static_cast<int32_t>(need))
      members += std::max<int64_t>(request.needs[need], of_gang[need]);
  }
  return members;
}

// The rule that ties the members to each other, if one does. No single node shows it.
std::optional<Reason> TieOf(const Request& request) {
  const auto within = [&](const std::string& level, const std::string& label, bool all) {
    const bool known = label.empty() || request.view->index->by_label.contains(label);
    return Reason{"ONE_DOMAIN",
                  all ? " within one {}{}" : " with each part within one {}{}",
                  {level, known ? "" : ", which is no label of any node"}};
  };
  for (int32_t i = 0; i < std::ssize(request.gatherings); ++i) {
    if (!request.gatherings[i].required) continue;
    const DomainLevel& level = request.gatherings[i].levels.back();
    const auto bound = [&](const Member& member) { return std::ranges::count(member.gatherings, i) > 0; };
    const bool by_label = !level.path.empty() && level.path.back().keys.size() == 1;
    return within(level.name, by_label ? level.path.back().keys.front() : "",
                  std::ranges::all_of(request.members, bound));
  }
  for (const Member& member : request.members) {
    for (const PodTerm& term : member.rules.affinity) {
      const auto bound = [&](const Member& other) { return term.pods.Matches(*other.pod); };
      if (bound(member))
        return within(term.topology_key, term.topology_key, std::ranges::all_of(request.members, bound));
    }
    for (const PodTerm& term : member.rules.terms) {
      if (term.weight == 0 && term.pods.Matches(*member.pod))
        return Reason{"MEMBERS_APART", " that anti-affinity keeps apart by {}", {term.topology_key}};
    }
    for (const SpreadConstraint& spread : member.pod->pending->spread) {
      if (spread.required && spread.pods.Matches(*member.pod))
        return Reason{"MEMBERS_APART", " that must be spread by {}", {spread.topology_key}};
    }
  }
  return std::nullopt;
}

// The victims that a rule of a member counts, so that their leaving is about more than room.
std::set<std::string> InConflict(const Request& request, const Decision& decision) {
  std::set<std::string> names;
  for (const Victim& victim : decision.victims) {
    const Pod& pod = *victim.pod;
    const auto on_its_node = [&](const Placement& placement) { return placement.node == pod.node; };
    if (!victim.group.empty() || std::ranges::any_of(decision.placements, on_its_node)) continue;
    const auto conflicts = [&](const Member& member) {
      const MemberRules& rules = member.rules;
      return std::ranges::any_of(rules.terms,
                                 [&](const PodTerm& t) { return t.weight == 0 && t.pods.Matches(pod); }) ||
             std::ranges::find_first_of(pod.terms, rules.foreign_terms) != pod.terms.end() ||
             std::ranges::any_of(
                 member.pod->pending->spread,
                 [&](const SpreadConstraint& s) { return s.required && s.pods.Matches(pod); }) ||
             std::ranges::find_first_of(pod.claims, rules.exclusive_claims, {}, &ClaimUse::name) !=
                 pod.claims.end();
    };
    if (std::ranges::any_of(request.members, conflicts)) names.insert(pod.Key());
  }
  return names;
}

Reason WhatTeamsAllow(const Request& request) {
  const TeamStanding& standing = *request.standing;
  if (request.queue)
    return {"GUARANTEES", "under Volcano only queues reclaim, and no team may be taken below its guarantee"};
  if (standing.team == kNoTeam) return {"GUARANTEES", "no team may be taken below its guarantee"};
  const std::string& team = request.view->teams->teams[standing.team].name;
  if (standing.reclaims()) {
    return {"NOTHING_TO_RECLAIM",
            "team {} is within its guarantee, but reclaims only from pods of no higher priority, and only "
            "what teams with a sound quota have beyond their own guarantees",
            {team}};
  }
  return {"BEYOND_GUARANTEE",
          "team {} would be beyond its guarantee, so only priority preempts, and no team may be taken below "
          "its own",
          {team}};
}

void AddWhyNoEviction(const Request& request, bool proven, Reasons& reasons) {
  const Reason gave_up{"OUT_OF_STEPS", "the search gave up at its limit, so a plan may exist"};
  if (!proven && !request.may_evict()) reasons.push_back(gave_up);
  if (request.above_minimum && !request.replaces_below)
    return reasons.push_back({"ABOVE_MINIMUM", "it is above its gang's minimum, so it takes free room only"});
  if (request.reach != Reach::kEviction)
    return reasons.push_back({"EVICTION_NOT_ASKED", "eviction was not asked for"});
  if (request.no_eviction) {
    reasons.push_back({"NO_EVICTION", "nobody is evicted, because "});
    return reasons.push_back(*request.no_eviction);
  }
  if (!proven) return reasons.push_back(gave_up);
  reasons.push_back({"NO_VICTIMS", "evicting the pods that may be evicted would not make room"});
  if (request.rules.max_victims)
    reasons.push_back({"MAX_VICTIMS", " with at most {victim}", {*request.rules.max_victims}});
  if (request.settings.hard_budgets) reasons.push_back({"HARD_BUDGETS", " within their disruption budgets"});
  if (request.standing) reasons.push_back(WhatTeamsAllow(request));
  if (request.standing && (request.rules.same_namespace_only || !request.rules.protected_pods.empty()))
    reasons.push_back({"POLICY_PROTECTS", "a PreemptionPolicy limits its victims, and binds a reclaim too"});
  const auto ranks_higher = [&](const Member& member) { return member.pod->priority > request.priority; };
  if (!request.gang.empty() && std::ranges::any_of(request.members, ranks_higher))
    reasons.push_back({"GANG_PRIORITY",
                       "as a whole it has the priority {}, which is below that of some of its pods",
                       {request.priority}});
  if (request.view->nodes_awaiting_probe > 0)
    reasons.push_back(
        {"PROBATION", "nobody is evicted yet for a node that is on probation after a rejected pod"});
}

Reason ProofOf(const Request& request, const Plan& plan) {
  if (!plan.proven_optimal)
    return {"NOT_PROVEN", "not proven to be the cheapest, as the search reached its limit"};
  if (request.patience == absl::InfiniteDuration()) return {"PROVEN", "no cheaper plan exists"};
  const bool usual = request.patience == request.settings.max_wait;
  return {"PROVEN",
          "no cheaper plan exists without a pod that is slower to leave than {}",
          {usual ? "preemption.maxWait" : absl::FormatDuration(request.patience)}};
}

}  // namespace

std::string SomeOf(const std::set<std::string>& names) {
  const size_t shown = std::min(names.size(), kNamesShown);
  const std::string text =
      absl::StrJoin(names.begin(), std::next(names.begin(), static_cast<ptrdiff_t>(shown)), ", ");
  return names.size() > shown ? absl::StrCat(text, " and ", names.size() - shown, " more") : text;
}

std::string FormatShare(int64_t share) {
  return absl::StrCat(static_cast<double>(share) / 1000, share == 1000 ? " card" : " cards");
}

Reasons DescribeEvictions(const Plan& plan) {
  std::set<std::string> names;
  std::set<std::string> groups;
  std::set<std::string> budgets;
  for (const Victim& victim : plan.victims) {
    names.insert(victim.pod->Key());
    if (!victim.group.empty()) groups.insert(victim.group);
    if (!victim.budget.empty()) budgets.insert(victim.budget);
  }
  Reasons reasons = {{"EVICTS",
                      names.size() > 1 ? "evicts {} (priority up to {}, {})" : "evicts {} (priority {}, {})",
                      {SomeOf(names), plan.cost.ceiling(), FormatShare(plan.cost.share)}},
                     {"AT_RISK", "{} at risk", {FormatGpuHours(GpuHours(plan.cost.work_at_risk))}}};
  if (!plan.reclaims_for.empty())
    reasons.push_back({"RECLAIMED", "reclaimed for team {}", {plan.reclaims_for}});
  if (!groups.empty()) reasons.push_back({"BREAKS_GROUP", "all of {} must go together", {SomeOf(groups)}});
  if (!budgets.empty())
    reasons.push_back({"EXCEEDS_BUDGET", "this exceeds the disruption budget of {}", {SomeOf(budgets)}});
  return reasons;
}

void RestateAsKept(Plan& plan) {
  for (Reason& reason : plan.reasons) {
    if (reason.code == "AT_RISK") reason.values = {FormatGpuHours(GpuHours(plan.cost.work_at_risk))};
    if (!plan.proven_optimal && (reason.code == "PROVEN" || reason.code == "NOT_PROVEN"))
      reason = {"KEPT", "it stays as it was proposed, although the victims' ages now favour another plan"};
  }
}

Reasons ReasonsForPlan(const Request& request, const Decision& decision) {
  std::set<std::string> awaited;
  std::set<std::string> doubts;
  for (const Placement& placement : decision.placements) {
    for (const PodPtr& pod : placement.awaited) awaited.insert(pod->Key());
    for (const PodPtr& pod : placement.awaited_elsewhere) awaited.insert(pod->Key());
    const NodeState& node = *request.view->nodes[*request.view->FindNode(placement.node)];
    if (node.any_doubted && !placement.cards.empty()) doubts.insert(DescribeDoubt(node));
  }
  Reasons reasons;
  if (!request.gang.empty())
    reasons.push_back({"GANG",
                       request.undeclared ? "job {}, {pod}: " : "gang {}, {member}: ",
                       {request.gang, std::ssize(decision.placements)}});
  if (decision.outcome == Outcome::kPlace) reasons.push_back({"FITS_NOW", "fits now"});
  if (decision.outcome == Outcome::kWait)
    reasons.push_back({"WAITS", "waits for {} to terminate", {SomeOf(awaited)}});
  if (decision.outcome == Outcome::kPreempt) {
    std::ranges::move(DescribeEvictions(decision), std::back_inserter(reasons));
    if (const std::set<std::string> far = InConflict(request, decision); !far.empty()) {
      reasons.push_back(
          {"CONFLICTS",
           "{} must leave another node for anti-affinity, topology spread or an exclusive volume",
           {SomeOf(far)}});
    }
    if (request.any_priority)
      reasons.push_back(
          {"RECLAIMS", "it reclaims room from other queues, among the pods that Volcano offers"});
    reasons.push_back(ProofOf(request, decision));
    if (decision.needs_approval) reasons.push_back({"NEEDS_APPROVAL", "needs approval"});
  }
  if (ReliesOnSlowPod(request, decision))
    reasons.push_back(
        {"SLOW", "this may take longer than preemption.maxWait, but no plan within it was found"});
  if (!decision.displaced.empty())
    reasons.push_back({"TAKES_OVER",
                       request.standing && request.standing->reclaims()
                           ? "takes over {reservation} of lower priority or of a team that borrows"
                           : "takes over {reservation} of lower priority",
                       {std::ssize(decision.displaced)}});
  if (!doubts.empty()) reasons.push_back({"UNKNOWN_CARDS", "{}", {*doubts.begin()}});
  std::set<std::string> unchecked;
  for (const Member& member : request.members) {
    if (member.only_nodes == nullptr) unchecked.insert(member.unmodelled.begin(), member.unmodelled.end());
  }
  if (!unchecked.empty())
    reasons.push_back(
        {"NOT_CHECKED", "not checked here, as only its scheduler can: {}", {SomeOf(unchecked)}});
  return reasons;
}

void ExplainNoPlan(const Request& request, int placeable, Decision& decision) {
  decision.reasons = {{"NO_ROOM", "no node has room"}};
  if (!request.gang.empty()) {
    const int64_t needed = MembersNeeded(request);
    const int64_t with_room = request.have + std::min<int64_t>(placeable, needed - 1);
    decision.reasons = {
        {"NO_ROOM_FOR_GANG",
         request.undeclared ? "job {} has room for {} of {} pods" : "gang {} has room for {} of {} members",
         {request.gang, with_room, request.have + needed}}};
    if (std::optional<Reason> tie = TieOf(request)) decision.reasons.push_back(*std::move(tie));
  }
  if (std::string nodes = NodeSummary(request); !nodes.empty())
    decision.reasons.push_back({"NODES", " ({})", {std::move(nodes)}});
  AddWhyNoEviction(request, decision.proven_optimal, decision.obstacles);
  std::ranges::copy(decision.obstacles, std::back_inserter(decision.reasons));
  decision.retry_at = request.retry_at;
}

Reason DescribeLimit(const QuotaLimit& limit) {
  const auto full = [&](std::string_view wording) {
    return Reason{"QUOTA_FULL", wording, {limit.owner, limit.resource}};
  };
  if (limit.kind == QuotaKind::kQueue) return full("queue {} is at its capability of {}");
  if (limit.kind == QuotaKind::kElastic) return full("ElasticQuota {} is at its limit of {}");
  if (limit.kind == QuotaKind::kCapacity)
    return full("the requests in namespace {} are at its ElasticQuota's max of {}");
  if (limit.kind == QuotaKind::kPooled)
    return {"QUOTA_FULL",
            "CapacityScheduling allows no more {} than the sum of every ElasticQuota's min",
            {limit.resource}};
  if (limit.kind == QuotaKind::kGuaranteed)
    return full("the non-preemptible pods of ElasticQuota {} are at its minimum of {}");
  const int64_t left = std::max<int64_t>(limit.left, 0);
  if (limit.kind == QuotaKind::kTeamMax)
    return {"TEAM_AT_MAX",
            "team {} has {} of {} left below its max",
            {limit.owner, FormatTeamAmount(left), limit.family}};
  if (limit.kind == QuotaKind::kTeamMin)
    return {"GUARANTEE_LEFT", "team {} has {} of its guarantee left", {limit.owner, FormatTeamAmount(left)}};
  if (limit.resource == kCardCoresQuota)
    return {"QUOTA_CORES_LEFT", "the ResourceQuota of namespace {} has {core} left", {limit.owner, left}};
  return {"QUOTA_MIB_LEFT", "the ResourceQuota of namespace {} has {} MiB left", {limit.owner, left / kMiB}};
}

void ExplainNoQuota(const Request& request, const QuotaLimit& limit, Decision& decision) {
  Reasons reasons;
  if (limit.kind == QuotaKind::kNamespace)
    reasons.push_back({"QUOTA_EXCEEDED", "its GPU quota would be exceeded: "});
  reasons.push_back(DescribeLimit(limit));
  if (limit.preempts() && decision.proven_optimal && request.may_evict()) {
    reasons.push_back({"NO_VICTIMS", "no eviction that is allowed would make enough room in it"});
  } else if (limit.preempts()) {
    AddWhyNoEviction(request, decision.proven_optimal, reasons);
  }
  decision.reasons = decision.obstacles = reasons;
  decision.retry_at = request.retry_at;
}

}  // namespace cardroom
