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
class WakeTaint {
 public:
  WakeTaint(GuardedState& guarded, const KubeCalls& calls, WorkQueue& queue)
      : guarded_(guarded), calls_(calls), queue_(queue) {}

  // Requests that come within a few seconds are served together.
  void Request() CARDROOM_LOCKED { requested_ = true; }

  // Queues the writes that are due.
  void Pass(const State& state) CARDROOM_LOCKED;

 private:
  void Send(std::string node, bool add_first) CARDROOM_LOCKED;

  GuardedState& guarded_;
  const KubeCalls& calls_;
  WorkQueue& queue_;
  bool requested_ ABSL_GUARDED_BY(state_lock) = false;
  bool busy_ ABSL_GUARDED_BY(state_lock) = false;
  absl::Time sent_at_ ABSL_GUARDED_BY(state_lock) = absl::InfinitePast();
  absl::Time searched_at_ ABSL_GUARDED_BY(state_lock) = absl::InfinitePast();  // For one that is left behind.
};

}  // namespace cardroom::server
