#include "server/volcano/round_planner.h"

#include <algorithm>

#include "adapters/kube/text.h"
#include "server/engine/approvals.h"
#include "server/engine/reserve.h"
#include "server/engine/restrictions.h"
#include "server/journal/tenant_reason.h"

namespace cardroom::server {
namespace {

// Returns whether the rest must still place anybody.
bool DropMembersWithoutGpu(Request& request) {
  std::erase_if(request.members, [&](const Member& member) {
    if (member.pod->pending->WantsGpu()) return false;
    for (const int32_t need : member.needs) request.needs[need] = std::max(request.needs[need] - 1, 0);
    ++request.have;
    return true;
  });
  return std::ranges::any_of(request.needs, [](int32_t need) { return need > 0; });
}

// Volcano tries a job's pods in this order, and after one is refused it skips the rest of that role.
void SortAsVolcanoDoes(std::vector<Member>& members) {
  const auto index = [](const Pod& pod) {
    const std::vector<std::string_view> parts = kube::Split(pod.name, '-');
    return parts.size() >= 3 ? kube::ParseCount(parts.back()) : std::nullopt;
  };
  const bool indexed =
      std::ranges::all_of(members, [&](const Member& m) { return index(*m.pod).has_value(); });
  std::ranges::sort(members, {}, [&](const Member& member) {
    const Pod& pod = *member.pod;
    const int64_t rank = pod.gang() != nullptr ? pod.gang()->task_priority.value_or(0) : 0;
    return std::tuple(-rank, indexed ? index(pod) : std::nullopt, pod.created, std::string_view(pod.uid));
  });
}

void KeepTo(const std::string& node, const Pod& pod, Request& request) {
  for (Member& member : request.members) {
    if (member.pod->uid != pod.uid) continue;
    member.only_nodes = std::make_shared<const std::vector<std::string>>(1, node);
    std::erase(member.ruled_out, node);
  }
}

}  // namespace

bool OfOtherQueue(const Resident& resident, const Request& request) {
  return resident.queue != request.queue && resident.pod->by_volcano;
}

Request RoundPlanner::RequestFor(const PodPtr& pod, bool alone) const {
  Request request;
  {
    const StateLock state(engine_.guarded());
    request = alone ? RestrictAlone(*state, {.pod = pod}) : Restrict(*state, {.pod = pod}).request;
    if (!request.refusal && !DropMembersWithoutGpu(request)) {
      request = RestrictAlone(*state, {.pod = pod, .reach = Reach::kFreeRoom});
    }
  }
  if (request.refusal) return request;
  if (!request.queue) {
    request.refusal =
        Refusal({"SCHEDULER_NOT_LISTED",
                 "its scheduler, {}, is not listed under kubernetes.volcanoSchedulers in Cardroom's config",
                 {pod->pending->scheduler_name}});
  }
  ApplyHealth(engine_.health(), request);
  request.queued_victims_only = true;
  SortAsVolcanoDoes(request.members);
  RuleOutLockedNodes(engine_.converter(), request);
  declined_.Apply(request);
  return request;
}

RoundPlanPtr RoundPlanner::Search(const PodPtr& pod, Request request) const {
  RoundPlan plan{.decision = engine_.decision_cache().Decide(request)};
  if (!engine_.dry_run() && !request.any_priority)
    plan.decision = PlanBesideProposals(engine_, request, std::move(plan.decision));
  const Decision& decision = *plan.decision;
  const ChangeLock state(engine_.guarded());
  const bool approved =
      decision.needs_approval && !decision.follows && state->approvals.contains(PlanId(decision));
  const Clearance clearance =
      Clear(engine_, *state, request, decision, approved ? Consent::kGivenEarlier : Consent::kNone);
  if (clearance.refusal) {
    plan.withheld = clearance.refusal->reason();
    state->NoteRefusal(pod, request, clearance.refusal);
  } else if (clearance.propose) {
    state->Track(pod);  // A proposal lasts as long as its pod is tracked.
    const Answer proposed =
        Propose(*state, {.pod = pod, .in_rounds = true}, request, plan.decision, engine_.dry_run());
    plan.withheld = ReasonForTenant(*proposed.decision, pod->ns);
  } else if (!decision.has_plan() && !request.any_priority) {
    state->NoteRefusal(pod, request, plan.decision);
  }
  plan.request = std::move(request);
  return std::make_shared<const RoundPlan>(std::move(plan));
}

RoundPlanPtr RoundPlanner::Preempt(const PodPtr& pod) const {
  return Search(pod, RequestFor(pod, /*alone=*/false));
}

RoundPlanPtr RoundPlanner::PlaceOn(const PodPtr& pod, const std::string& node) const {
  Request request = RequestFor(pod, /*alone=*/false);
  request.reach = std::min(request.reach, Reach::kWaiting);
  KeepTo(node, *pod, request);
  return Search(pod, std::move(request));
}

Request RoundPlanner::ReclaimRequest(const PodPtr& pod, int taken) const {
  Request request = RequestFor(pod, /*alone=*/true);
  request.any_priority = true;
  request.kept = KeptRule::kPass;  // Its queue is below its share.
  if (request.rules.max_victims) *request.rules.max_victims = std::max(*request.rules.max_victims - taken, 0);
  return request;
}

RoundPlanPtr RoundPlanner::Reclaim(const PodPtr& pod, const std::string& node, Uids offered,
                                   int taken) const {
  Request request = ReclaimRequest(pod, taken);
  request.allowed_victims = std::move(offered);
  KeepTo(node, *pod, request);
  return Search(pod, std::move(request));
}

RoundPlanPtr RoundPlanner::BestReclaim(const PodPtr& pod, int taken) const {
  RoundPlan plan{.request = ReclaimRequest(pod, taken)};
  Request& request = plan.request;
  absl::flat_hash_map<int32_t, bool> reclaimable;  // By queue.
  const auto allows = [&](const Resident& resident) {
    const auto [entry, first] = reclaimable.try_emplace(resident.queue);
    if (first) {
      const StateLock state(engine_.guarded());
      const auto queue = state->store().queues.find(state->store().QueueOf(*resident.pod));
      entry->second = queue == state->store().queues.end() || queue->second.reclaimable;
    }
    return entry->second;
  };
  Uids& offered = request.allowed_victims.emplace();
  for (const NodeId id : request.view->index->order) {
    for (const Resident& resident : request.view->nodes[id]->residents) {
      if (OfOtherQueue(resident, request) && !resident.leaving && allows(resident))
        offered.insert(resident.pod->uid);
    }
  }
  plan.decision = engine_.decision_cache().Decide(request);
  return std::make_shared<const RoundPlan>(std::move(plan));
}

}  // namespace cardroom::server
