// Evicts the victims that the ledger has claimed.
#pragma once

#include <functional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "server/engine/engine.h"
#include "server/live/kube_calls.h"
#include "server/live/nominator.h"
#include "server/live/work_queue.h"

namespace cardroom::server {

// Level-triggered: each pass looks at the claims. A victim is evicted once its reservation is stored, while
// the picture is current, and only if its claim still stands at the last moment. A failure that may pass is
// retried. A refusal drops the plan, and the next plans spare that victim for a while. Where a plan has
// several victims, each eviction is first rehearsed as a dry run, so that none goes in vain beside one that
// cannot.
//
// All of its members are guarded by the state's lock.
class Evictor {
 public:
  Evictor(Engine& engine, const KubeCalls& calls, WorkQueue& queue)
      : engine_(engine), calls_(calls), queue_(queue) {}

  // Queues the evictions that are due.
  void Pass(const Books& books, const Nominator& nominator);

 private:
  struct Progress {
    bool busy = false;
    ReservationId rehearsed = 0;  // The reservation for which a dry run has passed.
    bool done = false;            // The watch will show it.
    int failures = 0;
    absl::Time retry_at = absl::InfinitePast();
  };

  // The reservations that have a victim whose eviction must still be rehearsed.
  absl::flat_hash_set<ReservationId> Unrehearsed(const Books& books) const;
  void Rehearse(const Claim& claim);
  void Evict(const std::string& uid, ReservationId reservation);
  std::optional<Claim> Begin(const std::string& uid, ReservationId reservation);
  absl::Status Remove(const Claim& claim) const;
  // Returns whether the eviction was given up.
  bool Finish(const Claim& claim, const absl::Status& status);
  bool Fail(Books& books, const Claim& claim, const absl::Status& status);  // Likewise.

  Engine& engine_;
  const KubeCalls& calls_;
  WorkQueue& queue_;
  absl::flat_hash_map<std::string, Progress> progress_;  // By the victim's UID.
};

}  // namespace cardroom::server
