#include "core/fit/card_choice.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "core/fit/instance_choice.h"
#include "core/packing/room_value.h"

namespace cardroom {
namespace {

// By card; higher is better.
using Merits = std::array<float, kMaxCardsPerNode>;

// Beyond this many subsets the best-linked cards are gathered one by one instead.
constexpr int64_t kMaxSubsets = 13'000;

float Per(int32_t weight, int64_t capacity) {
  return capacity > 0 ? static_cast<float>(weight) / static_cast<float>(capacity) : 0;
}

void RateByFullness(const NodeState& node, const Loads& room, const CardPreference& preference,
                    CardPolicy policy, Merits& merits) {
  const float sign = policy == CardPolicy::kBinpack ? 1 : -1;
  const Load* free = room.data();
  Load capacity;
  float slots = 0;
  float cores = 0;
  float memory = 0;
  for (int card = 0, count = node.card_count(); card < count; ++card) {
    if (card == 0 || !node.uniform) {
      capacity = node.capacity[card];
      slots = sign * Per(preference.slot_weight, capacity.slots);
      cores = sign * Per(preference.core_weight, capacity.cores);
      memory = sign * Per(preference.memory_weight, capacity.memory);
    }
    const Load used = capacity - free[card];
    merits[card] = slots * static_cast<float>(used.slots) + cores * static_cast<float>(used.cores) +
                   memory * static_cast<float>(used.memory);
  }
}

void RateByWorth(const NodeState& node, const Loads& room, const GpuRequest& request,
                 const ContainerRequest& container, const RoomValues& room_values, CardMask passing,
                 Merits& merits) {
  const int first = std::countr_zero(passing);
  Gauge gauge(node.capacity[first]);
  Load need = NeedOn(node, first, request, container);
  const RoomValues::Rate* rate = &room_values.Of(node.card_kinds[first]);
  const Load* free = room.data();
  const bool as_now = &room == &node.now.cards;
  ForEachBit(passing, [&](int card) {
    if (!node.uniform || !node.one_kind) {
      gauge = Gauge(node.capacity[card]);
      need = NeedOn(node, card, request, container);
      rate = &room_values.Of(node.card_kinds[card]);
    }
    const int before = as_now ? node.levels[card] : gauge.Room(free[card]);
    const int after = gauge.Room(free[card] - need);
    // A need below one level may seem to cost nothing anywhere.
    constexpr float kFullerFirst = 1e-6F;
    merits[card] = rate->weight * (rate->table->card[after] - rate->table->card[before]) -
                   kFullerFirst * static_cast<float>(before);
  });
}

void PutHighNumaFirst(const NodeState& node, const CardPreference& preference, CardMask passing,
                      Merits& merits) {
  // One NUMA node outweighs any difference in fullness.
  const float step =
      2 * (static_cast<float>(preference.slot_weight) + static_cast<float>(preference.core_weight) +
           static_cast<float>(preference.memory_weight));
  ForEachBit(passing,
             [&](int card) { merits[card] += step * static_cast<float>(node.gpus->cards[card].numa); });
}

int Best(const Merits& merits, CardMask cards) {
  int best = std::countr_zero(cards);
  ForEachBit(cards, [&](int card) { best = merits[card] > merits[best] ? card : best; });
  return best;
}

CardMask BestOf(const Merits& merits, CardMask cards, int count) {
  CardMask chosen = 0;
  while (count-- > 0) chosen |= CardBit(Best(merits, cards & ~chosen));
  return chosen;
}

int64_t LinksBetween(const Inventory& gpus, CardMask some, CardMask others) {
  int64_t sum = 0;
  for (const CardLink& link : gpus.links) {
    const CardMask a = CardBit(link.a);
    const CardMask b = CardBit(link.b);
    if (((some & a) != 0 && (others & b) != 0) || ((some & b) != 0 && (others & a) != 0)) sum += link.score;
  }
  return sum;
}

// The card of `candidates` with the most (`sign` 1) or least (-1) links to `others`; by merit on a tie.
CardMask ByLinks(const Inventory& gpus, const Merits& merits, CardMask candidates, CardMask others,
                 int sign) {
  int64_t best = std::numeric_limits<int64_t>::min();
  CardMask tied = 0;
  ForEachBit(candidates, [&](int card) {
    const int64_t links = sign * LinksBetween(gpus, CardBit(card), others & ~CardBit(card));
    if (links > best) tied = 0;
    if (links >= best) tied |= CardBit(card);
    best = std::max(best, links);
  });
  return BestOf(merits, tied, 1);
}

struct Linked {
  CardMask cards = 0;
  int64_t links = -1;
};

void TrySubsets(const Inventory& gpus, Linked so_far, CardMask rest, int count, Linked& best) {
  if (count == 0) {
    if (so_far.links > best.links) best = so_far;
    return;
  }
  for (; std::popcount(rest) >= count; rest &= rest - 1) {
    const CardMask card = CardBit(std::countr_zero(rest));
    TrySubsets(gpus, {so_far.cards | card, so_far.links + LinksBetween(gpus, card, so_far.cards)},
               rest & ~card, count - 1, best);
  }
}

CardMask BestLinked(const Inventory& gpus, const Merits& merits, CardMask cards, int count) {
  // One card takes the least-linked, which leaves the well-linked ones to pods that can use them.
  if (count == 1) return ByLinks(gpus, merits, cards, cards, -1);
  int64_t subsets = 1;
  const int size = std::popcount(cards);
  for (int i = 0; i < std::min(count, size - count) && subsets <= kMaxSubsets; ++i)
    subsets = subsets * (size - i) / (i + 1);
  if (subsets <= kMaxSubsets) {
    Linked best;
    TrySubsets(gpus, {0, 0}, cards, count, best);
    return best.cards;
  }
  CardMask chosen = ByLinks(gpus, merits, cards, cards, 1);
  while (std::popcount(chosen) < count) chosen |= ByLinks(gpus, merits, cards & ~chosen, chosen, 1);
  return chosen;
}

// The passing cards of the NUMA node that has enough of them and the best card among those.
CardMask BestNumaNode(const Inventory& gpus, const Merits& merits, CardMask passing, int count) {
  while (passing != 0) {
    const int32_t numa = gpus.cards[Best(merits, passing)].numa;
    CardMask together = 0;
    ForEachBit(passing, [&](int card) { together |= gpus.cards[card].numa == numa ? CardBit(card) : 0; });
    if (std::popcount(together) >= count) return together;
    passing &= ~together;
  }
  return 0;
}

void AddPairs(absl::Span<const CardMask> pairs, int count, CardMask chosen, std::vector<CardMask>& sets) {
  if (count == 0) return sets.push_back(chosen);
  for (; std::ssize(pairs) >= count; pairs.remove_prefix(1))
    AddPairs(pairs.subspan(1), count - 1, chosen | pairs.front(), sets);
}

CardSets SetsOfPairs(const std::vector<Card>& cards, const std::string& family, int count) {
  absl::InlinedVector<CardMask, 8> pairs;
  for (int card = 0; card + 1 < std::ssize(cards); ++card) {
    const Card& next = cards[card + 1];
    if (cards[card].family == family && next.family == family && cards[card].index % 2 == 0 &&
        next.index == cards[card].index + 1)
      pairs.push_back(CardBit(card) | CardBit(card + 1));
  }
  CardSets found{.required = true};
  AddPairs(pairs, count / 2, 0, found.sets);
  return found;
}

}  // namespace

Load OtherNeedOn(const NodeState& node, int card, const GpuRequest& request,
                 const ContainerRequest& container) {
  if (node.HasInstances(card)) {
    const Geometry::Offer* offer = OfferOn(node, card, container);
    return offer != nullptr ? NeedOf(node, card, request, offer->memory, offer->cores)
                            : Load{node.capacity[card].memory + 1, 0, 1};
  }
  const Card& own = node.gpus->cards[card];
  Load need = LoadOn(own, MemoryOn(own.memory, node.memory_unit, container.memory, container.memory_percent),
                     container.cores);
  if (request.empty_cards) need.slots = std::max(own.slots, 1);
  return need;
}

CardPolicy PolicyOf(const CardPreference& preference, const Settings& settings) {
  const bool weighed =
      preference.slot_weight != 1 || preference.core_weight != 1 || preference.memory_weight != 1;
  return preference.policy.value_or(
      weighed && settings.card_policy == CardPolicy::kTight ? CardPolicy::kBinpack : settings.card_policy);
}

CardSets CardSetsFor(const NodeState& node, const GpuRequest& request, const ContainerRequest& container) {
  if (request.in_pairs)
    return container.cards % 2 != 0 ? CardSets{}
                                    : SetsOfPairs(node.gpus->cards, request.filter.family, container.cards);
  if (container.memory > 0 || container.memory_percent < 100) return {};
  CardSets found{.required = node.gpus->partitions_required || request.partition_required};
  std::vector<const Partition*> sized;
  for (const Partition& partition : node.gpus->partitions) {
    if (std::ssize(partition.cards) == container.cards) sized.push_back(&partition);
  }
  std::ranges::stable_sort(sized, {}, &Partition::tier);
  for (const Partition* partition : sized) {
    if (request.first_tier_only && partition->tier != sized.front()->tier) break;
    CardMask cards = 0;
    for (const int32_t index : partition->cards) {
      if (const int card = FindCard(*node.gpus, {.card_index = index}); card >= 0) cards |= CardBit(card);
    }
    if (std::popcount(cards) == container.cards && partition->bandwidth >= request.min_partition_bandwidth) {
      found.sets.push_back(cards);
    }
  }
  return found;
}

CardMask ChooseCards(const NodeState& node, const Loads& room, const GpuRequest& request,
                     const ContainerRequest& container, CardMask passing, const Request& question) {
  const int count = container.cards;
  if (std::popcount(passing) < count) return 0;
  if (node.any_partitions || request.partition_required) {
    const CardSets partitions = CardSetsFor(node, request, container);
    for (const CardMask cards : partitions.sets) {
      if ((cards & passing) == cards) return cards;
    }
    if (partitions.required) return 0;
  }
  if (!request.same_numa && std::popcount(passing) == count) return passing;
  Merits merits;
  if (const CardPolicy policy = PolicyOf(request.preference, question.settings);
      policy == CardPolicy::kTight) {
    RateByWorth(node, room, request, container, *question.view->room_values, passing, merits);
  } else {
    RateByFullness(node, room, request.preference, policy, merits);
  }
  if (request.preference.high_numa_first) PutHighNumaFirst(node, request.preference, passing, merits);
  if (request.same_numa) passing = BestNumaNode(*node.gpus, merits, passing, count);
  if (passing == 0) return 0;
  if (request.preference.topology_aware && !node.gpus->links.empty())
    return BestLinked(*node.gpus, merits, passing, count);
  return BestOf(merits, passing, count);
}

}  // namespace cardroom
