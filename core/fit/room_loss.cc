#include "core/fit/room_loss.h"

#include <algorithm>
#include <cmath>

#include "core/fit/card_choice.h"

namespace cardroom {
namespace {

// In cards. See Reluctance.
constexpr float kForEmptiness = 0.005F;
constexpr float kForIdleNode = 0.005F;
// A loss this far above the pod's size has the merit 1/4, and one this far below it 3/4.
constexpr float kMeritScale = 0.1F;

std::array<float, kResourceCount> ResourcesOf(const Scalars& scalars) {
  return {static_cast<float>(scalars[kCpu]), static_cast<float>(scalars[kMemory]) / kMiB};
}

float SizeOn(const Load& capacity, const GpuRequest& request) {
  auto size = static_cast<float>(request.whole_gpus);
  for (const ContainerRequest& c : request.containers) {
    const int level = Gauge(capacity).Need(MemoryOn(capacity.memory, 1, c.memory, c.memory_percent), c.cores);
    if (c.kind != ContainerKind::kInit) size += static_cast<float>(level * c.cards) / kIdleLevel;
  }
  return size;
}

// What the free slices of a card with a geometry are worth without those of `taken`.
float SlicesWorth(const NodeState& node, int card, absl::Span<const Grant> taken) {
  const Geometry& geometry = node.GeometryOf(card);
  Geometry::SliceMask free = geometry.FreeSlices(&node.now.counters[node.first_counter[card]]);
  for (const Grant& grant : taken)
    free &= grant.cards == CardBit(card) ? ~geometry.SlicesOf(grant.instance) : free;
  return geometry.Worth(free);
}

// Where little else differs, a node with no line wins, the fullest first; then the one with the shortest
// line. Idle nodes stay idle.
float Reluctance(const NodeState& node) {
  if (node.line > 0) return kForEmptiness + kForIdleNode * (1 - 1 / static_cast<float>(node.line));
  return kForEmptiness * (1 - node.fullness) + (node.fullness == 0 ? kForIdleNode : 0);
}

}  // namespace

RoomLoss::RoomLoss(const View& view, const MemberClass& member_class)
    : room_values_(*view.room_values), class_(member_class), resources_(ResourcesOf(member_class.scalars)) {
  for (const GpuRequest* request : member_class.gpu) {
    if (request != nullptr) size_ = std::max(size_, SizeOn(room_values_.largest, *request));
  }
  together_.reserve(view.card_kinds->size());
  const ValueTable* last = nullptr;
  for (size_t kind = 0; kind < view.card_kinds->size(); ++kind) {
    const ValueTable* table = room_values_.Of(static_cast<uint16_t>(kind)).table.get();
    together_.push_back(table == std::exchange(last, table) ? together_.back() : table->Together(view.idle));
  }
}

float RoomLoss::Worth(const NodeState& node, const Free& free) const {
  constexpr float kNothing = 1e-4F;
  if (free.cards < kNothing) return 0;
  const RoomValues::Rate& rate = room_values_.Of(node.lead_kind);
  const float fed =
      std::clamp(free.resources[kNodeCpu] * rate.table->wide_cards_per_cpu, 0.0F, float{kMaxCardsPerNode});
  const float together = together_[node.lead_kind][std::min(free.idle, static_cast<int>(fed))];
  return rate.weight * (free.cards * rate.table->Usable(free.cards, free.resources) + together);
}

void RoomLoss::TakeCards(const NodeState& node, const Assignment& cards, Free& free) const {
  const GpuRequest* request = class_.On(node);
  if (request == nullptr) return;
  if (node.dialect == &kPlainGpus) {
    free.idle -= static_cast<int>(std::min<int64_t>(request->whole_gpus, free.idle));
    free.cards = static_cast<float>(free.idle);
    return;
  }
  CardMask taken = 0;
  for (const Grant& grant : cards) taken |= grant.cards;
  ForEachBit(taken & node.with_instances, [&](int card) {
    free.cards -= SlicesWorth(node, card, {}) - SlicesWorth(node, card, cards);
    free.idle -= int{node.levels[card] == kIdleLevel};
  });
  ForEachBit(taken & ~node.with_instances, [&](int card) {
    Load apps;
    Load init;
    for (size_t i = 0; i < cards.size(); ++i) {
      if ((cards[i].cards & CardBit(card)) == 0) continue;
      const ContainerRequest& container = request->containers[i];
      const Load need = NeedOn(node, card, *request, container);
      if (container.kind == ContainerKind::kInit) {
        init = Max(init, need);
      } else {
        apps += need;
      }
    }
    const int before = node.levels[card];
    const int after = Gauge(node.capacity[card]).Room(node.now.cards[card] - Max(apps, init));
    const RoomValues::Rate& rate = room_values_.Of(node.card_kinds[card]);
    const float lost = rate.table->card[before] - rate.table->card[after];
    free.cards -= node.one_kind ? lost : lost * rate.weight / room_values_.Of(node.lead_kind).weight;
    free.idle -= int{before == kIdleLevel};
  });
}

float RoomLoss::Merit(const NodeState& node, const Assignment& cards) const {
  // Counted in cards of the node's lead kind.
  Free free{.idle = node.idle_cards, .resources = ResourcesOf(node.now.scalars)};
  const RoomValues::Rate& lead = room_values_.Of(node.lead_kind);
  if (node.dialect == &kPlainGpus) {
    free.cards = static_cast<float>(node.idle_cards);
  } else if (node.one_kind && node.with_instances == 0) {
    for (const uint8_t level : node.levels) free.cards += lead.table->card[level];
  } else {
    ForEachBit(node.usable & node.with_instances,
               [&](int card) { free.cards += SlicesWorth(node, card, {}); });
    ForEachBit(node.usable & ~node.with_instances, [&](int card) {
      const RoomValues::Rate& rate = room_values_.Of(node.card_kinds[card]);
      free.cards += rate.table->card[node.levels[card]] * rate.weight / lead.weight;
    });
  }
  const float before = Worth(node, free);
  TakeCards(node, cards, free);
  for (int i = 0; i < kResourceCount; ++i) free.resources[i] -= resources_[i];
  const float excess = before - Worth(node, free) - size_ + Reluctance(node);
  return 0.5F - 0.5F * excess / (std::abs(excess) + kMeritScale);
}

}  // namespace cardroom
