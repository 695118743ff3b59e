#include "core/search/bounds.h"

#include <bit>
#include <limits>

#include "core/fit/card_choice.h"
#include "core/fit/fit.h"

namespace cardroom {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

Sums Min(const Sums& a, const Sums& b) {
  return {std::min(a.share, b.share), std::min(a.victims, b.victims),
          std::min(a.shifted_priorities, b.shifted_priorities)};
}

int64_t WantCeiling(const NodeState& node, const Want& want, int64_t deficit, int64_t limit) {
  for (const Resident& resident : node.residents) {
    if (resident.priority > limit) break;
    if (!resident.leaving && (deficit -= want.FreedBy(node, resident)) <= 0) return resident.priority;
  }
  return kHighest;
}

// The fewest cards that this many members' copies of the container can be on.
int FewestCards(const NodeState& node, const Ask& ask, const ContainerRequest& container, int members) {
  if (members == 1) return container.cards;
  int64_t most_on_one = 1;
  ForEachBit(ask.AllowedCards(node), [&](int card) {
    most_on_one =
        std::max(most_on_one, CopiesIn(node.capacity[card], NeedOn(node, card, *ask.On(node), container)));
  });
  return static_cast<int>(
      std::max<int64_t>(container.cards, DivideUp(int64_t{members} * container.cards, most_on_one)));
}

// What the cards lack in all, as a share. It counts where several containers share a card.
int64_t ShareOfShortfall(const NodeState& node, const Ask& ask, int members, const Room& room) {
  const CardMask allowed = ask.AllowedCards(node);
  int64_t smallest = kHighest;
  int64_t largest = 1;
  double shortfall = 0;
  ForEachBit(allowed, [&](int card) {
    smallest = std::min(smallest, node.capacity[card].memory);
    largest = std::max(largest, node.capacity[card].memory);
    shortfall -= static_cast<double>(std::max<int64_t>(room.cards[card].memory, 0));
  });
  for (const ContainerRequest& container : ask.On(node)->containers) {
    if (container.kind == ContainerKind::kInit) continue;
    const int64_t memory = MemoryOn(smallest, node.memory_unit, container.memory, container.memory_percent);
    shortfall += static_cast<double>(memory) * members * container.cards;
  }
  return node.any_doubted
             ? 0
             : static_cast<int64_t>(std::max(shortfall, 0.0) * 1000 / static_cast<double>(largest));
}

CardMask ClearableCards(const NodeState& node, const Ask& ask, const ContainerRequest& container,
                        const Room& room, int tiers) {
  return ask.AllowedCards(node) & CardsWithRoom(node, room.cards, *ask.On(node), container, tiers);
}

std::optional<Sums> ContainerBound(const NodeState& node, const Ask& ask, const ContainerRequest& container,
                                   int members, const Room& room, int64_t ceiling) {
  const int cards = FewestCards(node, ask, container, members);
  const CardMask clearable = ClearableCards(node, ask, container, room, node.TiersUpTo(ceiling));
  if (clearable == 0 || std::popcount(clearable) < cards) return std::nullopt;
  absl::InlinedVector<Sums, 8> bounds;
  ForEachBit(clearable, [&](int card) {
    const Load need = RoomFor(node, card, NeedOn(node, card, *ask.On(node), container));
    bounds.push_back(*CardBound(node, card, need - room.cards[card], cards, [&](const Tenant& tenant) {
      return !tenant.leaving && tenant.priority <= ceiling;
    }));
  });
  return RoundUp(SumOfSmallest(absl::MakeSpan(bounds), cards));
}

}  // namespace

std::optional<Sums> CoverBound(const Supplies& supplies, int64_t deficit) {
  int64_t slack = -deficit;
  for (const Supply& supply : supplies) slack += supply.amount;
  if (slack < 0) return std::nullopt;

  Sums bound;
  for (const Supply& supply : supplies) {
    if (supply.amount <= slack) continue;
    bound += supply.price;
    deficit -= supply.amount;
  }
  if (deficit <= 0) return bound;

  Sums least = {kHighest, kHighest, kHighest};
  int64_t least_alone = kHighest;  // The share of the cheapest that is enough by itself.
  int64_t largest = 0;
  double rate = std::numeric_limits<double>::max();
  for (const Supply& supply : supplies) {
    if (supply.amount > slack) continue;
    least = Min(least, supply.price);
    largest = std::max(largest, supply.amount);
    if (supply.amount >= deficit) {
      least_alone = std::min(least_alone, supply.price.share);
    } else {
      rate = std::min(rate, static_cast<double>(supply.price.share) / static_cast<double>(supply.amount));
    }
  }
  const int64_t count = largest >= deficit ? 1 : DivideUp(deficit, largest);
  // A subset either holds a pod that is enough by itself, or several that are not.
  const double several = std::max(rate * static_cast<double>(deficit) * (1 - 1e-12),
                                  static_cast<double>(std::max<int64_t>(count, 2) * least.share));
  const int64_t share =
      several < static_cast<double>(least_alone) ? static_cast<int64_t>(several) : least_alone;
  return bound += {share, count * least.victims, count * least.shifted_priorities};
}

Sums SumOfSmallest(absl::Span<Sums> bounds, int count) {
  Sums sum;
  if (count == 1) {
    sum = bounds.front();
    for (const Sums& bound : bounds) sum = Min(sum, bound);
    return sum;
  }
  for (const auto field : {&Sums::share, &Sums::victims, &Sums::shifted_priorities}) {
    if (count < std::ssize(bounds)) std::ranges::sort(bounds, {}, field);
    for (int i = 0; i < count; ++i) sum.*field += bounds[i].*field;
  }
  return sum;
}

std::optional<int64_t> QuickCeiling(const NodeState& node, const Ask& ask, const Room& room, int64_t limit) {
  int64_t ceiling = kNoVictims;
  if (const GpuRequest* request = ask.On(node)) {
    const int most = node.TiersUpTo(limit);
    int tiers = 0;
    for (const ContainerRequest& container : request->containers) {
      while (std::popcount(ClearableCards(node, ask, container, room, tiers)) < container.cards) {
        if (++tiers > most) return std::nullopt;
      }
    }
    if (tiers > 0) ceiling = node.priorities[tiers - 1];
  }
  if (SurelyEnough(node, ask, room.scalars)) return ceiling;
  const Ask* const asks[] = {&ask};
  for (const Want& want : WantsOn(node, asks)) {
    const int64_t deficit = want.amount - want.In(room);
    if (deficit > 0) ceiling = std::max(ceiling, WantCeiling(node, want, deficit, limit));
  }
  return ceiling == kHighest ? std::nullopt : std::optional(ceiling);
}

std::optional<Sums> QuickBound(const NodeState& node, const Ask& ask, int members, const Room& room,
                               int64_t ceiling) {
  Sums bound;
  if (const GpuRequest* request = ask.On(node)) {
    for (const ContainerRequest& container : request->containers) {
      const std::optional<Sums> found = ContainerBound(node, ask, container, members, room, ceiling);
      if (!found) return std::nullopt;
      bound = Max(bound, *found);
    }
    if (members * request->containers.size() > 1)
      bound.share = std::max(bound.share, ShareOfShortfall(node, ask, members, room));
  }
  if (members == 1 && SurelyEnough(node, ask, room.scalars)) return bound;
  for (const Want& want : WantsOn(node, AskList(members, &ask))) {
    const int64_t deficit = want.amount - want.In(room);
    if (deficit <= 0) continue;
    Supplies supplies;
    for (const Resident& resident : node.residents) {
      if (resident.priority > ceiling) break;
      const int64_t amount = resident.leaving ? 0 : want.FreedBy(node, resident);
      if (amount > 0) supplies.push_back({amount, PartsOf(resident.share, resident.priority, 1)});
    }
    const std::optional<Sums> found = CoverBound(supplies, deficit);
    if (!found) return std::nullopt;
    bound = Max(bound, RoundUp(*found));
  }
  return bound;
}

}  // namespace cardroom
