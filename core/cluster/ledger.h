// The reservations, and the victims that they have claimed.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/model/reservation.h"

namespace cardroom {

// Keeps the records and decides nothing. Copyable. Only Cluster changes one.
class Ledger {
 public:
  // Null if there is none.
  ReservationPtr Find(ReservationId id) const;
  ReservationPtr FindByPod(std::string_view uid) const;
  const Claim* FindClaim(std::string_view victim_uid) const;

  const std::map<ReservationId, ReservationPtr>& reservations() const { return reservations_; }
  const std::map<std::string, Claim, std::less<>>& claims() const { return claims_; }  // By victim UID.
  std::vector<ReservationPtr> ReservationsOn(std::string_view node) const;             // Oldest first.

  // Gives it an id.
  ReservationPtr Add(Reservation reservation);
  // Publishes an edited copy. One that is left with no hold ends, and its claims are lifted.
  void Edit(ReservationId id, absl::FunctionRef<void(Reservation&)> edit);
  void HandOver(std::string_view uid, const PodPtr& heir);  // The hold of a pod that has one.
  void AddClaim(Claim claim);
  void RemoveClaim(std::string_view victim_uid);
  // Marks a claim as evicted, and those on the rest of its group as irrevocable.
  void MarkEvicted(std::string_view victim_uid);
  // Undoes that for the group of a claim whose eviction failed, if it was the first of them to be tried.
  void ReopenGroup(const Claim& failed);
  // Hands over those of `from`'s claims that `to` awaits, and those on the rest of their groups.
  void MoveClaims(ReservationId from, const Reservation& to);
  // Lifts a reservation's claims, but for those evicted already and the rest of their groups.
  void LiftClaims(ReservationId id);

  // What has changed since the last call.
  struct Changes {
    absl::flat_hash_set<std::string> nodes;
    std::vector<PodPtr> pods;    // Whose hold or claim began or ended.
    std::vector<PodPtr> spared;  // Whose claim ended without an eviction.
  };
  const Changes& changes() const { return changes_; }
  Changes TakeChanges();

 private:
  void Index(const Reservation& reservation, const Hold& hold);
  void Replace(const Reservation& old, ReservationPtr edited);

  std::map<ReservationId, ReservationPtr> reservations_;
  std::map<std::string, Claim, std::less<>> claims_;
  absl::flat_hash_map<std::string, ReservationId> by_pod_;
  absl::flat_hash_map<std::string, std::map<ReservationId, int>> by_node_;  // With its number of holds.
  ReservationId last_id_ = 0;
  Changes changes_;
};

}  // namespace cardroom
