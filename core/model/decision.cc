#include "core/model/decision.h"

#include <algorithm>
#include <array>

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
  return ids;
}

const Placement* Decision::Find(std::string_view uid) const {
  const auto found = std::ranges::find_if(placements, [&](const Placement& p) { return p.pod->uid == uid; });
  return found == placements.end() ? nullptr : &*found;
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
