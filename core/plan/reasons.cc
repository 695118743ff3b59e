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

std::string SomeOf(const std::set<std::string>& names) {
  const size_t shown = std::min(names.size(), kNamesShown);
  const std::string text =
      absl::StrJoin(names.begin(), std::next(names.begin(), static_cast<ptrdiff_t>(shown)), ", ");
  return names.size() > shown ? absl::StrCat(text, " and ", names.size() - shown, " more") : text;
}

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

}  // namespace

std::string FormatShare(int64_t share) {
  return absl::StrCat(static_cast<double>(share) / 1000, share == 1000 ? " card" : " cards");
}

std::string DescribeEvictions(const Decision& decision) {
  std::set<std::string> names;
  std::set<std::string> groups;
  std::set<std::string> budgets;
  for (const Victim& victim : decision.victims) {
    names.insert(victim.pod->Key());
    if (!victim.group.empty()) groups.insert(victim.group);
    if (!victim.budget.empty()) budgets.insert(victim.budget);
  }
  std::string text =
      absl::StrCat("evicts ", SomeOf(names), " (priority ", names.size() > 1 ? "up to " : "",
                   decision.cost.highest_priority, ", ", FormatShare(decision.cost.share), ")");
  if (!groups.empty()) absl::StrAppend(&text, "; all of ", SomeOf(groups), " must go together");
  if (!budgets.empty()) absl::StrAppend(&text, "; this exceeds the disruption budget of ", SomeOf(budgets));
  return text;
}

std::string ReasonForPlan(const Request& request, const Decision& decision) {
  std::set<std::string> awaited;
  std::set<std::string> doubts;
  for (const Placement& placement : decision.placements) {
    for (const PodPtr& pod : placement.awaited) awaited.insert(pod->Key());
    for (const PodPtr& pod : placement.awaited_for_quota) awaited.insert(pod->Key());
    const NodeState& node = *request.view->nodes[*request.view->FindNode(placement.node)];
    if (node.any_doubted && !placement.cards.empty()) doubts.insert(DescribeDoubt(node));
  }
  std::string text = request.gang.empty()
                         ? ""
                         : absl::StrCat("gang ", request.gang, ", ",
                                        Counted(std::ssize(decision.placements), "member"), ": ");
  if (decision.outcome == Outcome::kPlace) absl::StrAppend(&text, "fits now");
  if (decision.outcome == Outcome::kWait)
    absl::StrAppend(&text, "waits for ", SomeOf(awaited), " to terminate");
  if (decision.outcome == Outcome::kPreempt) {
    absl::StrAppend(&text, DescribeEvictions(decision));
    absl::StrAppend(&text, decision.proven_optimal
                               ? "; no cheaper plan exists"
                               : "; not proven to be the cheapest, as the search ran out of steps");
    if (request.patience != absl::InfiniteDuration() && decision.proven_optimal) {
      absl::StrAppend(&text, " without a pod that is slower to leave than ",
                      request.patience == request.settings.max_wait ? "preemption.maxWait"
                                                                    : absl::FormatDuration(request.patience));
    }
    if (decision.needs_approval) absl::StrAppend(&text, "; needs approval");
  }
  if (ReliesOnSlowPod(request, decision))
    absl::StrAppend(&text, "; this may take longer than preemption.maxWait, but no plan within it was found");
  if (!decision.displaced.empty()) {
    absl::StrAppend(&text, "; takes over ", Counted(std::ssize(decision.displaced), "reservation"),
                    " of lower priority");
  }
  if (!doubts.empty()) absl::StrAppend(&text, "; ", *doubts.begin());
  std::set<std::string> unchecked;
  for (const Member& member : request.members) {
    if (member.only_nodes == nullptr) unchecked.insert(member.unmodelled.begin(), member.unmodelled.end());
  }
  if (!unchecked.empty())
    absl::StrAppend(&text, "; not checked here, as only its scheduler can: ", SomeOf(unchecked));
  return text;
}

std::string WhyNoEviction(const Request& request, bool proven) {
  if (request.above_minimum && !request.replaces_below)
    return "it is above its gang's minimum, so it takes free room only";
  if (request.reach != Reach::kEviction) return "eviction was not asked for";
  if (!request.no_eviction.empty()) return absl::StrCat("nobody is evicted, because ", request.no_eviction);
  if (!proven) return "the search ran out of steps before it found a plan";
  std::string text = "evicting the pods that may be evicted would not make room";
  if (request.rules.max_victims)
    absl::StrAppend(&text, " with at most ", Counted(*request.rules.max_victims, "victim"));
  if (request.settings.hard_budgets) absl::StrAppend(&text, " within their disruption budgets");
  if (request.view->nodes_awaiting_probe > 0)
    absl::StrAppend(&text, "; nobody is evicted yet for a node that is on probation after a rejected pod");
  return text;
}

std::string ReasonForNoPlan(const Request& request, int placeable, bool proven) {
  std::string text = "no node has room";
  if (!request.gang.empty()) {
    const int64_t needed = MembersNeeded(request);
    text = absl::StrCat("gang ", request.gang, " has room for ",
                        request.have + std::min<int64_t>(placeable, needed - 1), " of ",
                        request.have + needed, " members");
  }
  const std::string nodes = NodeSummary(request);
  return absl::StrCat(text, nodes.empty() ? "" : absl::StrCat(" (", nodes, ")"), "; ",
                      WhyNoEviction(request, proven));
}

std::string DescribeLimit(const QuotaLimit& limit) {
  const int64_t left = std::max<int64_t>(limit.left, 0);
  switch (limit.kind) {
    case QuotaKind::kQueue:
      return absl::StrCat("queue ", limit.owner, " is at its capability of ", limit.resource);
    case QuotaKind::kElastic:
      return absl::StrCat("ElasticQuota ", limit.owner, " is at its limit of ", limit.resource);
    case QuotaKind::kGuaranteed:
      return absl::StrCat("the non-preemptible pods of ElasticQuota ", limit.owner, " are at its minimum of ",
                          limit.resource);
    case QuotaKind::kNamespace:
      break;
  }
  return absl::StrCat(
      "the ResourceQuota of namespace ", limit.owner, " has ",
      limit.resource == kCardCoresQuota ? Counted(left, "core") : absl::StrCat(left / kMiB, " MiB"), " left");
}

std::string ReasonForQuota(const Request& request, const QuotaLimit& limit, bool proven) {
  const std::string text = DescribeLimit(limit);
  if (limit.kind == QuotaKind::kNamespace) return "its GPU quota would be exceeded: " + text;
  if (!limit.preempts()) return text;
  if (!proven || request.reach != Reach::kEviction || !request.no_eviction.empty())
    return absl::StrCat(text, ", and ", WhyNoEviction(request, proven));
  return text + ", and no eviction that is allowed would make enough room in it";
}

}  // namespace cardroom
