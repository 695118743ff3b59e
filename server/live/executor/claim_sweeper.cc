#include "server/live/executor/claim_sweeper.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/kubeapi/json.h"
#include "core/base/status.h"
#include "server/journal/log.h"
#include "server/live/executor/claim_text.h"

namespace cardroom::server {
namespace {

// In this time a scheduler may bind the pod after all, and the watch shows an undoing that has succeeded.
constexpr absl::Duration kLeftoverPatience = absl::Seconds(2);
// Between a feed's hook and the change of the store.
constexpr absl::Duration kFeedDelay = absl::Milliseconds(20);
// For the end of a pod that NoteEnd was not told of. Each look puts the next off by a time of its own.
constexpr absl::Duration kRunningPeriod = absl::Seconds(30);
// So that the lock is not held for long after a large list, nor the other sweeps held up.
constexpr int kLooksInOneSweep = 2000;
constexpr size_t kUndoingsInOneSweep = 100;
// For each of Settle's two steps. No pod is served meanwhile.
constexpr absl::Duration kSettleTime = absl::Seconds(2);

// Tries each item until `done` says so or fails for good, or the time is up.
template <typename Item>
void KeepTrying(std::vector<Item> items, absl::Time deadline, const std::stop_token& stop, auto done) {
  absl::Status failure;
  const auto ends = [&](const Item& item) {
    if (absl::Now() > deadline) return false;
    const absl::StatusOr<bool> result = done(item);
    if (result.ok()) return *result;
    failure = result.status();
    return !IsTransient(failure);
  };
  do {
    std::erase_if(items, ends);
  } while (!items.empty() && absl::Now() < deadline && Pause(kFeedDelay, stop));
  if (!failure.ok() && (!items.empty() || !IsTransient(failure)) && !stop.stop_requested())
    Log(Severity::kWarning, absl::StrCat("cannot undo what an earlier server wrote: ", failure.message()));
}

// Only such a claim can have an allocation on its way, since the finalizer is written first.
bool AwaitsAllocation(const DeviceClaimPtr& claim) {
  return claim && claim->finalizer && !claim->allocated && !claim->deleting;
}

bool IsUnbound(const State& state, const std::string& uid) {
  const PodPtr pod = state.store().FindPodByUid(uid);
  return pod && IsWaiting(*pod);
}

bool HasExtendedClaim(const Pod& pod, const std::string& name) {
  return std::ranges::any_of(
      pod.device_claims, [&](const DeviceClaimRef& ref) { return ref.name.empty() && ref.claim == name; });
}

std::string OwnerName(simdjson::dom::element object, const std::string& uid) {
  simdjson::dom::array owners;
  if (object["metadata"]["ownerReferences"].get(owners) != simdjson::SUCCESS) return "";
  for (const simdjson::dom::element owner : owners) {
    if (kubeapi::Text(owner["uid"]) == uid) return kubeapi::Text(owner["name"]);
  }
  return "";
}

}  // namespace

void ClaimSweeper::NoteClaim(simdjson::dom::element object, const DeviceClaim& claim) {
  OwnWrites own = OwnWritesIn(object);
  const bool extended = own.created && claim.extended && !claim.owner.empty();
  if (extended && (!claim.deleting || claim.allocated))
    own.consumers = {{OwnerName(object, claim.owner), claim.owner}};
  if (own.consumers.empty()) return ForgetClaim(claim.Key());
  const MutexLock lock(mutex_);
  std::vector<Use>& uses = uses_[claim.Key()];
  const std::vector<Use> before = std::exchange(uses, {});
  for (const Consumer& consumer : own.consumers) {
    const auto known = std::ranges::find(before, consumer.uid, &Use::pod_uid);
    uses.push_back(known != before.end() ? *known
                                         : Use{claim.ns, claim.name, consumer.name, consumer.uid, extended});
    uses.back().allocated = claim.allocated;
  }
}

void ClaimSweeper::ForgetClaim(const std::string& key) {
  const MutexLock lock(mutex_);
  const auto entry = uses_.extract(key);
  if (!entry) return;
  for (const Use& use : entry.mapped()) {
    const auto running = running_.find(use.ns + "/" + use.pod);
    if (running != running_.end() && running->second == key) running_.erase(running);
  }
}

void ClaimSweeper::NoteEnd(const std::string& pod_key) {
  const MutexLock lock(mutex_);
  const auto running = running_.extract(pod_key);
  const auto uses = running ? uses_.find(running.mapped()) : uses_.end();
  if (uses == uses_.end()) return;
  for (Use& use : uses->second) use.due = absl::Now() + kFeedDelay;
}

bool ClaimSweeper::Look(const State& state, Use& use) {
  const PodPtr pod = state.store().FindPodByUid(use.pod_uid);
  const bool ended = !pod || pod->phase != PodPhase::kActive || pod->kind == PodKind::kRemnant;
  const ReservationPtr held = state.ledger().FindByPod(use.pod_uid);
  if (held && held->Find(use.pod_uid)->state == HoldState::kBinding) {
    use.left_over = false;
    use.due = state.now;
  } else if (!use.extended && pod && !IsWaiting(*pod)) {
    return true;  // From here on it is for Kubernetes' controller.
  } else if (!ended && HasExtendedClaim(*pod, use.claim)) {
    running_[pod->Key()] = use.ns + "/" + use.claim;
    use.left_over = false;
    use.due = state.now + kRunningPeriod + absl::Milliseconds(std::hash<std::string>()(use.pod_uid) % 30'000);
  } else if (!std::exchange(use.left_over, true)) {
    use.due = use.extended ? state.now : state.now + kLeftoverPatience;
  }
  return false;
}

std::vector<ClaimSweeper::Use> ClaimSweeper::Review(State& state) {
  std::vector<Use> due;
  absl::flat_hash_set<std::string> pods;
  int looks = 0;
  const MutexLock lock(mutex_);
  const auto review = [&](Use& use) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!use.left_over && (state.now < use.due || (reviewed_ && ++looks > kLooksInOneSweep))) return false;
    if (Look(state, use)) return true;
    if (!use.left_over) return false;
    if (use.allocated) pods.insert(use.pod_uid);
    if (reviewed_ && use.due <= state.now && due.size() < kUndoingsInOneSweep) {
      use.due = state.now + kLeftoverPatience;
      due.push_back(use);
    }
    return false;
  };
  for (auto entry = uses_.begin(); entry != uses_.end();) {
    const auto current = entry++;
    std::erase_if(current->second, review);
    if (current->second.empty()) uses_.erase(current);
  }
  reviewed_ = true;
  state.news = state.news || pods != state.leftover_claims;
  state.leftover_claims = std::move(pods);
  return due;
}

bool ClaimSweeper::KnowsOfWrites() {
  const MutexLock lock(mutex_);
  return !uses_.empty();
}

void ClaimSweeper::VoidAllocations(absl::Time deadline, const std::stop_token& stop) {
  std::vector<DeviceClaimPtr> claims;
  {
    const StateLock state(engine_.guarded());
    for (const auto& [key, claim] : state->store().dra.claims()) {
      if (AwaitsAllocation(claim)) claims.push_back(claim);
    }
  }
  KeepTrying(std::move(claims), deadline, stop, [&](const DeviceClaimPtr& claim) -> absl::StatusOr<bool> {
    if (!AwaitsAllocation(StateLock(engine_.guarded())->store().dra.FindClaim(claim->ns, claim->name)))
      return true;
    return claim_calls_.VoidAllocation(claim->ns, claim->name);
  });
}

void ClaimSweeper::UndoForUnbound(absl::Time deadline, const std::stop_token& stop) {
  std::vector<Use> unbound;
  {
    const StateLock state(engine_.guarded());
    const MutexLock lock(mutex_);
    for (const auto& [key, uses] : uses_) {
      for (const Use& use : uses) {
        if (IsUnbound(*state, use.pod_uid)) unbound.push_back(use);
      }
    }
  }
  std::vector<Use> undone;
  KeepTrying(std::move(unbound), deadline, stop, [&](const Use& use) -> absl::StatusOr<bool> {
    CARDROOM_ASSIGN(gone, Undo(use));
    if (gone) undone.push_back(use);
    return true;
  });
  KeepTrying(std::move(undone), deadline, stop, [&](const Use& use) {
    const StateLock state(engine_.guarded());
    const DeviceClaimPtr claim = state->store().dra.FindClaim(use.ns, use.claim);
    return !claim || std::ranges::count(claim->pods, use.pod_uid) == 0 || !IsUnbound(*state, use.pod_uid);
  });
}

void ClaimSweeper::Settle(const std::stop_token& stop) {
  VoidAllocations(absl::Now() + kSettleTime, stop);
  UndoForUnbound(absl::Now() + kSettleTime, stop);
}

void ClaimSweeper::TakeUp(State& state) { Review(state); }

// False if the claim is to stay as it is. The watch may be behind, so only the API server's word counts.
absl::StatusOr<bool> ClaimSweeper::Undo(const Use& use) const {
  const Pod identity = use.identity();
  CARDROOM_ASSIGN(pod, calls_.VoidBinding(identity));
  if (pod && !pod->node.empty() && !use.extended) return false;
  // The watch has yet to show it bound.
  if (pod && pod->phase == PodPhase::kActive && HasExtendedClaim(*pod, use.claim)) return true;
  return claim_calls_.Withdraw(identity, {use.claim});
}

void ClaimSweeper::Drop(const Use& use) {
  const MutexLock lock(mutex_);
  if (const auto uses = uses_.find(use.ns + "/" + use.claim); uses != uses_.end())
    std::erase_if(uses->second, [&](const Use& other) { return other.pod_uid == use.pod_uid; });
}

void ClaimSweeper::Sweep() {
  if (!engine_.converter().options().claims) return;
  const std::vector<Use> due = Review(*StateLock(engine_.guarded()));
  for (const Use& use : due) {
    absl::StatusOr<bool> undone = true;
    binder_.UnlessBinding(use.identity().Key(), [&] { undone = Undo(use); });
    if (undone.ok() && !*undone) Drop(use);
    if (undone.ok() || absl::IsCancelled(undone.status())) continue;
    Log(Severity::kWarning, absl::StrCat("cannot undo what was written for ", use.identity().Key(), ": ",
                                         undone.status().message()));
    if (IsTransient(undone.status())) return;
  }
}

}  // namespace cardroom::server
