#include "server/live/binder.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/engine/status.h"

namespace cardroom::server {
namespace {

// The watch shows a release. This is for a lock whose pod will never start, and for a watch that is behind.
constexpr absl::Duration kPoll = absl::Seconds(1);
constexpr absl::Duration kReplyTime = absl::Seconds(1);  // Kept of the caller's deadline for the writes.
// A lock this old whose pod is still not bound was left by a scheduler that died while binding.
constexpr absl::Duration kAbandonedAfter = absl::Seconds(30);
constexpr int kMaxConflicts = 20;

}  // namespace

absl::Status Binder::Bind(const BindOrder& order) {
  const Placement& placement = order.placement;
  const std::string key = placement.pod->Key();
  if (!Enter(key)) return absl::AbortedError("an earlier attempt to bind " + key + " has not ended yet");
  absl::Status status = Pin(*engine_.state().LockToChange(), placement);
  const bool pinned = status.ok();
  if (pinned) status = Write(order);
  if (!pinned || status.ok()) {
    Leave(key);
    return status;
  }

  const bool unanswered = absl::IsDeadlineExceeded(status) || absl::IsUnavailable(status);
  const Fate fate = Settle(order, unanswered);
  if (fate == Fate::kBound) return absl::OkStatus();
  if (fate == Fate::kUnknown)
    queue_.Persist([this, order, unanswered] { return Settle(order, unanswered) != Fate::kUnknown; }, 1);
  const std::string message =
      absl::StrCat("cannot bind ", key, " to ", placement.node, ": ", status.message());
  engine_.state().Lock()->events.push_back(
      {.kind = Event::Kind::kFailed, .pod = placement.pod, .message = message, .node = placement.node});
  // An API server that does not answer says nothing about the node.
  if (fate == Fate::kUndone && !absl::IsNotFound(status))
    engine_.reserver().BindFailed(placement.pod, placement.node);
  return {status.code(), message};
}

absl::Status Binder::Write(const BindOrder& order) {
  const Pod& pod = *order.placement.pod;
  if (order.lock != nullptr) CARDROOM_RETURN_IF_ERROR(Lock(order));
  CARDROOM_RETURN_IF_ERROR(CheckRoom(order.placement));
  return calls_.Bind(pod, order.placement.node, order.record);
}

// A pinned hold is not reviewed, and the pod that had the lock may be one that an earlier leader bound.
absl::Status Binder::CheckRoom(const Placement& placement) {
  const ViewPtr view = engine_.view();
  const std::optional<NodeId> id = view->FindNode(placement.node);
  if (!id) return absl::OkStatus();
  const NodeState& node = *view->nodes[*id];
  for (const HeldRoom& held : node.holds) {
    for (int card = 0; held.pod->uid == placement.pod->uid && card < node.card_count(); ++card) {
      if (held.cards[card].slots > 0 && !(node.used[card] + held.cards[card]).FitsIn(node.capacity[card])) {
        return absl::FailedPreconditionError("another pod has taken its room on card " +
                                             node.gpus->cards[card].id);
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Binder::Lock(const BindOrder& order) {
  const Pod& pod = *order.placement.pod;
  const std::string& node = order.placement.node;
  const std::string_view key = order.lock->annotation();
  LockLines::Place place(lines_, node, engine_.config().lock_wait, absl::Now() + order.timeout - kReplyTime);
  if (!place.AwaitTurn(stop_))
    return absl::AbortedError("the node is locked, and other pods wait for it too");
  for (int conflicts = 0; conflicts < kMaxConflicts;) {
    CARDROOM_ASSIGN(lock, calls_.GetNodeAnnotation(node, key));
    const std::string blocker = lock.value ? Blocker(order, *lock.value) : "";
    if (blocker.empty()) {
      lock.value = order.lock->Format({absl::Now(), pod.ns, pod.name});
      const absl::Status status = calls_.SetNodeAnnotation(node, key, lock);
      if (status.ok()) place.NoteTaken();
      if (!absl::IsAborted(status)) return status;
      ++conflicts;
    } else if (!place.AwaitRelease(kPoll, stop_)) {
      return absl::AbortedError("the node is locked by " + blocker);
    }
  }
  return absl::AbortedError("the node keeps changing while its lock is taken");
}

std::string Binder::Blocker(const BindOrder& order, const std::string& value) {
  const std::optional<kube::NodeLock::Holder> holder = order.lock->Parse(value);
  if (!holder) return "";  // The plugin can do nothing with it either.
  const absl::Duration age = absl::Now() - holder->since;
  if (absl::AbsDuration(age) > order.lock->timeout()) return "";
  if (holder->name.empty()) return "a pod that it does not name";
  const std::string key = holder->ns + "/" + holder->name;
  if (key == order.placement.pod->Key()) return "";
  return Abandoned(order.placement.node, *holder) ? "" : "pod " + key;
}

bool Binder::Abandoned(const std::string& node, const kube::NodeLock::Holder& holder) {
  if (Binding(holder.ns + "/" + holder.name)) return false;
  const absl::Duration age = absl::Now() - holder.since;
  const auto starting = [&](const PodPtr& pod) {
    return pod && pod->phase == PodPhase::kActive &&
           (pod->node == node || (pod->node.empty() && age < kAbandonedAfter));
  };
  if (starting(engine_.state().Lock()->store().FindPod(holder.ns, holder.name))) return false;
  // The watch may be behind, so a lock is taken away only on the API server's word.
  const absl::StatusOr<PodPtr> pod = calls_.GetPod(holder.ns, holder.name);
  return pod.ok() ? !starting(*pod) : absl::IsNotFound(pod.status()) || absl::IsInvalidArgument(pod.status());
}

void Binder::UnlockIfAbandoned(const std::string& node, const kube::NodeLock& kind,
                               const std::string& value) {
  const std::optional<kube::NodeLock::Holder> holder = kind.Parse(value);
  if (!holder || holder->name.empty() || !Abandoned(node, *holder)) return;
  absl::StatusOr<NodeAnnotation> lock = calls_.GetNodeAnnotation(node, kind.annotation());
  if (!lock.ok() || lock->value != value) return;
  lock->value.reset();
  calls_.SetNodeAnnotation(node, kind.annotation(), *lock).IgnoreError();
}

absl::Status Binder::Unlock(const BindOrder& order) const {
  if (order.lock == nullptr) return absl::OkStatus();
  const Pod& pod = *order.placement.pod;
  absl::Status status = absl::AbortedError("");
  for (int conflicts = 0; conflicts < kMaxConflicts && absl::IsAborted(status); ++conflicts) {
    CARDROOM_ASSIGN(lock, calls_.GetNodeAnnotation(order.placement.node, order.lock->annotation()));
    const auto holder = lock.value ? order.lock->Parse(*lock.value) : std::nullopt;
    if (!holder || holder->ns != pod.ns || holder->name != pod.name) return absl::OkStatus();
    lock.value.reset();
    status = calls_.SetNodeAnnotation(order.placement.node, order.lock->annotation(), lock);
  }
  return status;
}

Binder::Fate Binder::Settle(const BindOrder& order, bool unanswered) {
  const Pod& pod = *order.placement.pod;
  if (unanswered && IsTransient(calls_.Mark(pod, {.wake = true}))) return Fate::kUnknown;
  const absl::StatusOr<PodPtr> now = calls_.GetPod(pod.ns, pod.name);
  if (IsTransient(now.status())) return Fate::kUnknown;
  const bool same = now.ok() && (*now)->uid == pod.uid;
  if (same && (*now)->node == order.placement.node) {
    Leave(pod.Key());
    return Fate::kBound;
  }
  const bool labelled = same && std::ranges::any_of(order.record.labels, [&](const auto& label) {
                          return (*now)->labels.Get(label.first) == label.second;
                        });
  if ((labelled && IsTransient(calls_.RemoveLabels(pod, order.record))) || IsTransient(Unlock(order))) {
    return Fate::kUnknown;
  }
  engine_.state().LockToChange()->cluster.AbortBind(pod.uid);
  Leave(pod.Key());
  return Fate::kUndone;
}

bool Binder::Idle() {
  const std::lock_guard lock(mutex_);
  return binding_.empty();
}

bool Binder::Enter(const std::string& pod_key) {
  const std::lock_guard lock(mutex_);
  return binding_.insert(pod_key).second;
}

void Binder::Leave(const std::string& pod_key) {
  const std::lock_guard lock(mutex_);
  binding_.erase(pod_key);
}

bool Binder::Binding(const std::string& pod_key) {
  const std::lock_guard lock(mutex_);
  return binding_.contains(pod_key);
}

}  // namespace cardroom::server
