// Evicts the victims that the ledger has claimed.
#pragma once

#include <chrono>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/engine/engine.h"
#include "server/live/executor/announcer.h"
#include "server/live/executor/claim_calls.h"
#include "server/live/executor/kube_calls.h"
#include "server/live/executor/nominator.h"
#include "server/live/executor/work_queue.h"

namespace cardroom::server {

// Makes the requests that evict the victim.
absl::Status RemoveVictim(const KubeCalls& calls, const Settings& settings, const Pod& victim,
                          const Event& eviction);

class Sweeper;

// Level-triggered: each pass looks at the claims. A victim is evicted once its reservation is stored, while
// the picture is current, and only if its claim still stands at the last moment. A failure that may pass is
// retried. A refusal drops the plan, and the next plans spare that victim for a while. Where a plan has
// several victims, each eviction is first rehearsed as a dry run, so that none goes in vain beside one that
// cannot, and the members of a group get the record by which a successor would finish it. The sweeper
// removes the marks of a victim that is spared.
class Evictor {
 public:
  Evictor(Engine& engine, const KubeCalls& calls, const ClaimCalls& claim_calls, WorkQueue& queue,
          const Sweeper& sweeper, Announcer& announcer)
      : engine_(engine),
        calls_(calls),
        claim_calls_(claim_calls),
        queue_(queue),
        sweeper_(sweeper),
        announcer_(announcer) {}

  // Queues the evictions that are due.
  void Pass(WritableState& state, const Nominator& nominator) CARDROOM_LOCKED;

 private:
  struct Progress {
    bool busy = false;
    ReservationId rehearsed = 0;  // The reservation for which a dry run has passed.
    bool done = false;            // The watch will show it.
    int failures = 0;
    absl::Time retry_at = absl::InfinitePast();
    Grounds grounds;                   // At the last attempt that its plan lived to see.
    std::optional<Event> unconfirmed;  // To report if a request that failed turns out to have taken effect.
    // The UIDs of the plan's victims that its scheduler says it has evicted, as they were at the first look.
    std::optional<std::vector<std::string>> witnesses;
  };

  // The reservations that have a victim whose eviction must still be rehearsed.
  absl::flat_hash_set<ReservationId> Unrehearsed(const State& state) const CARDROOM_LOCKED;
  void Prune(State& state) CARDROOM_LOCKED;
  void FollowScheduler(State& state) CARDROOM_LOCKED;
  void NoteEvicted(State& state, Event eviction) CARDROOM_LOCKED;
  bool Vouched(const State& state, const Claim& claim) CARDROOM_LOCKED;
  void Rehearse(const Claim& claim, const std::string& record);
  absl::Status RehearseExtendedClaim(const Reservation& plan);
  absl::Status SeePreemptor(const Reservation& plan);
  bool CheckPreemptor(const std::string& uid, ReservationId reservation);
  void Evict(const std::string& uid, ReservationId reservation);
  std::optional<std::pair<Claim, Event>> Begin(const std::string& uid, ReservationId reservation);
  void Finish(const Claim& claim, Event eviction, const absl::Status& status);
  void Fail(WritableState& state, const Claim& claim, const absl::Status& status) CARDROOM_LOCKED;

  Engine& engine_;
  const KubeCalls& calls_;
  const ClaimCalls& claim_calls_;
  WorkQueue& queue_;
  const Sweeper& sweeper_;
  Announcer& announcer_;
  absl::flat_hash_map<std::string, Progress> progress_ ABSL_GUARDED_BY(state_lock);  // By the victim's UID.
  // When the API server was last asked for each plan's preemptor, and had it.
  absl::flat_hash_map<ReservationId, std::chrono::steady_clock::time_point> sights_
      ABSL_GUARDED_BY(state_lock);
};

}  // namespace cardroom::server
