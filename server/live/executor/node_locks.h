// Takes and removes the locks by which a device plugin knows which pod it is starting (kube::NodeLock).
#pragma once

#include <simdjson.h>

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "server/engine/engine.h"
#include "server/live/executor/kube_calls.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// A lock is taken from its holder only once the kubelet can no longer admit that pod:
//
//   - Never while the pod is bound to the node and the kubelet has not reported on it, and at once when it
//   has.
//   - If the pod is gone, or another has its name, a kubelet that is behind may still admit it. So the lock
//     stays for `kubernetes.kubeletLag` from when that is first seen.
//   - If the pod is not bound, its scheduler has 30 s to bind it.
//   - A lock that names no pod stays until the dialect's timeout, and one that is older goes at once.
//
// Thread-safe, but for one sweep at a time.
class NodeLocks {
 public:
  // Whether this process is binding the pod "namespace/name".
  using IsBinding = absl::FunctionRef<bool(const std::string&)>;

  NodeLocks(Engine& engine, const KubeCalls& calls) : engine_(engine), calls_(calls) {}

  // From the feed.
  void NoteNode(simdjson::dom::element object, const Node& node);
  void ForgetNode(const std::string& name);

  // Empty if the pod has the lock now; else who has it.
  absl::StatusOr<std::string> Take(const BindOrder& order, IsBinding is_binding);
  // For a pod that is certain not to have been bound. Does nothing unless the lock names it.
  absl::Status Release(const BindOrder& order) const;

  // Removes the locks that no plugin will release.
  void Sweep(IsBinding is_binding);

 private:
  enum class Standing { kFree, kHeld, kVanished };

  struct Seen {
    const kube::NodeLock* kind = nullptr;
    std::string value;
    absl::Time due;                                // When a sweep looks at it.
    absl::Time vanished = absl::InfiniteFuture();  // When its holder was first found gone.
  };

  // Empty if the lock may be taken; else who has it. `taker` may be null.
  std::string HeldBy(const std::string& node, const kube::NodeLock& kind, const std::string& value,
                     const Pod* taker, IsBinding is_binding);
  static Standing StandingOf(const PodPtr& pod, const std::string& node, absl::Time since, const Pod* taker);
  Seen& Note(const std::string& node, const kube::NodeLock& kind, const std::string& value)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Engine& engine_;
  const KubeCalls& calls_;
  Mutex mutex_;
  absl::flat_hash_map<std::string, Seen> locks_ ABSL_GUARDED_BY(mutex_);  // By node.
};

}  // namespace cardroom::server
