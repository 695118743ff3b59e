// Keeps the marks on pending pods in step with the ledger: the stored hold, the nomination, and the wake-up.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "server/live/executor/kube_calls.h"
#include "server/live/executor/wake_taint.h"
#include "server/live/executor/work_queue.h"
#include "server/state/guarded_state.h"

namespace cardroom::server {

// Level-triggered: each pass compares what the ledger calls for with what has been written, so a failed write
// is simply due again. A pod whose room is free, and that its scheduler has been given, needs no write at
// all. Any other pod of a reservation is nominated to its node, and is woken, again and again, from when the
// whole reservation is ready until the scheduler asks. That is also how a member that wants no GPU, which no
// extender sees, finds its node: a scheduler tries the nominated node first.
//
// From Kubernetes 1.32 a pod is woken only by an event that the plugin which refused it waits for, and a pod
// that was short of CPU on every node was not refused by an extender. So a wake-up that the scheduler does
// not answer is repeated with stronger means:
//
//   1. The pod's annotation changes. That wakes a pod that an extender refused.
//   2. A pod that holds no room is also nominated, to a node that does not exist, and the nomination is
//      withdrawn. From 1.33 that counts as the deletion of a pod with the same resources and host ports.
//   3. A WakeTaint is added to these, for 1.32 and for the other plugins, such as that of anti-affinity.
class Nominator {
 public:
  Nominator(GuardedState& guarded, const KubeCalls& calls, WorkQueue& queue)
      : guarded_(guarded), calls_(calls), queue_(queue), taint_(guarded, calls, queue) {}

  // Notes the marks of an earlier process, so that those which no reservation calls for are removed.
  void Adopt(WritableState& state) CARDROOM_LOCKED;

  // Queues the writes that are due.
  void Pass(WritableState& state) CARDROOM_LOCKED;

  // Whether every pod of the reservation carries its record.
  bool Stored(const Reservation& reservation) const CARDROOM_LOCKED;

 private:
  struct Marks {
    PodPtr pod;
    bool has_record = false;
    ReservationId recorded = 0;  // The reservation whose record it is known to carry.
    std::string record;          // As last written.
    std::string nominated;       // The node that we may have nominated.
    absl::Time nominated_at = absl::InfinitePast();
    bool wake_wanted = false;  // At the next write.
    // When the last wake-up was sent, for as long as a pod that holds no room has not been asked about since.
    std::optional<absl::Time> unanswered;
    ReservationId woken_for = 0;
    int wakes = 0;  // How many have been written in a row for `woken_for`.
    absl::Time next_wake;
    bool busy = false;
    int failures = 0;
    absl::Time retry_at = absl::InfinitePast();
    int64_t pass = 0;  // The latest in which a reservation called for marks.
  };

  void NoteUnknownRecord(const PodPtr& pod) CARDROOM_LOCKED;
  void FindStrays(WritableState& state) CARDROOM_LOCKED;
  void Announce(State& state, const Reservation& reservation) CARDROOM_LOCKED;
  void Withdraw(const State& state, Marks& marks) CARDROOM_LOCKED;
  static bool AwaitsAnswer(const State& state, const Marks& marks);
  void WakeAgain(const State& state, Marks& marks) CARDROOM_LOCKED;
  void Send(Marks& marks, PodMarks change, ReservationId reservation, std::string event) CARDROOM_LOCKED;
  void Sent(const std::string& uid, const PodMarks& change, ReservationId reservation,
            const absl::Status& status);

  GuardedState& guarded_;
  const KubeCalls& calls_;
  WorkQueue& queue_;
  WakeTaint taint_;
  std::map<std::string, Marks> marks_ ABSL_GUARDED_BY(state_lock);  // By UID.
  int64_t pass_ ABSL_GUARDED_BY(state_lock) = 0;
  absl::Time woken_again_at_ ABSL_GUARDED_BY(state_lock) = absl::InfinitePast();
  // The UIDs of the pods that showed another record than was written, and when that was looked for.
  absl::flat_hash_set<std::string> strays_ ABSL_GUARDED_BY(state_lock);
  absl::Time strays_at_ ABSL_GUARDED_BY(state_lock) = absl::InfinitePast();
};

}  // namespace cardroom::server
