// Binds a pod so that its node's device plugin starts it.
#pragma once

#include <mutex>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "server/engine/engine.h"
#include "server/live/kube_calls.h"
#include "server/live/lock_lines.h"
#include "server/live/work_queue.h"

namespace cardroom::server {

// Pins the hold, takes the node's lock, labels the pod, and posts the Binding with the record's annotations.
// The lock is left for the plugin, and the hold for the watch to end. After a failure the labels and the lock
// are removed and the hold is unpinned, but only once the API server has said that the pod is not bound;
// until it answers, that is retried in the background. A Binding that had no answer is voided first.
// Thread-safe.
class Binder {
 public:
  Binder(Engine& engine, const KubeCalls& calls, WorkQueue& queue, std::stop_token stop)
      : engine_(engine), calls_(calls), queue_(queue), stop_(std::move(stop)) {}

  absl::Status Bind(const BindOrder& order);
  // No pod is being bound.
  bool Idle();

  // The watch shows the node with no lock.
  void NoteUnlocked(const std::string& node) { lines_.NoteUnlocked(node); }

  // Removes a lock that still has this value, if the pod that it names will not start there.
  void UnlockIfAbandoned(const std::string& node, const kube::NodeLock& kind, const std::string& value);

 private:
  enum class Fate { kUnknown, kBound, kUndone };

  absl::Status Write(const BindOrder& order);
  absl::Status Lock(const BindOrder& order);
  // Empty if a lock with this value may be taken; else who has it.
  std::string Blocker(const BindOrder& order, const std::string& value);
  bool Abandoned(const std::string& node, const kube::NodeLock::Holder& holder);
  absl::Status CheckRoom(const Placement& placement);
  absl::Status Unlock(const BindOrder& order) const;
  // `unanswered`: the Binding may still be on its way.
  Fate Settle(const BindOrder& order, bool unanswered);

  bool Enter(const std::string& pod_key);
  void Leave(const std::string& pod_key);
  bool Binding(const std::string& pod_key);

  Engine& engine_;
  const KubeCalls& calls_;
  WorkQueue& queue_;
  const std::stop_token stop_;
  LockLines lines_;
  std::mutex mutex_;
  absl::flat_hash_set<std::string> binding_;  // "namespace/name".
};

}  // namespace cardroom::server
