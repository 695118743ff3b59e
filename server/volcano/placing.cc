// Accepts a placement or vetoes it, and takes one back.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "server/engine/reserve.h"
#include "server/engine/turns.h"
#include "server/journal/tenant_reason.h"
#include "server/volcano/session.h"

namespace cardroom::server {
namespace {

absl::Status Veto(const std::string& reason) { return absl::FailedPreconditionError(reason); }

absl::Status NotFreeYet() { return Veto("the room for it, or for the rest of its gang, is not free yet"); }

// Members that reclaim have a reservation each.
bool JobReady(const State& state, const Pod& pod, const Reservation& own) {
  const GangSpec* spec = state.store().GangSpecOf(pod);
  if (!own.ready() || !own.gang.empty() || spec == nullptr) return own.ready();
  int waiting = 0;
  int others = 0;
  for (const PodPtr& member : state.store().MembersOf(JobOf(pod))) {
    const ReservationPtr held = state.ledger().FindByPod(member->uid);
    ++(held && !held->ready() ? waiting : others);
  }
  return waiting == 0 || others >= spec->minimum;
}

// Whether the pod's job would lack its minimum, or that of a role, without it.
bool NeededForMinimum(const State& state, const Pod& pod) {
  const GangSpec* spec = state.store().GangSpecOf(pod);
  if (spec == nullptr) return false;
  const auto falls_short = [&](std::string_view role, int32_t minimum) {
    return minimum > std::ranges::count_if(state.store().MembersOf(JobOf(pod)), [&](const PodPtr& member) {
             if (member->uid == pod.uid || (!role.empty() && member->gang()->role != role)) return false;
             if (member->phase != PodPhase::kActive || member->deadline)
               return member->phase == PodPhase::kSucceeded;
             const ReservationPtr held = state.ledger().FindByPod(member->uid);
             return !member->node.empty() || (held && held->Find(member->uid)->state == HoldState::kBinding);
           });
  };
  return falls_short("", spec->minimum) || std::ranges::any_of(spec->roles, [&](const RoleMinimum& role) {
           return role.name == pod.gang()->role && falls_short(role.name, role.minimum);
         });
}

// The scheduler binds the members of a gang's minimum only together, so those share a turn.
absl::Status CheckTurn(State& state, const Placement& placement) {
  const Pod& pod = *placement.pod;
  const ViewPtr view = state.view();
  const std::optional<NodeId> id = view->FindNode(placement.node);
  if (!id || view->nodes[*id]->line + state.unread_records.size() == 0) return absl::OkStatus();
  const ReservationPtr own = state.ledger().FindByPod(pod.uid);
  const std::string ahead = WhoIsAhead(state, *view->nodes[*id], [&](const HeldRoom& held) {
    if (own && held.reservation == own->id) return false;
    return JobOf(*held.pod) != JobOf(pod) || !NeededForMinimum(state, pod);
  });
  return ahead.empty() ? absl::OkStatus()
                       : Veto("the node starts GPU pods one at a time, and waits for " + ahead);
}

}  // namespace

// The scheduler must have evicted nobody here whom the plan spares. And the server finishes only what the
// scheduler could have done itself: for reclaim that is nothing but to keep a gang whole.
absl::Status Session::CheckEvictions(const State& state, const Task& task, const std::string& node,
                                     const std::vector<Victim>& victims, bool reclaimed) {
  for (const PodPtr& pod : drafts_.UnclaimedEvictions(state, node)) {
    if (std::ranges::none_of(victims, [&](const Victim& victim) { return victim.pod->uid == pod->uid; })) {
      return Veto(absl::StrCat("evicting pod ", pod->Key(), " is no part of the plan"));
    }
  }
  if (reclaimed) return absl::OkStatus();  // Its plan was made from the scheduler's own evictions.
  const Uids& listed = jobs_[JobOf(*task.pod)].listed;
  for (const Victim& victim : victims) {
    const PodPtr pod = state.store().FindPodByUid(victim.pod->uid);
    if (pod && pod->node == node && !pod->deadline && pod->phase == PodPhase::kActive &&
        !listed.contains(pod->uid)) {
      return Veto(absl::StrCat("the plan needs pod ", pod->Key(), ", which the scheduler has not offered"));
    }
  }
  return absl::OkStatus();
}

RoundPlanPtr Session::PlanToDraft(Task& task, const std::string& node, PlaceMode mode, bool afresh) {
  if (mode == PlaceMode::kWait && task.reclaim_node == node) {
    Uids evicted;
    for (const PodPtr& pod : Store::PodSet(StateLock(engine_.guarded())->store().PodsOn(node))) {
      if (task.reclaim_offer.contains(pod->uid) && drafts_.MayBeEvicted(*pod)) evicted.insert(pod->uid);
    }
    return planner_.Reclaim(task.pod, node, std::move(evicted), drafts_.VictimCount(*task.pod));
  }
  SetCourse(task, afresh);
  const std::optional<Placement>& planned = task.course.placement;
  // A node that is good for binding has passed the scheduler's checks, so any free room there will do.
  if (mode == PlaceMode::kBind && (!planned || planned->node != node))
    return planner_.PlaceOn(task.pod, node);
  return task.course.plan;
}

absl::StatusOr<ReservationPtr> Session::Draft(Task& task, const std::string& node, PlaceMode mode) {
  std::unique_lock<std::recursive_mutex> frozen;
  for (const bool afresh : {false, true}) {
    if (afresh) frozen = engine_.guarded().Freeze();
    const RoundPlanPtr plan = PlanToDraft(task, node, mode, afresh);
    if (!plan) return Veto(task.course.reason);
    const Decision& decision = *plan->decision;
    const Placement* placement = plan->PlacementOf(*task.pod);
    if (placement == nullptr)
      return Veto(plan->withheld.empty() ? ReasonForTenant(decision, task.pod->ns) : plan->withheld);
    if (placement->node != node) return Veto("it is planned on another node");
    if (mode == PlaceMode::kBind && decision.outcome != Outcome::kPlace) return NotFreeYet();

    const ChangeLock state(engine_.guarded());
    const bool reclaimed = plan->request.any_priority;
    if (mode == PlaceMode::kWait) {
      if (!reclaimed && abandoned_.contains(JobOf(*task.pod))) return Veto("its job has been rolled back");
      CARDROOM_RETURN_IF_ERROR(CheckEvictions(*state, task, node, decision.victims, reclaimed));
    }
    // Other drafts may have been made since it was planned.
    if (const auto capped = state->cap.Refusal(plan->request, decision, state->now))
      return Veto(capped->InWords());
    absl::StatusOr<ReservationPtr> draft = Commit(*state, plan->request, decision, /*draft=*/true);
    if (absl::IsAborted(draft.status())) continue;
    jobs_[JobOf(*task.pod)].reclaiming = reclaimed;
    ++generation_;
    return draft;
  }
  return Veto("the cluster keeps changing under the plan");
}

absl::Status Session::Accept(Task& task, const SessionPod& pod, const std::string& node, PlaceMode mode) {
  if (mode == PlaceMode::kBind) {
    // The Binding carries the annotations of the scheduler's copy, and they would replace ours.
    const absl::StatusOr<bool> stale = records_.Carries(*task.pod, pod.json);
    if (!stale.ok()) return Veto(absl::StrCat("the pod is unreadable: ", stale.status().message()));
    if (*stale) {
      records_.Remove(task.pod);
      return Veto("the scheduler's copy of the pod has an earlier allocation, which has been removed");
    }
  }
  ReservationPtr held = engine_.guarded().FindReservation(pod.uid);
  const bool drafted = held == nullptr;
  if (drafted) {
    CARDROOM_ASSIGN(draft, Draft(task, node, mode));
    held = std::move(draft);
  }
  const Placement& placement = held->Find(pod.uid)->placement;
  if (placement.node != node) return Veto("its room is held on " + placement.node);
  if (mode == PlaceMode::kBind) {
    if (!JobReady(*StateLock(engine_.guarded()), *task.pod, *held)) return NotFreeYet();
    if (engine_.watched() != nullptr)
      CARDROOM_RETURN_IF_ERROR(CheckTurn(*StateLock(engine_.guarded()), placement));
    return records_.Write(placement);
  }
  if (drafted) return absl::OkStatus();
  const std::vector<Victim> victims = held->draft ? held->plan->victims : std::vector<Victim>();
  return CheckEvictions(*StateLock(engine_.guarded()), task, node, victims,
                        /*reclaimed=*/task.reclaim_node == node);
}

absl::Status Session::Place(const SessionPod& pod, const std::string& node, PlaceMode mode) {
  const MutexLock lock(mutex_);
  Task& task = Enter(pod);
  if (!task.problem.ok() || !task.pod->pending->WantsGpu()) return task.problem;
  task.tried = true;
  if (const PlaceMode* before = drafts_.ModeOf(pod.uid); before != nullptr && *before != mode) TakeBack(task);
  const absl::Status status = Accept(task, pod, node, mode);
  if (status.ok()) {
    drafts_.Place(task.pod, mode);
  } else {
    TakeBack(task);
  }
  return status;
}

void Session::TakeBack(Task& task) {
  const PlaceMode* mode = drafts_.ModeOf(task.pod->uid);
  if (mode != nullptr && *mode == PlaceMode::kBind) records_.Remove(task.pod);
  if (mode != nullptr && *mode == PlaceMode::kWait && task.preempting) abandoned_.insert(JobOf(*task.pod));
  task.preempting = false;
  task.reclaim_node.clear();
  if (!drafts_.Unplace(task.pod->uid)) return;
  jobs_.erase(JobOf(*task.pod));
  ++generation_;
}

void Session::Unplace(const std::string& uid) {
  const MutexLock lock(mutex_);
  if (const auto task = tasks_.find(uid); task != tasks_.end() && task->second.pod) TakeBack(task->second);
}

}  // namespace cardroom::server
