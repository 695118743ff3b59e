// Binds a pod so that its node's device plugin starts it.
#pragma once

#include <mutex>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "server/engine/engine.h"
#include "server/live/kube_calls.h"
#include "server/live/work_queue.h"

namespace cardroom::server {

// Pins the hold, takes the node's lock, labels the pod, and posts the Binding with the record's annotations.
// The lock is left for the plugin, and the hold for the watch to end. After a failure the labels and the lock
// are removed and the hold is unpinned, but only once the API server has said that the pod is not bound;
// until it answers, that is retried in the background. Thread-safe.
class Binder {
 public:
  Binder(Engine& engine, const KubeCalls& calls, WorkQueue& queue, std::stop_token stop)
      : engine_(engine), calls_(calls), queue_(queue), stop_(std::move(stop)) {}

  absl::Status Bind(const BindOrder& order);

 private:
  enum class Fate { kUnknown, kBound, kUndone };

  absl::Status Write(const BindOrder& order);
  absl::Status Lock(const BindOrder& order);
  // Empty if a lock with this value may be taken; else who has it.
  std::string Blocker(const BindOrder& order, const std::string& value);
  absl::Status Unlock(const BindOrder& order) const;
  Fate Settle(const BindOrder& order);

  bool Enter(const std::string& pod_key);
  void Leave(const std::string& pod_key);
  bool Binding(const std::string& pod_key);

  Engine& engine_;
  const KubeCalls& calls_;
  WorkQueue& queue_;
  const std::stop_token stop_;
  std::mutex mutex_;
  absl::flat_hash_set<std::string> binding_;  // "namespace/name".
};

}  // namespace cardroom::server
