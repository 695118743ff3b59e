// Undoes what binds that were cut short have left in ResourceClaims.
#pragma once

#include <simdjson.h>

#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/engine/engine.h"
#include "server/live/executor/binder.h"
#include "server/live/executor/claim_calls.h"
#include "server/live/executor/kube_calls.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// Level-triggered, like Sweeper. It goes by what a claim's managedFields say that a Cardroom server wrote, so
// it also finds a write that came late, and never another scheduler's.
//
//   - A pod that is neither bound nor being bound is taken off its claims, which would tie it to one node.
//     Its Binding is voided first. Until then nobody is evicted for it; see State::leftover_claims.
//   - The claim of a pod's extended resources is deleted unless the pod runs with it. Kubernetes 1.34 frees
//     one only when the garbage collector deletes it.
//
// Thread-safe, but for one sweep at a time.
class ClaimSweeper {
 public:
  ClaimSweeper(Engine& engine, const KubeCalls& calls, const ClaimCalls& claim_calls, Binder& binder)
      : engine_(engine), calls_(calls), claim_calls_(claim_calls), binder_(binder) {}

  // From the feeds. Keys are "namespace/name".
  void NoteClaim(simdjson::dom::element object, const DeviceClaim& claim);
  void ForgetClaim(const std::string& key);
  void NoteEnd(const std::string& pod_key);  // The pod has finished or is gone.

  // Whether some claim is reserved by a Cardroom server. Meaningful until TakeUp.
  bool KnowsOfWrites();
  // For a new leader, before it takes up the stored holds. Voids the allocations that may be on their way,
  // undoes what was written for pods that are not bound, and waits until the store shows that. So no plan
  // rests on what an earlier process left. What has not succeeded after a few seconds is left to Sweep.
  void Settle(const std::stop_token& stop);
  // Sets State::leftover_claims. Call it before the first question is answered.
  void TakeUp(State& state);
  void Sweep();

 private:
  // A pod that we have reserved a claim for, or made one for.
  struct Use {
    std::string ns;
    std::string claim;
    std::string pod;
    std::string pod_uid;
    bool extended = false;
    bool allocated = false;
    bool left_over = false;  // As last seen.
    absl::Time due;          // Of the next look, or of the next attempt if it is left over.

    Pod identity() const { return {.ns = ns, .name = pod, .uid = pod_uid}; }
  };

  void VoidAllocations(absl::Time deadline, const std::stop_token& stop);
  void UndoForUnbound(absl::Time deadline, const std::stop_token& stop);
  // Returns those to undo now.
  std::vector<Use> Review(State& state);
  // Returns whether it needs no further look.
  bool Look(const State& state, Use& use) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<bool> Undo(const Use& use) const;
  void Drop(const Use& use);

  Engine& engine_;
  const KubeCalls& calls_;
  const ClaimCalls& claim_calls_;
  Binder& binder_;

  Mutex mutex_;  // Taken after the state's lock.
  absl::flat_hash_map<std::string, std::vector<Use>> uses_ ABSL_GUARDED_BY(mutex_);  // By the claim's key.
  // For each pod that runs with such a claim of extended resources, by its key: the claim's.
  absl::flat_hash_map<std::string, std::string> running_ ABSL_GUARDED_BY(mutex_);
  bool reviewed_ ABSL_GUARDED_BY(mutex_) = false;  // The first review looks at all, and undoes nothing.
};

}  // namespace cardroom::server
