#include "core/fit/instance_choice.h"

#include <algorithm>
#include <cmath>

#include "core/fit/card_choice.h"

namespace cardroom {

InstanceList FreeInstances(const NodeState& node, int card, const GpuRequest& request,
                           const ContainerRequest& container, const CardRoom& room) {
  InstanceList free;
  const Geometry::Offer* offer = OfferOn(node, card, container);
  if (offer == nullptr || offer->memory > room.load.memory) return free;
  const std::vector<Instance>& instances = node.GeometryOf(card).instances();
  for (const int i : offer->instances) {
    if (instances[i].FitsIn(room.counters) &&
        RoomFor(node, card, NeedOf(node, card, request, i)).FitsIn(room.load))
      free.push_back(i);
  }
  return free;
}

bool InstanceChoice::Beats(const InstanceChoice& other) const {
  constexpr float kRounding = 1e-5F;
  if (instance < 0 || other.instance < 0) return instance > other.instance;
  if (memory != other.memory) return memory < other.memory;
  return std::abs(loss - other.loss) > kRounding ? loss < other.loss : left + kRounding < other.left;
}

InstanceChoice ChooseInstance(const NodeState& node, int card, const GpuRequest& request,
                              const ContainerRequest& container, const CardRoom& room) {
  InstanceChoice best;
  const InstanceList instances = FreeInstances(node, card, request, container, room);
  if (instances.empty()) return best;
  const Geometry& geometry = node.GeometryOf(card);
  const Geometry::SliceMask free = geometry.FreeSlices(room.counters);
  for (const int i : instances) {
    const float left = geometry.Worth(free & ~geometry.SlicesOf(i));
    const InstanceChoice choice{i, geometry.instances()[i].memory, geometry.Worth(free) - left, left};
    if (choice.Beats(best)) best = choice;
  }
  return best;
}

CardMask CardsWithInstance(const NodeState& node, CardMask cards, const Room& room, const GpuRequest& request,
                           const ContainerRequest& container, int tiers) {
  CardMask passing = 0;
  ForEachBit(cards, [&](int card) {
    const Geometry::Offer* offer = OfferOn(node, card, container);
    if (offer == nullptr) return;
    const Load load = tiers > 0 ? room.cards[card] + node.FreedBy(tiers)[card] : room.cards[card];
    const int64_t* now = &room.counters[node.first_counter[card]];
    const int64_t* freed = tiers > 0 ? node.CountersFreedBy(tiers) + node.first_counter[card] : nullptr;
    const auto is_free = [&](const CounterUse& use) {
      return use.amount <= now[use.counter] + (tiers > 0 ? freed[use.counter] : 0);
    };
    const auto fits = [&](int i) {
      return std::ranges::all_of(node.GeometryOf(card).instances()[i].counters, is_free) &&
             RoomFor(node, card, NeedOf(node, card, request, i)).FitsIn(load);
    };
    if (std::ranges::any_of(offer->instances, fits)) passing |= CardBit(card);
  });
  return passing;
}

}  // namespace cardroom
