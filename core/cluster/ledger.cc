#include "core/cluster/ledger.h"

#include <utility>

#include "core/view/view.h"

namespace cardroom {

ReservationPtr Ledger::Find(ReservationId id) const {
  const auto found = reservations_.find(id);
  return found == reservations_.end() ? nullptr : found->second;
}

ReservationPtr Ledger::FindByPod(std::string_view uid) const {
  const auto found = by_pod_.find(Absl(uid));
  return found == by_pod_.end() ? nullptr : Find(found->second);
}

const Claim* Ledger::FindClaim(std::string_view victim_uid) const {
  const auto found = claims_.find(victim_uid);
  return found == claims_.end() ? nullptr : &found->second;
}

std::vector<ReservationPtr> Ledger::ReservationsOn(std::string_view node) const {
  std::vector<ReservationPtr> found;
  if (const auto ids = by_node_.find(Absl(node)); ids != by_node_.end()) {
    for (const auto& [id, holds] : ids->second) found.push_back(Find(id));
  }
  return found;
}

void Ledger::Index(const Reservation& reservation, const Hold& hold) {
  by_pod_[hold.placement.pod->uid] = reservation.id;
  ++by_node_[hold.placement.node][reservation.id];
  changes_.nodes.insert(hold.placement.node);
  changes_.pods.push_back(hold.placement.pod);
}

ReservationPtr Ledger::Add(Reservation reservation) {
  reservation.id = ++last_id_;
  for (const Hold& hold : reservation.holds) Index(reservation, hold);
  return reservations_[last_id_] = std::make_shared<const Reservation>(std::move(reservation));
}

// Holds keep their order and are never added, so one pass finds those that ended or changed. Only their
// nodes are rebuilt, which keeps the binding of a large gang linear.
void Ledger::Replace(const Reservation& old, ReservationPtr edited) {
  const bool repinned = old.pinned() != edited->pinned();
  auto next = edited->holds.begin();
  for (const Hold& hold : old.holds) {
    const Placement& placement = hold.placement;
    if (next != edited->holds.end() && next->placement.pod == placement.pod) {
      if (repinned || next->state != hold.state) changes_.nodes.insert(placement.node);
      ++next;
      continue;
    }
    by_pod_.erase(placement.pod->uid);
    std::map<ReservationId, int>& on_node = by_node_[placement.node];
    if (--on_node[old.id] == 0) on_node.erase(old.id);
    if (on_node.empty()) by_node_.erase(placement.node);
    changes_.nodes.insert(placement.node);
    changes_.pods.push_back(placement.pod);
  }
  if (edited->holds.empty()) {
    reservations_.erase(old.id);
    if (!claims_.empty()) LiftClaims(old.id);
  } else {
    reservations_[old.id] = std::move(edited);
  }
}

void Ledger::Edit(ReservationId id, absl::FunctionRef<void(Reservation&)> edit) {
  const ReservationPtr old = Find(id);
  if (old == nullptr) return;
  auto edited = std::make_shared<Reservation>(*old);
  edit(*edited);
  Replace(*old, std::move(edited));
}

void Ledger::HandOver(std::string_view uid, const PodPtr& heir) {
  auto edited = std::make_shared<Reservation>(*FindByPod(uid));
  Placement& placement = edited->holds[edited->Find(uid) - edited->holds.data()].placement;
  by_pod_.erase(placement.pod->uid);
  by_pod_[heir->uid] = edited->id;
  changes_.nodes.insert(placement.node);
  changes_.pods.push_back(std::exchange(placement.pod, heir));
  changes_.pods.push_back(heir);
  reservations_[edited->id] = edited;
}

void Ledger::AddClaim(Claim claim) {
  const PodPtr pod = claim.victim.pod;
  changes_.pods.push_back(pod);
  claims_[pod->uid] = std::move(claim);
}

void Ledger::RemoveClaim(std::string_view victim_uid) {
  const auto found = claims_.find(victim_uid);
  if (found == claims_.end()) return;
  changes_.pods.push_back(found->second.victim.pod);
  claims_.erase(found);
}

void Ledger::MarkEvicted(std::string_view victim_uid) {
  const auto found = claims_.find(victim_uid);
  if (found == claims_.end()) return;
  Claim& claim = found->second;
  claim.evicted = true;
  if (std::exchange(claim.irrevocable, true) || claim.victim.group.empty()) return;
  for (auto& [uid, other] : claims_) {
    if (other.reservation == claim.reservation && other.victim.group == claim.victim.group) {
      other.irrevocable = true;
    }
  }
}

void Ledger::ReopenGroup(const Claim& failed) {
  const ReservationPtr reservation = Find(failed.reservation);
  if (reservation == nullptr || failed.victim.group.empty()) return;
  std::vector<Claim*> rest;
  for (const Victim& victim : reservation->plan->victims) {
    if (victim.group != failed.victim.group || victim.pod->uid == failed.victim.pod->uid) continue;
    const auto found = claims_.find(victim.pod->uid);
    if (found == claims_.end() || found->second.evicted) return;
    rest.push_back(&found->second);
  }
  for (Claim* claim : rest) claim->irrevocable = false;
}

void Ledger::MoveClaims(ReservationId from, const Reservation& to) {
  absl::flat_hash_set<std::string> groups;
  const auto move = [&](Claim& claim) {
    claim.reservation = to.id;
    claim.preemptor = to.holds.front().placement.pod;
  };
  for (const Hold& hold : to.holds) {
    for (const auto* awaited : {&hold.placement.awaited, &hold.placement.awaited_elsewhere}) {
      for (const PodPtr& pod : *awaited) {
        const auto found = claims_.find(pod->uid);
        if (found == claims_.end() || found->second.reservation != from) continue;
        move(found->second);
        if (!found->second.victim.group.empty()) groups.insert(found->second.victim.group);
      }
    }
  }
  for (auto& [uid, claim] : claims_) {
    if (claim.reservation == from && groups.contains(claim.victim.group)) move(claim);
  }
}

void Ledger::LiftClaims(ReservationId id) {
  std::erase_if(claims_, [&](const auto& entry) {
    const Claim& claim = entry.second;
    if (claim.reservation != id || claim.irrevocable) return false;
    changes_.pods.push_back(claim.victim.pod);
    changes_.spared.push_back(claim.victim.pod);
    return true;
  });
}

Ledger::Changes Ledger::TakeChanges() { return std::exchange(changes_, {}); }

}  // namespace cardroom
