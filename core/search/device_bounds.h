// Lower bounds on what it costs to free the devices for a pod's claims.
//
// Each user of a shared holding counts as freeing all of it, which can only lower a bound.
#pragma once

#include <optional>

#include "core/fit/device_picker.h"
#include "core/search/bounds.h"

namespace cardroom {

// As CardBound, for `needs` of the counters of one unit, of which `free` is left. It is in parts, and at most
// `units` units' bounds are to be added up.
template <typename Open>
std::optional<Sums> UnitBound(const NodeState& node, absl::Span<const CounterUse> needs, const int64_t* free,
                              int units, const auto& prices, Open open) {
  const auto parts_of = [&](const CardResident& user) {
    return PartsOf(prices.SumsOf(user), std::min<int>(user.span, units));
  };
  Sums of_needed;  // What the pods cost that cannot be done without.
  absl::InlinedVector<int16_t, 8> needed;
  Sums bound;
  for (const CounterUse& need : needs) {
    const int64_t deficit = need.amount - free[need.counter];
    if (deficit <= 0) continue;
    const absl::Span<const CardResident> users = node.UsersOf(need.counter);
    int64_t slack = -deficit;
    for (const CardResident& user : users) slack += open(user) ? std::min(user.load.memory, deficit) : 0;
    if (slack < 0) return std::nullopt;
    bool any_choice = false;
    for (const CardResident& user : users) {
      if (!open(user)) continue;
      if (std::min(user.load.memory, deficit) <= slack) {
        any_choice = true;
      } else if (std::ranges::count(needed, user.resident) == 0) {
        needed.push_back(user.resident);
        of_needed += parts_of(user);
      }
    }
    if (!any_choice) continue;
    Supplies supplies;
    for (const CardResident& user : users) {
      if (open(user)) supplies.push_back({std::min(user.load.memory, deficit), parts_of(user)});
    }
    bound = Max(bound, *CoverBound(supplies, deficit));
  }
  return Max(bound, of_needed);
}

// The same for one option, in a room with these `counters`.
template <typename Open>
std::optional<Sums> OptionBound(const DeviceRoom& room, const DeviceOption& option, int units,
                                const auto& prices, Open open) {
  const DeviceUsage& dra = room.node.dra;
  const std::optional<Sums> own = UnitBound(room.node, option.uses, room.free, units, prices, open);
  if (!own || option.holding < 0 || dra.InUse(option.holding, room.counters)) return own;
  const auto sets = UnitBound(room.node, dra.holdings[option.holding].uses, room.free, units, prices, open);
  return sets ? std::optional(Max(*own, *sets)) : std::nullopt;
}

// The claims' parts of QuickCeiling, as a number of tiers up to `most`, and of QuickBound.
std::optional<int> TiersForDevices(const NodeState& node, const ClaimOptions& options, const Room& room,
                                   int most);
std::optional<Sums> DeviceBound(const CostScale& scale, const NodeState& node, const ClaimOptions& options,
                                int members, const Room& room, int64_t ceiling);
// Weaker and quicker: what the cheapest user of a device costs.
// Nothing if the claims may fit without a victim.
std::optional<Sums> RoughDeviceBound(const CostScale& scale, const NodeState& node,
                                     const ClaimOptions& options, const Room& room, int64_t ceiling);

}  // namespace cardroom
