#include "core/plan/explain.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/fit/protection.h"
#include "core/fit/reclaim.h"
#include "core/plan/claim_check.h"
#include "core/plan/planner.h"
#include "core/plan/reasons.h"
#include "core/search/victim_set.h"
#include "core/view/patience.h"

namespace cardroom {
namespace {

constexpr size_t kVictimsToSpare = 16;

// Empty if nothing protects it.
std::string WhyProtected(SearchContext& search, VictimSet& victims, PodRef pod) {
  const Resident& resident = victims.resident(pod);
  const Protection protection = ProtectionOf(resident, search.request());
  if (protection == Protection::kLeaving) {
    return search.WorthWaitingFor(resident) ? "" : "it is terminating, but overdue or too slow to wait for";
  }
  if (protection != Protection::kNone) return Describe(protection, resident, search.request());
  if (search.MayEvict(resident) && victims.TiedDown(pod, {})) {
    if (OnlyGoesAlong(resident, search.request()))
      return "its priority is not lower and it has no cards, so it goes only with a whole job that may be "
             "reclaimed";
    return absl::StrCat("all of ", search.view().groups[resident.group_refs.front().group]->name,
                        " would have to go with it, and not all may",
                        search.request().standing ? ", or their team would be below its guarantee" : "");
  }
  if (const NodeState& node = search.node(pod.node); node.has_devices && search.classes().front().claims) {
    for (const int32_t i : node.dra.of_residents[pod.resident]) {
      const Holding& holding = node.dra.holdings[i];
      if (holding.fixed && !holding.claim.empty()) return DescribeFixed(holding);
    }
  }
  if (resident.slow)
    return absl::StrCat(Describe(Protection::kSlow, resident, search.request()),
                        ", so it goes only if nothing else will do");
  for (const BudgetId id : resident.budgets) {
    const BudgetState& budget = *search.view().budgets[id];
    if (budget.allowed > 0) continue;
    return absl::StrCat(
        "disruption budget ", budget.name, " allows no eviction",
        search.request().settings.hard_budgets ? "" : ", so it goes only if nothing else will do");
  }
  return "";
}

void SortByName(std::vector<NotedPod>& pods) {
  std::ranges::sort(pods, {}, [](const NotedPod& p) { return std::tie(p.pod->ns, p.pod->name); });
}

std::vector<NotedPod> FindProtected(SearchContext& search, const std::vector<Verdict>& verdicts) {
  std::vector<NotedPod> pods;
  VictimSet victims(search);
  for (const NodeId id : search.view().index->order) {
    if (verdicts[id].cause < Cause::kAntiAffinity) continue;
    for (int32_t i = 0; i < std::ssize(search.node(id).residents); ++i) {
      std::string reason = WhyProtected(search, victims, {id, i});
      if (reason.empty() && search.node(id).awaits_probe && search.MayEvict(victims.resident({id, i})))
        reason = "its node is on probation, because its kubelet rejected a GPU pod: " +
                 search.node(id).node->rest->cause;
      if (!reason.empty()) pods.push_back({victims.resident({id, i}).pod, std::move(reason)});
    }
  }
  SortByName(pods);
  return pods;
}

std::vector<NotedPod> FindIgnoredCheckpoints(const SearchContext& search) {
  std::vector<NotedPod> pods;
  for (const NodeId id : search.view().index->order) {
    for (const Resident& resident : search.node(id).residents) {
      const Pod& pod = *resident.pod;
      const bool future = MomentOf(pod.checkpoint) > MomentOf(search.request().now);
      if (!(future || pod.checkpoint_malformed) || !(resident.claimed || search.MayEvict(resident))) continue;
      pods.push_back({resident.pod, absl::StrCat("its annotation ", Absl(kCheckpointAnnotation), " is ",
                                                 future ? "in the future"
                                                        : "no RFC 3339 time, such as 2026-03-09T14:05:07Z")});
    }
  }
  SortByName(pods);
  return pods;
}

std::optional<Decision> FindRunnerUp(const Request& request, const Decision& decision) {
  std::optional<Decision> best;
  // A gang's searches are long, so they share one step limit.
  const size_t count = std::min(decision.victims.size(), kVictimsToSpare);
  // A search through several groups' domains has many times that limit.
  constexpr int64_t kMostSteps = 3'000'000;
  int64_t steps = 0;
  for (size_t i = 0; i < count && steps < kMostSteps; ++i) {
    Request sparing = request;
    sparing.shown.reset();
    sparing.settings.solver_steps /= static_cast<int64_t>(count);
    sparing.spared.insert(decision.victims[i].pod->uid);
    sparing.settings.gang_steps_per_member /= static_cast<int64_t>(count);
    Decision other = Decide(sparing);
    steps += other.steps;
    if (other.outcome != Outcome::kPreempt) continue;
    const auto rank = [&](const Decision& plan) { return std::pair(PatienceFor(request, plan), plan.cost); };
    if (!best || rank(other) < rank(*best)) best = std::move(other);
  }
  if (best) best->reasons = DescribeEvictions(*best);
  return best;
}

std::string DescribeLostWork(const Cost& a, const Cost& b) {
  if (a.work_at_risk == 0 && b.work_at_risk == 0)
    return absl::StrCat("GPU share evicted: ", FormatShare(a.share), " against ", FormatShare(b.share));
  return absl::StrCat("work lost, with the restarts: ", FormatGpuHours(GpuHours(a.lost_work)), " against ",
                      FormatGpuHours(GpuHours(b.lost_work)));
}

// Why `a` is cheaper than `b`.
std::string DescribeDifference(const Cost& a, const Cost& b) {
  const auto against = [](const char* what, const auto& first, const auto& second) {
    return absl::StrCat(what, ": ", first, " against ", second);
  };
  const std::optional<Criterion> criterion = FirstDifference(a, b);
  if (!criterion) return "equal cost, so the names decided";
  switch (*criterion) {
    case Criterion::kBudgetViolations:
      return against("evictions beyond disruption budgets", a.budget_violations, b.budget_violations);
    case Criterion::kHighestPriority:
      return against("highest victim priority", a.ceiling(), b.ceiling());
    case Criterion::kLostWork:
      return DescribeLostWork(a, b);
    case Criterion::kVictims:
      return against("number of victims", a.victims, b.victims);
    case Criterion::kPrioritySum:
      return against("sum of victim priorities", a.priority_sum, b.priority_sum);
    case Criterion::kLostTime:
      break;
  }
  return against("running time lost", absl::FormatDuration(a.lost_time), absl::FormatDuration(b.lost_time));
}

}  // namespace

Explanation Explain(const Request& request, int member, bool nodes_only) {
  Explanation explanation{.decision = Decide(request)};
  const std::shared_ptr<const PendingSpec>& pending = request.members[member].pod->pending;
  if (pending == nullptr || !pending->invalid.empty() || !pending->unsupported.empty()) return explanation;
  // A pod whose claims are refused lacks nothing that a node could have.
  const WantedDevices& devices = request.members[member].devices;
  if (devices.refused || (!devices.empty() && CheckClaims(SearchContext(request, member)).refusal))
    return explanation;
  const Request widest = WithWidestReclaim(request);
  const std::vector<Verdict> verdicts = JudgeNodes(widest, member);
  explanation.groups = GroupNodes(*request.view, verdicts);
  explanation.nearest_miss = FindNearestMiss(widest, member, verdicts);
  if (nodes_only) return explanation;
  if (explanation.decision.outcome != Outcome::kPlace) {
    SearchContext search(widest, member);
    explanation.protected_pods = FindProtected(search, verdicts);
    explanation.ignored_checkpoints = FindIgnoredCheckpoints(search);
  }
  // A plan that was given, and not searched for, has none.
  if (!request.refusal) explanation.runner_up = FindRunnerUp(request, explanation.decision);
  if (explanation.runner_up &&
      PatienceFor(request, *explanation.runner_up) > PatienceFor(request, explanation.decision)) {
    explanation.decided_by = "the other plan needs a pod that is slower to leave, beyond preemption.maxWait";
  } else if (explanation.runner_up && explanation.decision.priced_at != request.now) {
    explanation.decided_by = "the plan has been proposed already, and does not change as its victims age";
  } else if (explanation.runner_up &&
             explanation.runner_up->cost.Provable() < explanation.decision.cost.Provable()) {
    explanation.decided_by = "the search reached its limit before it found this plan, which is cheaper in " +
                             DescribeDifference(explanation.runner_up->cost, explanation.decision.cost);
  } else if (explanation.runner_up) {
    explanation.decided_by = DescribeDifference(explanation.decision.cost, explanation.runner_up->cost);
  }
  return explanation;
}

}  // namespace cardroom
