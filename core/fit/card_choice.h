// What one container needs of a card, and which of the cards that have room it should get.
#pragma once

#include <vector>

#include "core/view/card_usage.h"
#include "core/view/request.h"

namespace cardroom {

// For a card whose Sharing is not kAmounts.
Load OtherNeedOn(const NodeState& node, int card, const GpuRequest& request,
                 const ContainerRequest& container);

// A container that must have the card to itself needs all of its slots. On a card with a geometry this is the
// least that any instance takes, so room for it does not yet mean that one is free.
[[gnu::always_inline]] inline Load NeedOn(const NodeState& node, int card, const GpuRequest& request,
                                          const ContainerRequest& container) {
  if (!node.by_amounts && (node.HasInstances(card) || node.gpus->cards[card].sharing != Sharing::kAmounts))
      [[unlikely]]
    return OtherNeedOn(node, card, request, container);
  const Load& capacity = node.capacity[card];
  const bool alone =
      request.empty_cards || (node.strict_cores && container.cores == 100 && capacity.cores == 100);
  return {MemoryOn(capacity.memory, node.memory_unit, container.memory, container.memory_percent),
          container.cores, alone ? std::max(capacity.slots, 1) : 1};
}

// The room that must be free for a need: under Inventory::strict_cores, some cores even if it takes none.
inline Load RoomFor(const NodeState& node, int card, Load need) {
  if (node.strict_cores && need.cores == 0 && node.capacity[card].cores > 0) need.cores = 1;
  return need;
}

// The cards whose `room` would hold the container alone, once that many tiers of residents are gone.
[[gnu::always_inline]] inline CardMask CardsWithRoom(const NodeState& node, const Loads& room,
                                                     const GpuRequest& request,
                                                     const ContainerRequest& container, int tiers = 0) {
  const Load* now = room.data();
  const Load* freed = tiers > 0 ? node.FreedBy(tiers) : nullptr;
  CardMask passing = 0;
  Load need;
  for (int card = node.card_count(), last = card - 1; card-- > 0;) {
    if (card == last || !node.uniform) need = RoomFor(node, card, NeedOn(node, card, request, container));
    // Without branches, since the outcome differs from card to card.
    const Load free = tiers > 0 ? now[card] + freed[card] : now[card];
    const int fits =
        int{need.memory <= free.memory} & int{need.cores <= free.cores} & int{need.slots <= free.slots};
    passing = 2 * passing + fits;
  }
  return passing;
}

// The sets of cards that a container is meant to take, best first. Empty unless it asks for whole cards or
// for pairs.
struct CardSets {
  std::vector<CardMask> sets;
  bool required = false;
};
CardSets CardSetsFor(const NodeState& node, const GpuRequest& request, const ContainerRequest& container);

// The request's own, or else the configured one.
CardPolicy PolicyOf(const CardPreference& preference, const Settings& settings);

// The best `container.cards` of `passing`, or 0 if no choice meets the NUMA and partition rules.
//
// A partition comes first, then topology if the pod asks for it, then the policy: the fullest cards for
// binpack and the emptiest for spread, where fullness is the weighted sum of the used part of a card's slots,
// cores and memory; for tight, those that lose the least worth (room_value.h). A pod that sets those weights
// but no policy gets binpack in place of tight. Ties go to the lower index.
CardMask ChooseCards(const NodeState& node, const Loads& room, const GpuRequest& request,
                     const ContainerRequest& container, CardMask passing, const Request& question);

}  // namespace cardroom
