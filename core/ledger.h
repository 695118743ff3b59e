// The reservations, and the victims that they have claimed.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/reservation.h"

namespace cardroom {

// Keeps the books and decides nothing. Copyable. Only Cluster changes one.
class Ledger {
 public:
  // Null if there is none.
  ReservationPtr Find(ReservationId id) const;
  ReservationPtr FindByPod(std::string_view uid) const;
  const Claim* FindClaim(std::string_view victim_uid) const;

  const std::map<ReservationId, ReservationPtr>& reservations() const { return reservations_; }
  const std::map<std::string, Claim, std::less<>>& claims() const { return claims_; }  // By victim UID.
  std::vector<ReservationPtr> ReservationsOn(std::string_view node) const;             // Oldest first.

  // The evictions that are still to be made: claims not marked as evicted, except those of drafts.
  std::vector<Claim> DueEvictions() const;

  // Gives it an id.
  ReservationPtr Add(Reservation reservation);
  // Publishes an edited copy. One that is left with no hold ends, and its claims are settled.
  void Edit(ReservationId id, absl::FunctionRef<void(Reservation&)> edit);
  void AddClaim(Claim claim);
  void RemoveClaim(std::string_view victim_uid);
  // Lifts a reservation's claims, but for those evicted already and the rest of their groups.
  void SettleClaims(ReservationId id);

  // What has changed since the last call.
  struct Changes {
    absl::flat_hash_set<std::string> nodes;
    std::vector<Claim> lifted_claims;  // Withdrawn without an eviction.
  };
  Changes TakeChanges();

 private:
  void Index(const Reservation& reservation, bool present);

  std::map<ReservationId, ReservationPtr> reservations_;
  std::map<std::string, Claim, std::less<>> claims_;
  absl::flat_hash_map<std::string, ReservationId> by_pod_;
  absl::flat_hash_map<std::string, absl::flat_hash_set<ReservationId>> by_node_;
  ReservationId last_id_ = 0;
  Changes changes_;
};

}  // namespace cardroom
