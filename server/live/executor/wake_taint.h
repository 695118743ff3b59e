// Wakes every pod that sleeps in a scheduler's queue, by tainting one node for a moment.
#pragma once

#include <string>

#include "server/live/executor/kube_calls.h"
#include "server/live/executor/work_queue.h"
#include "server/state/guarded_state.h"

namespace cardroom::server {

// Up to Kubernetes 1.36, a change of any node's taints wakes each pod that a plugin refused which a new node
// could satisfy. The taint's effect is PreferNoSchedule, so it keeps no pod out. One that is left behind, by
// an earlier process or a late write, is removed.
//
// All of its members are guarded by the state's lock.
class WakeTaint {
 public:
  WakeTaint(GuardedState& guarded, const KubeCalls& calls, WorkQueue& queue)
      : guarded_(guarded), calls_(calls), queue_(queue) {}

  // Requests that come within a few seconds are served together.
  void Request() { requested_ = true; }

  // Queues the writes that are due.
  void Pass(const State& state);

 private:
  void Send(std::string node, bool add_first);

  GuardedState& guarded_;
  const KubeCalls& calls_;
  WorkQueue& queue_;
  bool requested_ = false;
  bool busy_ = false;
  absl::Time sent_at_ = absl::InfinitePast();
  absl::Time searched_at_ = absl::InfinitePast();  // For one that is left behind.
};

}  // namespace cardroom::server
