// What the server has decided and done lately.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/decision.h"
#include "server/journal/grounds.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

struct Event {
  // In the order of the API's EventKind, which describes them.
  enum class Kind : uint8_t {
    kReserved,
    kRefused,
    kProposed,
    kApproved,
    kRejected,
    kEvicted,
    kReady,
    kBound,
    kDropped,
    kFailed,
    kRestored,
  };

  Kind kind = Kind::kReserved;
  // May be null. For kEvicted it is not, but has only its UID if it was gone before this server started.
  PodPtr pod;
  std::string gang;
  std::string message;
  DecisionPtr decision;
  std::optional<Victim> victim;
  std::string node;
  ReservationId reservation = 0;
  std::string plan_id;
  int32_t priority = 0;       // For kEvicted: the preemptor's, as ranked.
  bool by_scheduler = false;  // For kEvicted: the scheduler made the request.
  Grounds grounds;            // For kEvicted.
  absl::Time time;
  int64_t sequence = 0;

  // Whether it is the eviction of a borrower, from Victim::reclaimed_from for Grounds::team.
  bool is_reclaim() const {
    return kind == Kind::kEvicted && victim && !victim->reclaimed_from.empty() && !grounds.team.empty();
  }
};

using EventPtr = std::shared_ptr<const Event>;

// One word, such as "reserved".
const char* Name(Event::Kind kind);

// Writes the event to the log, and an eviction to the audit trail too.
void Log(const Event& event) CARDROOM_UNLOCKED;

// Pods that were evicted to give a team its guarantee.
struct Reclaims {
  int64_t victims = 0;
  int64_t share = 0;     // Thousandths of a card.
  double gpu_hours = 0;  // At risk.

  Reclaims& operator+=(const Reclaims& other);
};

struct TeamReclaims {
  Reclaims for_it;
  Reclaims from_it;
};

// Thread-safe. Keeps the last kCapacity events; a reader that falls behind misses some.
class Journal {
 public:
  static constexpr size_t kCapacity = 1000;
  static constexpr size_t kMostTeams = 100'000;  // The reclaims of later ones are kept under the empty name.

  // Numbers it, from 1.
  EventPtr Add(Event event);

  // The events after `sequence`. If there are none it waits for one, up to `timeout`.
  std::vector<EventPtr> After(int64_t sequence, absl::Duration timeout) const;

  // Since the start, by team.
  std::map<std::string, TeamReclaims> reclaims() const;

 private:
  TeamReclaims& ReclaimsOf(const std::string& team) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  mutable std::condition_variable_any added_;
  std::deque<EventPtr> events_ ABSL_GUARDED_BY(mutex_);
  int64_t last_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, TeamReclaims> reclaims_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace cardroom::server
