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

std::array<float, kHostCount> HostOf(const Scalars& scalars) {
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

// Where little else differs, a node with no line wins, the fullest first; then the one with the shortest
// line. Idle nodes stay idle.
float Reluctance(const NodeState& node) {
  if (node.line > 0) return kForEmptiness + kForIdleNode * (1 - 1 / static_cast<float>(node.line));
  return kForEmptiness * (1 - node.fullness) + (node.fullness == 0 ? kForIdleNode : 0);
}

}  // namespace

Appraiser::Appraiser(const View& view, const Ask& ask)
    : prices_(*view.prices), ask_(ask), host_(HostOf(ask.scalars)) {
  for (const GpuRequest* request : ask.gpu) {
    if (request != nullptr) size_ = std::max(size_, SizeOn(prices_.largest, *request));
  }
  together_.reserve(view.card_kinds->size());
  const Tariff* last = nullptr;
  for (size_t kind = 0; kind < view.card_kinds->size(); ++kind) {
    const Tariff* tariff = prices_.Of(static_cast<uint16_t>(kind)).tariff.get();
    together_.push_back(tariff == std::exchange(last, tariff) ? together_.back()
                                                              : tariff->Together(view.idle));
  }
}

float Appraiser::Worth(const NodeState& node, const Free& free) const {
  constexpr float kNothing = 1e-4F;
  if (free.cards < kNothing) return 0;
  const Prices::Rate& rate = prices_.Of(node.lead_kind);
  const float fed =
      std::clamp(free.host[kHostCpu] * rate.tariff->wide_cards_per_cpu, 0.0F, float{kMaxCardsPerNode});
  const float together = together_[node.lead_kind][std::min(free.idle, static_cast<int>(fed))];
  return rate.weight * (free.cards * rate.tariff->Usable(free.cards, free.host) + together);
}

void Appraiser::TakeCards(const NodeState& node, const Assignment& cards, Free& free) const {
  const GpuRequest* request = ask_.On(node);
  if (request == nullptr) return;
  if (node.dialect == DialectId::kPlain) {
    free.idle -= static_cast<int>(std::min<int64_t>(request->whole_gpus, free.idle));
    free.cards = static_cast<float>(free.idle);
    return;
  }
  CardMask taken = 0;
  for (const CardMask some : cards) taken |= some;
  ForEachBit(taken, [&](int card) {
    Load apps;
    Load init;
    for (size_t i = 0; i < cards.size(); ++i) {
      if ((cards[i] & CardBit(card)) == 0) continue;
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
    const Prices::Rate& rate = prices_.Of(node.card_kinds[card]);
    const float lost = rate.tariff->card[before] - rate.tariff->card[after];
    free.cards -= node.one_kind ? lost : lost * rate.weight / prices_.Of(node.lead_kind).weight;
    free.idle -= int{before == kIdleLevel};
  });
}

float Appraiser::Merit(const NodeState& node, const Assignment& cards) const {
  // Counted in cards of the node's lead kind.
  Free free{.idle = node.idle_cards, .host = HostOf(node.now.scalars)};
  const Prices::Rate& lead = prices_.Of(node.lead_kind);
  if (node.dialect == DialectId::kPlain) {
    free.cards = static_cast<float>(node.idle_cards);
  } else if (node.one_kind) {
    for (const uint8_t level : node.levels) free.cards += lead.tariff->card[level];
  } else {
    ForEachBit(node.usable, [&](int card) {
      const Prices::Rate& rate = prices_.Of(node.card_kinds[card]);
      free.cards += rate.tariff->card[node.levels[card]] * rate.weight / lead.weight;
    });
  }
  const float before = Worth(node, free);
  TakeCards(node, cards, free);
  for (int i = 0; i < kHostCount; ++i) free.host[i] -= host_[i];
  const float excess = before - Worth(node, free) - size_ + Reluctance(node);
  return 0.5F - 0.5F * excess / (std::abs(excess) + kMeritScale);
}

}  // namespace cardroom
