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
  if (cards == 0) return 0;
  absl::InlinedVector<int64_t, 64> counters(room.counters.begin(), room.counters.end());
  for (size_t i = 0; tiers > 0 && i < node.residents.size(); ++i) {
    if (node.residents[i].priority > node.priorities[tiers - 1]) break;
    if (node.residents[i].leaving) continue;
    for (const CounterUse& use : node.counters_of[i]) counters[use.counter] += use.amount;
  }
  CardMask passing = 0;
  ForEachBit(cards, [&](int card) {
    const CardRoom free{tiers > 0 ? room.cards[card] + node.FreedBy(tiers)[card] : room.cards[card],
                        &counters[node.first_counter[card]]};
    if (!FreeInstances(node, card, request, container, free).empty()) passing |= CardBit(card);
  });
  return passing;
}

}  // namespace cardroom
