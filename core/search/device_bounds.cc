#include "core/search/device_bounds.h"

#include <algorithm>

namespace cardroom {
namespace {

// What it costs at least that `requests` like requests all get this alternative.
std::optional<Sums> AlternativeBound(const CostScale& scale, const DeviceRoom& room,
                                     const AlternativeOptions& own, int requests, int64_t ceiling) {
  const int64_t wanted = int64_t{own.count} * requests;
  int64_t most_on_one = 1;
  if (wanted > 1) {
    int64_t copies = 0;
    for (const UnitOptions& unit : own.units) {
      const int64_t on_unit = room.CopiesOn(own, unit, requests);
      copies += on_unit;
      most_on_one = std::max(most_on_one, on_unit);
    }
    if (copies < wanted) return std::nullopt;
  }
  const auto units = static_cast<int>(DivideUp(wanted, most_on_one));
  const auto open = [&](const CardResident& user) { return !user.leaving && user.priority <= ceiling; };
  absl::InlinedVector<Sums, 8> bounds;
  for (const UnitOptions& unit : own.units) {
    std::optional<Sums> least;
    for (int32_t i = unit.first; i < unit.end; ++i) {
      if (!room.Fits(own.options[i])) continue;
      const Sums bound = *OptionBound(room, own.options[i], units, scale, open);
      least = least ? Min(*least, bound) : bound;
    }
    if (least) bounds.push_back(*least);
  }
  if (std::ssize(bounds) < units) return std::nullopt;
  return RoundUp(SumOfSmallest(absl::MakeSpan(bounds), units));
}

}  // namespace

std::optional<int> TiersForDevices(const NodeState& node, const ClaimOptions& options, const Room& room,
                                   int most) {
  for (int tiers = 0; tiers <= most; ++tiers) {
    if (DeviceRoom(node, room.counters, tiers).MayServe(options, 1)) return tiers;
  }
  return std::nullopt;
}

std::optional<Sums> DeviceBound(const CostScale& scale, const NodeState& node, const ClaimOptions& options,
                                int members, const Room& room, int64_t ceiling) {
  const DeviceRoom cleared(node, room.counters, node.TiersUpTo(ceiling));
  if (members > 1 && !cleared.MayServe(options, members)) return std::nullopt;
  Sums bound;
  for (const RequestOptions& request : options.requests) {
    const int requests = request.shared || request.alternatives.size() > 1 ? 1 : members;
    std::optional<Sums> least;
    for (const AlternativeOptions& own : request.alternatives) {
      if (const std::optional<Sums> found = AlternativeBound(scale, cleared, own, requests, ceiling))
        least = least ? Min(*least, *found) : *found;
    }
    if (!least) return std::nullopt;
    bound = Max(bound, *least);
  }
  return bound;
}

std::optional<Sums> RoughDeviceBound(const CostScale& scale, const NodeState& node,
                                     const ClaimOptions& options, const Room& room, int64_t ceiling) {
  if (DeviceRoom(node, room.counters).MayServe(options, 1)) return std::nullopt;
  std::optional<Sums> least;
  for (const CardResident& user : node.device_users) {
    if (user.priority > ceiling) break;
    least = least ? Min(*least, scale.SumsOf(user)) : scale.SumsOf(user);
  }
  return least;
}

}  // namespace cardroom
