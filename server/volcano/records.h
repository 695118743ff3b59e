// The allocation records on pods that their scheduler is about to bind.
#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "server/engine/engine.h"

namespace cardroom::server {

// A pod's hold is pinned from before its record is written until the pod is seen bound, or the record is
// known to be off it again. A record is never removed on a timer, as a bind may be in flight. Not
// thread-safe.
class Records {
 public:
  explicit Records(Engine& engine) : engine_(engine) {}

  // The pod's reservation must be ready. After a failure the record is removed.
  absl::Status Write(const Placement& placement);

  // Takes any record off the pod unless it is bound. What fails is left for Retry.
  void Remove(const PodPtr& pod);
  void Retry();

  // Whether this copy of the pod has a record, or part of one. InvalidArgument if it is unreadable.
  absl::StatusOr<bool> Carries(const Pod& pod, std::string_view json) const;

 private:
  // With the keys of every record that the pod could be given.
  kube::Record AnyRecord(const Pod& pod) const;

  Engine& engine_;
  absl::flat_hash_map<std::string, PodPtr> left_;  // By UID.
};

}  // namespace cardroom::server
