#include "core/search/bounds.h"

#include <bit>
#include <limits>

#include "core/fit/card_choice.h"
#include "core/fit/fit.h"
#include "core/search/device_bounds.h"

namespace cardroom {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

int64_t NeedCeiling(const NodeState& node, const NodeNeed& need, int64_t deficit, int64_t limit) {
  if (need.kind == NodeNeed::Kind::kCounter) {
    for (int tiers = 1, most = node.TiersUpTo(limit); tiers <= most; ++tiers) {
      if (node.CountersFreedBy(tiers)[need.index] >= deficit) return node.priorities[tiers - 1];
    }
    return kHighest;
  }
  for (const Resident& resident : node.residents) {
    if (resident.priority > limit) break;
    if (!resident.leaving && (deficit -= need.FreedBy(node, resident)) <= 0) return resident.priority;
  }
  return kHighest;
}

// The fewest cards that this many members' copies of the container can be on.
int FewestCards(const NodeState& node, const MemberClass& member_class, const ContainerRequest& container,
                int members) {
  if (members == 1) return container.cards;
  int64_t most_on_one = 1;
  ForEachBit(member_class.AllowedCards(node), [&](int card) {
    most_on_one = std::max(
        most_on_one, CopiesIn(node.capacity[card], NeedOn(node, card, *member_class.On(node), container)));
  });
  return static_cast<int>(
      std::max<int64_t>(container.cards, DivideUp(int64_t{members} * container.cards, most_on_one)));
}

int64_t LeastMemory(const NodeState& node, const MemberClass& member_class,
                    const ContainerRequest& container) {
  int64_t least = kMaxCardMemory;
  ForEachBit(member_class.AllowedCards(node), [&](int card) {
    least = std::min(least, NeedOn(node, card, *member_class.On(node), container).memory);
  });
  return least;
}

// For what the cards lack in all. It counts where several containers share a card.
int64_t WorkForCardMemory(const CostScale& scale, const NodeState& node, ClassSpan classes, const Room& room,
                          int64_t ceiling) {
  const int64_t lack = CardMemoryFor(node, classes) - CardMemoryIn(room);
  if (lack <= 0) return 0;
  CoverCurve curve;
  for (const CardResident& on_card : node.card_residents) {
    if (!on_card.leaving && on_card.priority <= ceiling)
      curve.Add(on_card.load.memory, scale.SumsOf(on_card).work / on_card.span);
  }
  curve.Sort();
  return static_cast<int64_t>(curve.LeastFor(lack));
}

CardMask ClearableCards(const NodeState& node, const MemberClass& member_class,
                        const ContainerRequest& container, const Room& room, int tiers) {
  const GpuRequest& request = *member_class.On(node);
  const CardMask cards =
      member_class.AllowedCards(node) & CardsWithRoom(node, room.cards, request, container, tiers);
  if (node.with_instances == 0) return cards;
  return (cards & ~node.with_instances) |
         CardsWithInstance(node, cards & node.with_instances, room, request, container, tiers);
}

// The least that it costs to free one of the card's instances for the container. There must be one.
template <typename Open>
Sums InstanceBound(const CostScale& scale, const NodeState& node, int card, const ContainerRequest& container,
                   int cards, const Room& room, Open open) {
  Sums least = {kHighest, kHighest, kHighest};
  for (const int i : OfferOn(node, card, container)->instances) {
    const std::vector<CounterUse>& uses = node.GeometryOf(card).instances()[i].counters;
    const auto deficit = [&](int counter) -> int64_t {
      const auto use = std::ranges::find(uses, counter - node.first_counter[card], &CounterUse::counter);
      return use == uses.end() ? 0 : use->amount - room.counters[counter];
    };
    if (const std::optional<Sums> bound = CounterBound(node, card, deficit, cards, scale, open))
      least = Min(least, *bound);
  }
  return least;
}

std::optional<Sums> ContainerBound(const CostScale& scale, const NodeState& node,
                                   const MemberClass& member_class, const ContainerRequest& container,
                                   int members, const Room& room, int64_t ceiling) {
  const int cards = FewestCards(node, member_class, container, members);
  const CardMask clearable = ClearableCards(node, member_class, container, room, node.TiersUpTo(ceiling));
  if (clearable == 0 || std::popcount(clearable) < cards) return std::nullopt;
  absl::InlinedVector<Sums, 8> bounds;
  const auto open = [&](const CardResident& on_card) {
    return !on_card.leaving && on_card.priority <= ceiling;
  };
  ForEachBit(clearable, [&](int card) {
    if (node.HasInstances(card))
      return bounds.push_back(InstanceBound(scale, node, card, container, cards, room, open));
    const Load need = RoomFor(node, card, NeedOn(node, card, *member_class.On(node), container));
    bounds.push_back(*CardBound(node, card, need - room.cards[card], cards, scale, open));
  });
  return RoundUp(SumOfSmallest(absl::MakeSpan(bounds), cards));
}

}  // namespace

double CoverCurve::LeastFor(int64_t amount) const {
  double cost = 0;
  for (const auto* step = steps_.begin(); step != steps_.end() && amount > 0; amount -= (step++)->amount)
    cost += step->rate * static_cast<double>(std::min(amount, step->amount));
  return cost * (1 - 1e-12);
}

int64_t CardMemoryFor(const NodeState& node, ClassSpan classes) {
  if (node.card_count() == 0) return 0;
  const int64_t smallest = std::ranges::min(node.capacity, {}, &Load::memory).memory;
  int64_t memory = 0;
  for (const MemberClass* member_class : classes) {
    if (member_class->On(node) == nullptr) continue;
    for (const ContainerRequest& container : member_class->On(node)->containers) {
      if (container.kind == ContainerKind::kInit) continue;
      memory += container.cards * (node.by_amounts ? MemoryOn(smallest, node.memory_unit, container.memory,
                                                              container.memory_percent)
                                                   : LeastMemory(node, *member_class, container));
    }
  }
  return memory;
}

int64_t CardMemoryIn(const Room& room) {
  int64_t memory = 0;
  for (const Load& card : room.cards) memory += std::max<int64_t>(card.memory, 0);
  return memory;
}

std::optional<Sums> CoverBound(const Supplies& supplies, int64_t deficit) {
  int64_t slack = -deficit;
  for (const Supply& supply : supplies) slack += supply.amount;
  if (slack < 0) return std::nullopt;

  Sums bound;
  for (const Supply& supply : supplies) {
    if (supply.amount <= slack) continue;
    bound += supply.cost;
    deficit -= supply.amount;
  }
  if (deficit <= 0) return bound;

  Sums least = {kHighest, kHighest, kHighest};
  int64_t least_alone = kHighest;  // The work of the cheapest that is enough by itself.
  int64_t largest = 0;
  int64_t together = 0;
  CoverCurve smaller;
  for (const Supply& supply : supplies) {
    if (supply.amount > slack) continue;
    least = Min(least, supply.cost);
    largest = std::max(largest, supply.amount);
    if (supply.amount >= deficit) {
      least_alone = std::min(least_alone, supply.cost.work);
    } else {
      smaller.Add(supply.amount, supply.cost.work);
      together += supply.amount;
    }
  }
  const int64_t count = largest >= deficit ? 1 : DivideUp(deficit, largest);
  // A subset either holds a pod that is enough by itself, or several that are not.
  int64_t work = least_alone;
  if (const int64_t fewest = std::max<int64_t>(count, 2) * least.work; together >= deficit && fewest < work) {
    smaller.Sort();
    work = std::min(work, std::max(fewest, static_cast<int64_t>(smaller.LeastFor(deficit))));
  }
  return bound += {work, count * least.victims, count * least.shifted_priorities};
}

Sums SumOfSmallest(absl::Span<Sums> bounds, int count) {
  Sums sum;
  if (count == 1) {
    sum = bounds.front();
    for (const Sums& bound : bounds) sum = Min(sum, bound);
    return sum;
  }
  for (const auto field : {&Sums::work, &Sums::victims, &Sums::shifted_priorities}) {
    if (count < std::ssize(bounds)) std::ranges::sort(bounds, {}, field);
    for (int i = 0; i < count; ++i) sum.*field += bounds[i].*field;
  }
  return sum;
}

std::optional<int64_t> QuickCeiling(const NodeState& node, const MemberClass& member_class, const Room& room,
                                    int64_t limit) {
  int64_t ceiling = kNoVictims;
  if (const GpuRequest* request = member_class.On(node)) {
    const int most = node.TiersUpTo(limit);
    int tiers = 0;
    for (const ContainerRequest& container : request->containers) {
      while (std::popcount(ClearableCards(node, member_class, container, room, tiers)) < container.cards) {
        if (++tiers > most) return std::nullopt;
      }
    }
    if (tiers > 0) ceiling = node.priorities[tiers - 1];
  }
  if (node.has_devices && member_class.claims != nullptr) {
    const auto tiers = TiersForDevices(node, member_class.claims->On(node), room, node.TiersUpTo(limit));
    if (!tiers) return std::nullopt;
    if (*tiers > 0) ceiling = std::max<int64_t>(ceiling, node.priorities[*tiers - 1]);
  }
  if (SurelyEnough(node, member_class, room.scalars)) return ceiling;
  const MemberClass* const classes[] = {&member_class};
  for (const NodeNeed& need : NodeNeedsOn(node, classes)) {
    const int64_t deficit = need.amount - need.In(room);
    if (deficit > 0) ceiling = std::max(ceiling, NeedCeiling(node, need, deficit, limit));
  }
  return ceiling == kHighest ? std::nullopt : std::optional(ceiling);
}

std::optional<Sums> QuickBound(const CostScale& scale, const NodeState& node, const MemberClass& member_class,
                               int members, const Room& room, int64_t ceiling) {
  Sums bound;
  if (const GpuRequest* request = member_class.On(node)) {
    for (const ContainerRequest& container : request->containers) {
      const std::optional<Sums> found =
          ContainerBound(scale, node, member_class, container, members, room, ceiling);
      if (!found) return std::nullopt;
      bound = Max(bound, *found);
    }
    if (members * request->containers.size() > 1)
      bound.work = std::max(bound.work,
                            WorkForCardMemory(scale, node, ClassList(members, &member_class), room, ceiling));
  }
  if (node.has_devices && member_class.claims != nullptr) {
    const auto found = DeviceBound(scale, node, member_class.claims->On(node), members, room, ceiling);
    if (!found) return std::nullopt;
    bound = Max(bound, *found);
  }
  if (members == 1 && SurelyEnough(node, member_class, room.scalars)) return bound;
  for (const NodeNeed& need : NodeNeedsOn(node, ClassList(members, &member_class))) {
    const int64_t deficit = need.amount - need.In(room);
    if (deficit <= 0) continue;
    Supplies supplies;
    for (const Resident& resident : node.residents) {
      if (resident.priority > ceiling) break;
      const int64_t amount = resident.leaving ? 0 : need.FreedBy(node, resident);
      if (amount > 0) supplies.push_back({amount, PartsOf(scale.SumsOf(resident))});
    }
    const std::optional<Sums> found = CoverBound(supplies, deficit);
    if (!found) return std::nullopt;
    bound = Max(bound, RoundUp(*found));
  }
  return bound;
}

}  // namespace cardroom
