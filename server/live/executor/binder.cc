#include "server/live/executor/binder.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "server/engine/turns.h"
#include "server/engine/waiting_line.h"
#include "server/extender/coscheduling.h"
#include "server/live/executor/claim_text.h"
#include "server/live/executor/device_check.h"
#include "server/live/records/pod_records.h"

namespace cardroom::server {
namespace {

// For a lock that outlasts its pod's turn, or is another scheduler's.
constexpr absl::Duration kLockPoll = absl::Milliseconds(500);
// A turn comes with a change of the cluster. Under many changes, the first in line looks only this often.
constexpr absl::Duration kLookRest = absl::Milliseconds(5);
constexpr absl::Duration kReplyTime = absl::Seconds(1);     // Kept of the caller's deadline for the writes.
constexpr absl::Duration kGangPatience = absl::Seconds(3);  // For one more member to begin binding.

const NodeState* FindNode(const View& view, const std::string& name) {
  const std::optional<NodeId> id = view.FindNode(name);
  return id ? view.nodes.Find(*id) : nullptr;
}

}  // namespace

absl::Status Binder::Bind(const BindOrder& order) {
  const Placement& placement = order.placement;
  const std::string key = placement.pod->Key();
  if (!Enter(key)) return absl::AbortedError("an earlier attempt to bind " + key + " has not ended yet");
  SetInLine(placement.pod->uid, true);
  absl::Status status = ChangeLock(engine_.guarded())->Pin(placement);
  const bool pinned = status.ok();
  Progress progress;
  const absl::Time began = absl::Now();
  const bool alone = pinned && !AwaitGang(order);
  if (alone) status = absl::AbortedError("the scheduler has not let the rest of its gang through");
  if (status.ok()) status = Write(order, began, progress);
  SetInLine(placement.pod->uid, false);
  if (!pinned || status.ok()) {
    Leave(key);
    return status;
  }

  const Fate fate = CleanUp(order, progress);
  if (fate == Fate::kBound) return absl::OkStatus();
  if (fate == Fate::kUnknown)
    queue_.Persist([this, order, progress]() mutable { return CleanUp(order, progress) != Fate::kUnknown; },
                   1);
  const std::string message =
      absl::StrCat("cannot bind ", key, " to ", placement.node, ": ", status.message());
  engine_.guarded().Report(
      {.kind = Event::Kind::kFailed, .pod = placement.pod, .message = message, .node = placement.node});
  // An API server that does not answer says nothing about the node.
  if (fate == Fate::kUndone && !alone && !absl::IsNotFound(status))
    NoteFailedBind(engine_, placement.pod, placement.node);
  return {status.code(), message};
}

// False if the members that are behind have stopped coming. Those of a slow scheduler are not waited out.
bool Binder::AwaitGang(const BindOrder& order) {
  const absl::Time deadline = absl::Now() + order.timeout / 2;
  absl::Time moved;
  int fewest = std::numeric_limits<int>::max();
  for (int64_t seen = 0;;) {
    const int behind = MembersBehind(*StateLock(engine_.guarded()), *order.placement.pod);
    if (behind == 0 || absl::Now() > deadline) return true;
    if (behind < fewest) moved = absl::Now();
    fewest = std::min(fewest, behind);
    if (absl::Now() - moved > kGangPatience || !Pause(kLookRest, stop_)) return false;
    engine_.guarded().AwaitChange(seen, kLockPoll, stop_);
  }
}

absl::Status Binder::Write(const BindOrder& order, absl::Time began, Progress& progress) {
  const Placement& placement = order.placement;
  const ViewPtr view = engine_.view();
  const NodeState* node = FindNode(*view, placement.node);
  if (placement.dialect != &kNoGpus &&
      (order.lock != nullptr || (node != nullptr && node->one_at_a_time()))) {
    BindLines::Place place(lines_, placement.node, engine_.config().lock_wait,
                           began + order.timeout - kReplyTime);
    if (!place.AwaitFront(stop_))
      return absl::AbortedError("the node is locked, and other pods wait for it too");
    CARDROOM_RETURN_IF_ERROR(AwaitTurn(order, place, progress));
    place.NoteTurn();
    SetInLine(placement.pod->uid, false);
  }
  progress.had_turn = true;
  CARDROOM_RETURN_IF_ERROR(CheckRoom(placement));
  CARDROOM_ASSIGN(extended_claim, WriteClaims(placement, progress));
  const std::string allocation = placement.dialect == &kNoGpus
                                     ? ""
                                     : WriteAllocationRecord(placement.pod->uid, placement.node,
                                                             AllocationOf(placement, placement.whole_gpus));
  absl::Status status = calls_.Bind(*placement.pod, placement.node, order.record, allocation, extended_claim);
  progress.unanswered = absl::IsDeadlineExceeded(status) || absl::IsUnavailable(status);
  return status;
}

// With the lock, if the node has one.
absl::Status Binder::AwaitTurn(const BindOrder& order, const BindLines::Place& place, Progress& progress) {
  for (int64_t seen = 0;;) {
    CARDROOM_ASSIGN(ahead, WhoIsAheadOf(order.placement));
    const bool locked = ahead.empty() && order.lock != nullptr;
    if (locked) {
      absl::StatusOr<std::string> holder =
          locks_.Take(order, [&](const std::string& key) { return Binding(key); });
      progress.had_turn = !holder.ok();  // The lock may have been written.
      if (!holder.ok()) return holder.status();
      ahead = *std::move(holder);
    }
    if (ahead.empty()) return absl::OkStatus();
    const absl::Duration wait = std::min(place.TimeLeft(), kLockPoll);
    const bool go_on = wait > absl::ZeroDuration() &&
                       (locked ? Pause(wait, stop_)
                               : Pause(kLookRest, stop_) && engine_.guarded().AwaitChange(seen, wait, stop_));
    if (!go_on) return absl::AbortedError("the node is locked by " + ahead);
  }
}

absl::StatusOr<std::string> Binder::WhoIsAheadOf(const Placement& placement) {
  const StateLock state(engine_.guarded());
  const ViewPtr view = state->view();
  if (!state->ledger().FindByPod(placement.pod->uid))
    return absl::NotFoundError("the pod is no longer pending");
  const NodeState* node = FindNode(*view, placement.node);
  if (node == nullptr) return "";
  if (node->gpus_unusable) return absl::FailedPreconditionError(node->gpu_problem);
  const MutexLock lock(mutex_);
  std::string ahead =
      WhoIsAhead(*state, *node, [&](const HeldRoom& held) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return !in_line_.contains(held.pod->uid);
      });
  if (ahead.empty()) NoteTurn(placement, *node, *state);
  return ahead;
}

// A pinned hold is not reviewed, and the pod that had the lock may be one that an earlier leader bound.
absl::Status Binder::CheckRoom(const Placement& placement) {
  const ViewPtr view = engine_.view();
  const NodeState* node = FindNode(*view, placement.node);
  if (node == nullptr) return absl::OkStatus();
  for (const HeldRoom& held : node->holds) {
    for (int card = 0; held.pod->uid == placement.pod->uid && card < node->card_count(); ++card) {
      if (held.cards[card].slots > 0 &&
          (!(node->used[card] + held.cards[card]).FitsIn(node->capacity[card]) ||
           (node->HasInstances(card) && node->InstancesOverlap(card, held.counters)))) {
        return absl::FailedPreconditionError("another pod has taken its room on card " +
                                             node->gpus->cards[card].id);
      }
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Binder::WriteClaims(const Placement& placement, Progress& progress) {
  const Pod& pod = *placement.pod;
  if (!pod.pending->claims_devices && pod.pending->extended_uses.empty()) return "";
  CARDROOM_RETURN_IF_ERROR(TakeDevices(placement));
  CARDROOM_RETURN_IF_ERROR(DeleteExtendedClaims(pod));
  // An earlier attempt on another node may have named a claim there.
  std::string extended_claim = pod.pending->extended_uses.empty() ? "" : "null";
  for (ClaimGrant grant : placement.claims) {
    if (grant.ref.empty()) {
      grant.claim = NewExtendedClaimName(pod);
      extended_claim = WriteExtendedStatus(grant);
    }
    CARDROOM_RETURN_IF_ERROR(claim_calls_.Reserve(pod, placement.node, grant, progress.claims));
  }
  CARDROOM_RETURN_IF_ERROR(TakeDevices(placement));
  return extended_claim;
}

// Checks the devices, and keeps other binds off them until this one has ended.
absl::Status Binder::TakeDevices(const Placement& placement) {
  const StateLock state(engine_.guarded());
  const MutexLock lock(mutex_);
  std::vector<Placement> writing;
  for (const auto& [key, other] : writing_) {
    if (other.node == placement.node) writing.push_back(other);
  }
  CARDROOM_RETURN_IF_ERROR(CheckDevices(placement, state->cluster(), writing));
  writing_.try_emplace(placement.pod->Key(), placement);
  return absl::OkStatus();
}

// Those of earlier attempts, which may have the very devices that are held for the pod.
absl::Status Binder::DeleteExtendedClaims(const Pod& pod) {
  const std::vector<DeviceClaimPtr> claims =
      StateLock(engine_.guarded())->store().dra.ClaimsReservedFor(pod.uid);
  for (const DeviceClaimPtr& claim : claims) {
    if (!claim->extended) continue;
    CARDROOM_ASSIGN(now, calls_.VoidBinding(pod));
    if (now && !now->node.empty()) return absl::FailedPreconditionError("it is bound");
    CARDROOM_RETURN_IF_ERROR(claim_calls_.Withdraw(pod, {claim->name}).status());
  }
  return absl::OkStatus();
}

// False while some claim may have devices that the store takes for free. One that cannot be undone is left to
// ClaimSweeper. The Binding of an earlier process may be on its way too, so it is voided in any case.
bool Binder::WithdrawClaims(const Pod& pod, Progress& progress) {
  if (progress.claims.empty()) return true;
  const absl::StatusOr<PodPtr> now = calls_.VoidBinding(pod);
  if (IsTransient(now.status())) return false;
  const bool unbound = now.ok() && (!*now || (*now)->node.empty());
  std::erase_if(progress.claims, [&](const WrittenClaim& claim) {
    if (now.ok() && !unbound) return true;
    const absl::StatusOr<bool> withdrawn = unbound ? claim_calls_.Withdraw(pod, claim) : false;
    if (withdrawn.value_or(false)) return true;
    if (IsTransient(withdrawn.status())) return false;
    const DeviceClaimPtr shown = StateLock(engine_.guarded())->store().dra.FindClaim(pod.ns, claim.name);
    return shown && std::ranges::count(shown->pods, pod.uid) > 0;
  });
  return progress.claims.empty();
}

Binder::Fate Binder::CleanUp(const BindOrder& order, Progress& progress) {
  const Pod& pod = *order.placement.pod;
  if (progress.unanswered && IsTransient(calls_.Mark(pod, {.wake = true}))) return Fate::kUnknown;
  const absl::StatusOr<PodPtr> now = calls_.GetPod(pod.ns, pod.name);
  if (IsTransient(now.status())) return Fate::kUnknown;
  const bool same = now.ok() && (*now)->uid == pod.uid;
  if (same && (*now)->node == order.placement.node) {
    Leave(pod.Key());
    return Fate::kBound;
  }
  // One that is gone may have been bound first. Then the kubelet may yet admit it, and its lock must stay.
  progress.unanswered = progress.unanswered && !same;
  const bool unlock = progress.had_turn && !progress.unanswered;
  const bool labelled = same && std::ranges::any_of(order.record.labels, [&](const auto& label) {
                          return (*now)->labels.Get(label.first) == label.second;
                        });
  if (!WithdrawClaims(pod, progress) || (labelled && IsTransient(calls_.RemoveLabels(pod, order.record))) ||
      (unlock && IsTransient(locks_.Release(order)))) {
    return Fate::kUnknown;
  }
  // Its hold stays pinned too, and becomes a remnant when the watch finds the pod gone.
  if (!progress.unanswered) ChangeLock(engine_.guarded())->cluster().AbortBind(pod.uid);
  Leave(pod.Key());
  return Fate::kUndone;
}

bool Binder::Idle() {
  const MutexLock lock(mutex_);
  return binding_.empty();
}

void Binder::UnlessBinding(const std::string& pod_key, absl::FunctionRef<void()> work) {
  if (!Enter(pod_key)) return;
  work();
  Leave(pod_key);
}

bool Binder::Enter(const std::string& pod_key) {
  const MutexLock lock(mutex_);
  return binding_.insert(pod_key).second;
}

void Binder::Leave(const std::string& pod_key) {
  const MutexLock lock(mutex_);
  binding_.erase(pod_key);
  writing_.erase(pod_key);
}

bool Binder::Binding(const std::string& pod_key) {
  const MutexLock lock(mutex_);
  return binding_.contains(pod_key);
}

void Binder::SetInLine(const std::string& uid, bool in_line) {
  const MutexLock lock(mutex_);
  if (in_line) {
    in_line_.insert(uid);
  } else {
    in_line_.erase(uid);
  }
}

}  // namespace cardroom::server
