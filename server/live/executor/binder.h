// Binds a pod so that its node's device plugin starts it.
#pragma once

#include <stop_token>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/engine/engine.h"
#include "server/live/executor/bind_lines.h"
#include "server/live/executor/claim_calls.h"
#include "server/live/executor/kube_calls.h"
#include "server/live/executor/node_locks.h"
#include "server/live/executor/work_queue.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// Pins the hold, waits for the pod's turn (server/engine/turns.h), takes the node's lock, labels the pod, and
// posts the Binding with the record's annotations. The lock is left for the plugin, and the hold for the
// watch to end. After a failure the labels and the lock are removed and the hold is unpinned, but only once
// the API server has said that the pod is not bound; until it answers, that is retried in the background. A
// Binding that had no answer is voided first.
//
// A pod's claims are written just before its Binding. After a failure the hold stays pinned until each of
// them has been undone or is shown by the watch, so its devices never look free. Thread-safe.
class Binder {
 public:
  Binder(Engine& engine, const KubeCalls& calls, const ClaimCalls& claim_calls, WorkQueue& queue,
         NodeLocks& locks, std::stop_token stop)
      : engine_(engine),
        calls_(calls),
        claim_calls_(claim_calls),
        queue_(queue),
        locks_(locks),
        stop_(std::move(stop)) {}

  absl::Status Bind(const BindOrder& order);
  // No pod is being bound.
  bool Idle();
  bool Binding(const std::string& pod_key);
  // Runs `work` unless the pod is being bound. No bind of it begins meanwhile.
  void UnlessBinding(const std::string& pod_key, absl::FunctionRef<void()> work);

 private:
  enum class Fate { kUnknown, kBound, kUndone };

  // How far the writes of one bind have got.
  struct Progress {
    bool had_turn = false;    // Until then nothing was written.
    bool unanswered = false;  // The Binding may have taken effect, or be on its way.
    std::vector<WrittenClaim> claims;
  };

  bool AwaitGang(const BindOrder& order);
  absl::Status Write(const BindOrder& order, absl::Time began, Progress& progress);
  absl::Status AwaitTurn(const BindOrder& order, const BindLines::Place& place, Progress& progress);
  absl::StatusOr<std::string> WhoIsAheadOf(const Placement& placement);
  absl::Status CheckRoom(const Placement& placement);
  // Returns the pod's `extended_claim` for KubeCalls::Bind.
  absl::StatusOr<std::string> WriteClaims(const Placement& placement, Progress& progress);
  absl::Status TakeDevices(const Placement& placement);
  absl::Status DeleteExtendedClaims(const Pod& pod);
  bool WithdrawClaims(const Pod& pod, Progress& progress);
  Fate CleanUp(const BindOrder& order, Progress& progress);

  bool Enter(const std::string& pod_key);
  void Leave(const std::string& pod_key);
  void SetInLine(const std::string& uid, bool in_line);

  Engine& engine_;
  const KubeCalls& calls_;
  const ClaimCalls& claim_calls_;
  WorkQueue& queue_;
  NodeLocks& locks_;
  const std::stop_token stop_;
  BindLines lines_;
  Mutex mutex_;                                                       // Taken after the state's lock.
  absl::flat_hash_set<std::string> binding_ ABSL_GUARDED_BY(mutex_);  // "namespace/name".
  absl::flat_hash_set<std::string> in_line_
      ABSL_GUARDED_BY(mutex_);  // The UIDs of those whose turn has not come.
  // Of those that may have written to a claim, by the same key.
  absl::flat_hash_map<std::string, Placement> writing_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardroom::server
