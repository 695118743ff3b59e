#include "core/usage/free_room.h"

#include <algorithm>
#include <bit>
#include <tuple>

#include "core/usage/free_parts.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

SmallRequest SmallRequestOf(const std::vector<GpuUser>& users) {
  const auto tenth = [&](auto amount_of) {
    std::vector<int64_t> amounts;
    for (const GpuUser& user : users) {
      if (user.cards > 0) amounts.push_back(amount_of(user));
    }
    if (amounts.empty()) return int64_t{0};
    const auto at = amounts.begin() + std::ssize(amounts) / 10;
    std::ranges::nth_element(amounts, at);
    return *at;
  };
  return {.memory_part = tenth([](const GpuUser& user) { return user.memory_part; }),
          .cores = tenth([](const GpuUser& user) { return user.amount.cores / user.cards; }),
          .cards = tenth([](const GpuUser& user) { return user.cards; }),
          .cpu = tenth([](const GpuUser& user) { return user.pod->requests.cpu_millis; }),
          .node_memory = tenth([](const GpuUser& user) { return user.pod->requests.memory; })};
}

int64_t FreeSliceCount(const NodeState& node, int card) {
  const int64_t* free = &node.now.counters[node.first_counter[card]];
  return std::count_if(free, free + node.GeometryOf(card).counters().size(), [](int64_t n) { return n > 0; });
}

// Free memory in so many of the card's slices.
FreeAmount AmountOfSlices(const NodeState& node, int card, int64_t slices) {
  const int64_t all = std::ssize(node.GeometryOf(card).counters());
  return {1000 * slices / all, node.capacity[card].memory / all * slices};
}

// Of a card with a geometry, a pod can take no more than the largest free instance. Free slices that no such
// instance covers become a part of their own.
void AddFreeSlices(const NodeState& node, FreePart part, std::vector<FreePart>& parts) {
  const int card = part.position;
  Load largest;
  uint64_t covered = 0;
  for (const Instance& instance : node.GeometryOf(card).instances()) {
    if (part.free.slots == 0 || !instance.FitsIn(&node.now.counters[node.first_counter[card]])) continue;
    if (instance.memory > largest.memory) largest = {instance.memory, instance.cores, part.free.slots};
    for (const CounterUse& use : instance.counters) covered |= uint64_t{1} << use.counter;
  }
  part.free = largest;
  if (part.idle > 0) return parts.push_back(part);
  const int usable = std::popcount(covered);
  part.lack = Cause::kFits;
  part.takes_a_pod = true;
  part.amount = AmountOfSlices(node, card, usable);
  if (usable > 0) parts.push_back(part);
  if (const int64_t others = FreeSliceCount(node, card) - usable; others > 0) {
    parts.push_back({.model = part.model,
                     .position = card,
                     .amount = AmountOfSlices(node, card, others),
                     .lack = Cause::kCardSlices,
                     .takes_a_pod = false});
  }
}

FreePart FreePartOf(const NodeState& node, int card, const SmallRequest& small) {
  const Load& capacity = node.capacity[card];
  const Load free = Max(node.now.cards[card], {});
  FreePart part{.model = node.gpus->cards[card].model,
                .position = card,
                .idle = int{free == capacity},
                .free = free,
                .amount = {1000 * free.memory / std::max<int64_t>(capacity.memory, 1), free.memory},
                .takes_a_pod = free.slots > 0 && (free.cores > 0 || !node.strict_cores)};
  part.free.cores = CoresPercent(node.gpus->cards[card], free.cores);
  if (node.gpus->cards[card].sharing == Sharing::kSlots) {
    // A pod there has a slot, and no amounts.
    part.free = {.slots = free.slots};
    part.takes_a_pod = free.slots > 0;
    if (part.takes_a_pod) return part;
  }
  if (part.idle > 0) return part;
  if (part.amount.share < small.memory_part) part.lack = Cause::kCardMemory;
  if (part.free.cores < std::max<int64_t>(small.cores, int{node.strict_cores})) part.lack = Cause::kCardCores;
  if (free.slots == 0) part.lack = Cause::kCardSlots;
  return part;
}

Cause LackOnNode(const NodeState& node, const std::vector<FreePart>& parts, const SmallRequest& small) {
  const Scalars& free = node.now.scalars;
  if (free[kPodCount] <= 0) return Cause::kPodCount;
  if (free[kCpu] < small.cpu) return Cause::kCpu;
  if (free[kMemory] < small.node_memory) return Cause::kMemory;
  int64_t cards = 0;
  for (const FreePart& part : parts) cards += part.lack == Cause::kFits ? std::max<int64_t>(part.idle, 1) : 0;
  return cards < small.cards ? Cause::kTooFewCards : Cause::kFits;
}

void KeepLarger(const LargestFit& fit, LargestFit& largest) {
  const auto size = [](const LargestFit& f) {
    return std::tuple(f.cards, f.each.memory, f.node->now.scalars[kCpu]);
  };
  if (fit.cards > 0 && fit.node->now.scalars[kPodCount] > 0 &&
      (largest.node == nullptr || size(largest) < size(fit)))
    largest = fit;
}

// Counts the node's cards, and returns the free parts of those that are usable.
std::vector<FreePart> CountCards(const NodeState& node, const SmallRequest& small, FreeRoom& room) {
  const bool open = node.TakesGpuPods();
  std::vector<FreePart> parts;
  for (const CountedDevices& devices : node.gpus->counted) {
    ModelRoom& model = room.models[devices.model];
    model.cards += devices.count;
    model.unusable += open ? 0 : devices.count;
    if (const int64_t idle = node.FreeOf(devices, node.now); open && idle > 0) {
      const auto cores = static_cast<int32_t>(devices.ShareOf(1) / 10);
      parts.push_back({.model = devices.model,
                       .idle = idle,
                       .free = {.cores = cores},
                       .amount = {.share = devices.ShareOf(idle)},
                       .parts_at_once = devices.are_cards()         ? 0
                                        : devices.one_per_container ? 1
                                                                    : idle});
    }
  }
  for (int card = 0; card < node.card_count(); ++card) {
    ModelRoom& model = room.models[node.gpus->cards[card].model];
    ++model.cards;
    if (!open || (node.usable & CardBit(card)) == 0) {
      ++model.unusable;
    } else if (node.HasInstances(card)) {
      AddFreeSlices(node, FreePartOf(node, card, small), parts);
    } else if (node.now.cards[card].memory > 0) {
      parts.push_back(FreePartOf(node, card, small));
    }
  }
  return parts;
}

// A request for a fixed size names no cores.
void KeepToSize(const NodeState& node, FixedSize fixed_size, FreePart& part) {
  if (part.idle > 0 || part.position < 0) return;
  const std::optional<int64_t> size = fixed_size(node.gpus->cards[part.position], part.free.memory);
  if (!size) return;
  part.free = {*size, 0, part.free.slots};
  part.takes_a_pod = part.takes_a_pod && *size > 0;
  if (*size == 0) part.lack = Cause::kCardMemory;
}

StrandedCard StrandedOn(const NodeState& node, const FreePart& part, Cause lack) {
  if (part.unit != nullptr) return {&node, part.unit->index, lack, part.amount, part.unit->unit->id};
  return {&node, part.position < 0 ? -1 : node.gpus->cards[part.position].index, lack, part.amount};
}

void AddNode(const NodeState& node, const SmallRequest& small, FixedSize fixed_size, FreeRoom& room) {
  struct Count {
    int64_t all = 0;
    int64_t idle = 0;
    bool parts = false;  // They are MIG instances that a DRA driver publishes.
  };
  std::map<std::string_view, Count> cards;  // By model.
  for (const CountedDevices& devices : node.gpus->counted) cards[devices.model].all += devices.count;
  for (const Card& card : node.gpus->cards) ++cards[card.model].all;

  std::vector<FreePart> parts = CountCards(node, small, room);
  const std::vector<UnitState> claimable = ClaimableCardsOf(node);
  for (const UnitState& card : claimable) {
    ++cards[card.model].all;
    cards[card.model].parts = card.is_part();
    ++room.models[card.model].cards;
    room.models[card.model].unusable += int{!card.usable};
    if (card.usable) AddFreeParts(*node.dra.table, card, small, parts);
  }
  for (FreePart& part : parts) KeepToSize(node, fixed_size, part);
  const Cause on_node = LackOnNode(node, parts, small);
  std::map<std::string_view, LargestFit> whole;
  for (const FreePart& part : parts) {
    ModelRoom& model = room.models[part.model];
    cards[part.model].idle += part.idle;
    if (part.parts_at_once > 0) {
      KeepLarger({&node, part.parts_at_once, part.free}, model.part_of_card);
    } else if (part.idle > 0) {
      LargestFit& fit = whole.try_emplace(part.model, LargestFit{&node, 0, part.free}).first->second;
      fit = {&node, fit.cards + part.idle, Min(fit.each, part.free)};
    } else if (part.takes_a_pod) {
      // To ask for all of its cores is to ask for the card alone.
      Load most = part.free;
      if (part.unit == nullptr && node.strict_cores && most.cores == 100 &&
          node.capacity[part.position].cores == 100)
        --most.cores;
      KeepLarger({&node, 1, most}, model.part_of_card);
    }
    const Cause lack = part.lack != Cause::kFits ? part.lack : on_node;
    if (lack == Cause::kFits && part.idle > 0) {
      model.idle += part.idle;
      continue;
    }
    FreeAmount& sum = lack == Cause::kFits ? model.partly_free : model.stranded[lack];
    sum = {sum.share + part.amount.share, sum.memory + part.amount.memory};
    if (lack != Cause::kFits) room.stranded.push_back(StrandedOn(node, part, lack));
  }
  for (const auto& [name, count] : cards) {
    ModelRoom& model = room.models[name];
    ++model.nodes;
    model.free_nodes += int{count.all > 0 && count.idle == count.all};
    KeepLarger(whole[name], count.parts ? model.part_of_card : model.whole_cards);
  }
}

}  // namespace

FreeRoom FindFreeRoom(const View& view, const Selector& nodes, const std::vector<GpuUser>& users,
                      FixedSize fixed_size) {
  const SmallRequest small = SmallRequestOf(users);
  FreeRoom room;
  for (const NodeId id : view.index->order) {
    if (view.nodes[id]->node->Matches(nodes)) AddNode(*view.nodes[id], small, fixed_size, room);
  }
  return room;
}

std::string_view DescribeStranding(Cause cause) {
  switch (cause) {
    case Cause::kCardMemory:
      return "too little of the card's memory is left";
    case Cause::kCardCores:
      return "too few of the card's cores are left";
    case Cause::kCardSlots:
      return "the card has no free slot";
    case Cause::kCardSlices:
      return "no MIG profile fits the card's free slices";
    case Cause::kTooFewCards:
      return "too few of the node's cards have room";
    case Cause::kCpu:
      return "too little of the node's CPU is left";
    case Cause::kMemory:
      return "too little of the node's memory is left";
    default:
      return "the node takes no more pods";
  }
}

}  // namespace cardroom
