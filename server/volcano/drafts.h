// The reservations of one round, and the evictions that the scheduler has made for them.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/engine/engine.h"
#include "server/volcano/round_planner.h"

namespace cardroom::server {

enum class PlaceMode : uint8_t { kBind, kWait };

// The key of the pod's gang, or else its UID.
const std::string& JobOf(const Pod& pod);

// A draft holds its room and its victims, but the executor leaves it alone. It is confirmed when the round
// closes with all of its pods still placed, and is dropped otherwise. Not thread-safe.
class Drafts {
 public:
  explicit Drafts(Engine& engine) : engine_(engine) {}

  void NoteEviction(const std::string& uid, bool undone);
  // Whether the scheduler has evicted it, as far as anyone can tell: it says nothing of pods without a GPU.
  bool MayBeEvicted(const Pod& victim) const;
  // The pods there that the scheduler has evicted, and that no reservation has claimed.
  std::vector<PodPtr> UnclaimedEvictions(const State& state, const std::string& node) const;

  void Place(const PodPtr& pod, PlaceMode mode);
  // Null if it is not placed.
  const PlaceMode* ModeOf(const std::string& uid) const;
  // Returns whether that dropped its draft, of which it was the last pod.
  bool Unplace(const std::string& uid);

  // How many victims the drafts of the pod's job have.
  int VictimCount(const Pod& pod) const;

  // Ends the round. Returns the pods that were placed for binding, but will not be bound.
  std::vector<PodPtr> Close(bool in_doubt);

 private:
  struct Placed {
    PodPtr pod;
    PlaceMode mode;
  };

  // Whether the pod's job lacks its minimum, counting the members that wait for room or not.
  bool FallsShort(const State& state, const Pod& pod, bool count_waiting) const;
  bool Stands(const State& state, const Reservation& draft) const;
  void Confirm(WritableState& state, const ReservationPtr& draft);
  void ExpectEvictions(State& state, const Reservation& draft, bool confirmed) const;
  void LeaveToScheduler(WritableState& state);

  Engine& engine_;
  absl::flat_hash_map<std::string, Placed> placed_;  // By UID.
  Uids evicted_;
  // Victims that the scheduler evicted in earlier rounds and that are not seen terminating, and since when.
  absl::flat_hash_map<std::string, absl::Time> overdue_;
};

}  // namespace cardroom::server
