#include "core/model/decision.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "core/model/reservation.h"

namespace cardroom {

std::string_view Name(Outcome outcome) {
  static constexpr std::array<std::string_view, 5> kNames = {"PLACE", "WAIT", "PREEMPT", "UNSCHEDULABLE",
                                                             "INVALID"};
  return kNames[static_cast<size_t>(outcome)];
}

std::vector<std::string> Placement::CardIds() const {
  std::vector<std::string> ids;
  for (const CardUse& use : cards) {
    if (std::ranges::find(ids, use.card_id) == ids.end()) ids.push_back(use.card_id);
  }
  for (const ClaimGrant& grant : claims) {
    for (const AllocatedDevice& device : grant.devices) {
      if (std::ranges::count(ids, device.Id()) == 0) ids.push_back(device.Id());
    }
  }
  return ids;
}

const Placement* Plan::Find(std::string_view uid) const {
  const auto found = std::ranges::find_if(placements, [&](const Placement& p) { return p.pod->uid == uid; });
  return found == placements.end() ? nullptr : &*found;
}

Pod AsBound(const Placement& placement, absl::Time now) {
  Pod pod = *placement.pod;
  pod.node = placement.node;
  pod.pending = nullptr;
  pod.started = now;
  pod.gpu = {.cards = placement.cards,
             .recorded_by = placement.cards.empty() ? &kNoGpus : placement.dialect,
             .whole_gpus = placement.whole_gpus,
             .counted = placement.counted()};
  if (!placement.claims.empty()) pod.granted = Immutable(placement.claims);
  return pod;
}

void Reprice(const CostScale& scale, Plan& plan) {
  struct Priced {
    int32_t priority;
    int64_t share;
    Moment started;
    Unsaved unsaved;
  };
  CostSum sum{kOneViolation * plan.cost.budget_violations};
  int64_t highest = kNoVictims;
  for (Victim& victim : plan.victims) {
    const Pod& pod = *victim.pod;
    const Priced priced{victim.priority, victim.share, StartOf(pod), Unsaved::Of(pod)};
    victim.minutes_at_risk = scale.MinutesAtRisk(priced.unsaved);
    sum = sum + scale.CostSumOf(priced);
    highest = std::max<int64_t>(highest, victim.priority);
  }
  plan.cost = scale.CostOf(sum, highest);
}

std::string PlanId(const Plan& plan) {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a.
  const auto add = [&](const std::string& uid) {
    for (const char c : uid + "\n") hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  };
  for (const Placement& placement : plan.placements) add(placement.pod->uid);
  for (const Victim& victim : plan.victims) add(victim.pod->uid);
  return absl::StrCat(absl::Hex(hash, absl::kZeroPad16));
}

Decision Refusal(Reason reason, Outcome outcome) {
  return {Plan{.outcome = outcome, .reasons = {reason}, .proven_optimal = true}, {reason}};
}

Decision AsDecision(const Reservation& reservation) {
  const Plan& plan = *reservation.plan;
  Decision decision{reservation.ready()
                        ? Plan{.outcome = Outcome::kPlace, .reasons = plan.reasons, .proven_optimal = true}
                        : plan};
  if (!reservation.ready()) {
    decision.outcome = !plan.victims.empty() || plan.cost.victims > 0 ? Outcome::kPreempt : Outcome::kWait;
  } else if (plan.outcome != Outcome::kPlace) {
    decision.reasons = {{"ROOM_IS_FREE", "the room held for it is free"}};
  }
  decision.placements.clear();
  for (const Hold& hold : reservation.holds) decision.placements.push_back(hold.placement);
  return decision;
}

bool Reservation::ready() const {
  return std::ranges::find(holds, HoldState::kWaiting, &Hold::state) == holds.end();
}

bool Reservation::pinned() const {
  return bound > 0 || std::ranges::find(holds, HoldState::kBinding, &Hold::state) != holds.end();
}

const Hold* Reservation::Find(std::string_view uid) const {
  const auto found = std::ranges::find_if(holds, [&](const Hold& h) { return h.placement.pod->uid == uid; });
  return found == holds.end() ? nullptr : &*found;
}

}  // namespace cardroom
