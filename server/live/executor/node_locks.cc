#include "server/live/executor/node_locks.h"

#include "adapters/kubeapi/json.h"
#include "core/base/status.h"

namespace cardroom::server {
namespace {

// How long a sweep leaves a lock alone after it was seen, or looked at.
constexpr absl::Duration kLockPatience = absl::Seconds(2);
// A lock this old whose pod is still not bound was left by a scheduler that died while binding.
constexpr absl::Duration kAbandonedAfter = absl::Seconds(30);
// Between the API server's clock and that of whoever wrote a lock.
constexpr absl::Duration kClockSkew = absl::Seconds(2);
constexpr int kMaxLockConflicts = 20;

}  // namespace

void NodeLocks::NoteNode(simdjson::dom::element object, const Node& node) {
  const kube::Dialect* dialect = engine_.converter().dialect(node.gpus.dialect);
  const kube::NodeLock* kind = dialect != nullptr ? dialect->node_lock() : nullptr;
  const std::string value =
      kind != nullptr ? kubeapi::Text(object["metadata"]["annotations"][kind->annotation()]) : "";
  if (value.empty()) return ForgetNode(node.name);
  const MutexLock lock(mutex_);
  Note(node.name, *kind, value);
}

void NodeLocks::ForgetNode(const std::string& name) {
  const MutexLock lock(mutex_);
  locks_.erase(name);
}

NodeLocks::Seen& NodeLocks::Note(const std::string& node, const kube::NodeLock& kind,
                                 const std::string& value) {
  Seen& seen = locks_[node];
  if (seen.value != value) seen = {.kind = &kind, .value = value, .due = absl::Now() + kLockPatience};
  return seen;
}

// A lock has its pod's name and no UID, so only a pod that is older than the lock is sure to be its holder.
NodeLocks::Standing NodeLocks::StandingOf(const PodPtr& pod, const std::string& node, absl::Time since,
                                          const Pod* taker) {
  if (pod && pod->node == node) return pod->hand_off.awaited ? Standing::kHeld : Standing::kFree;
  if (!pod || pod->created + kClockSkew >= since) return Standing::kVanished;
  const bool may_be_bound = pod->node.empty() && pod->phase == PodPhase::kActive &&
                            (taker == nullptr || taker->uid != pod->uid) &&
                            absl::Now() - since < kAbandonedAfter;
  return may_be_bound ? Standing::kHeld : Standing::kFree;
}

std::string NodeLocks::HeldBy(const std::string& node, const kube::NodeLock& kind, const std::string& value,
                              const Pod* taker, IsBinding is_binding) {
  const std::optional<kube::NodeLock::Holder> holder = kind.Parse(value);
  if (!holder) return "";  // The plugin can do nothing with it either.
  const bool timed_out = absl::AbsDuration(absl::Now() - holder->since) > kind.timeout();
  if (holder->name.empty()) return timed_out ? "" : "a pod that it does not name";
  const std::string key = holder->ns + "/" + holder->name;
  if ((taker == nullptr || taker->Key() != key) && is_binding(key)) return "pod " + key;

  Standing standing = StandingOf(StateLock(engine_.guarded())->store().FindPod(holder->ns, holder->name),
                                 node, holder->since, taker);
  if (standing != Standing::kHeld) {
    // The watch may be behind, so a lock is taken away only on the API server's word.
    const absl::StatusOr<PodPtr> pod = calls_.GetPod(holder->ns, holder->name);
    if (absl::IsInvalidArgument(pod.status())) return "";  // No pod can have that name.
    if (!pod.ok() && !absl::IsNotFound(pod.status())) return "pod " + key;
    standing = StandingOf(pod.value_or(nullptr), node, holder->since, taker);
  }
  const absl::Time now = absl::Now();
  const MutexLock lock(mutex_);
  absl::Time& vanished = Note(node, kind, value).vanished;
  vanished = standing == Standing::kVanished ? std::min(vanished, now) : absl::InfiniteFuture();
  if (standing == Standing::kFree) return "";
  if (standing == Standing::kVanished && (timed_out || now - vanished >= engine_.config().kubelet_lag))
    return "";
  return "pod " + key;
}

absl::StatusOr<std::string> NodeLocks::Take(const BindOrder& order, IsBinding is_binding) {
  const Pod& pod = *order.placement.pod;
  const std::string& node = order.placement.node;
  for (int conflicts = 0; conflicts < kMaxLockConflicts; ++conflicts) {
    CARDROOM_ASSIGN(lock, calls_.GetNodeAnnotation(node, order.lock->annotation()));
    std::string holder = lock.value ? HeldBy(node, *order.lock, *lock.value, &pod, is_binding) : "";
    if (!holder.empty()) return holder;
    lock.value = order.lock->Format({absl::Now(), pod.ns, pod.name});
    const absl::Status status = calls_.SetNodeAnnotation(node, order.lock->annotation(), lock);
    if (status.ok()) return "";
    if (!absl::IsAborted(status)) return status;
  }
  return absl::AbortedError("the node keeps changing while its lock is taken");
}

absl::Status NodeLocks::Release(const BindOrder& order) const {
  if (order.lock == nullptr) return absl::OkStatus();
  const Pod& pod = *order.placement.pod;
  absl::Status status = absl::AbortedError("");
  for (int conflicts = 0; conflicts < kMaxLockConflicts && absl::IsAborted(status); ++conflicts) {
    CARDROOM_ASSIGN(lock, calls_.GetNodeAnnotation(order.placement.node, order.lock->annotation()));
    const auto holder = lock.value ? order.lock->Parse(*lock.value) : std::nullopt;
    if (!holder || holder->ns != pod.ns || holder->name != pod.name) return absl::OkStatus();
    lock.value.reset();
    status = calls_.SetNodeAnnotation(order.placement.node, order.lock->annotation(), lock);
  }
  return status;
}

void NodeLocks::Sweep(IsBinding is_binding) {
  std::vector<std::pair<std::string, Seen>> due;
  {
    const MutexLock lock(mutex_);
    for (auto& [node, seen] : locks_) {
      if (absl::Now() < seen.due) continue;
      seen.due = absl::Now() + kLockPatience;
      due.emplace_back(node, seen);
    }
  }
  for (const auto& [node, seen] : due) {
    const std::optional<kube::NodeLock::Holder> holder = seen.kind->Parse(seen.value);
    if (!holder || holder->name.empty() || !HeldBy(node, *seen.kind, seen.value, nullptr, is_binding).empty())
      continue;
    absl::StatusOr<NodeAnnotation> lock = calls_.GetNodeAnnotation(node, seen.kind->annotation());
    if (!lock.ok()) continue;
    if (lock->value == seen.value) {
      lock->value.reset();
      calls_.SetNodeAnnotation(node, seen.kind->annotation(), *lock).IgnoreError();
    } else if (!lock->value) {
      ForgetNode(node);
    }
  }
}

}  // namespace cardroom::server
