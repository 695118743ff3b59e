// Room that is held for a pod or a gang.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "core/model/decision.h"

namespace cardroom {

enum class HoldState : uint8_t {
  kWaiting,  // Pods are still in the way.
  kReady,    // The room is free.
  kBinding,  // Binding has begun: it neither expires nor can be taken over.
};

// One pod's part of a reservation. It ends when the pod is seen bound.
struct Hold {
  Placement placement;
  HoldState state = HoldState::kWaiting;
};

// Immutable once published: a change makes a new one with the same id.
struct Reservation {
  ReservationId id = 0;     // Rises with each one; means nothing to another process.
  std::string gang;         // "namespace/name", or empty for a single pod.
  bool undeclared = false;  // See Request::undeclared.
  int32_t priority = 0;
  std::shared_ptr<const Plan> plan;  // As it was committed, with all of its victims, gone or not.
  std::vector<Hold> holds;           // Of its pods that are not bound yet.
  // Its room and victims are set aside, but nobody is evicted for it until Cluster::Confirm.
  bool draft = false;
  int32_t bound = 0;  // How many of its pods have been seen bound, which ended their holds.
  absl::Time created;
  absl::Time expires;

  // No hold is waiting. A member of a gang should bind only then.
  bool ready() const;
  bool pinned() const;  // Binding has begun for one of its pods, so it cannot be taken over.
  const Hold* Find(std::string_view uid) const;
};

using ReservationPtr = std::shared_ptr<const Reservation>;

// A reservation as the decision that it stands for now: kPlace once it is ready, kPreempt before that if
// it has or had victims, else kWait.
Decision AsDecision(const Reservation& reservation);

// A victim that a plan has named, and that is not seen terminating yet. It counts as terminating.
struct Claim {
  Victim victim;
  // The reservation that it is evicted for. That may have ended: once one member of a victim gang has
  // been evicted, the claims on the others stay, so that the gang goes whole.
  ReservationId reservation = 0;
  PodPtr preemptor;
  absl::Time deadline;       // When it would be gone if evicted when claimed.
  bool evicted = false;      // See Cluster::MarkEvicted.
  bool irrevocable = false;  // It, or another of its group, has been evicted.
};

struct ReservationEvent {
  enum class Kind : uint8_t {
    kReady,    // It was waiting, and no longer is.
    kBound,    // Its last pod was seen bound.
    kDropped,  // Released, expired, taken over or no longer usable. Holds that are binding stay.
  };
  Kind kind = Kind::kReady;
  ReservationPtr reservation;  // As it was just before it ended.
  std::string reason;          // For kDropped.
};

}  // namespace cardroom
