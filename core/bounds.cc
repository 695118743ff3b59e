#include "core/bounds.h"

#include <bit>
#include <limits>

#include "core/card_choice.h"
#include "core/fit.h"

namespace cardroom {
namespace {

constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

Sums Min(const Sums& a, const Sums& b) {
  return {std::min(a.share, b.share), std::min(a.victims, b.victims),
          std::min(a.shifted_priorities, b.shifted_priorities)};
}

int64_t CardCeiling(const NodeState& node, int card, const Load& need, Load free, int64_t limit) {
  if (need.FitsIn(free)) return kNoVictims;
  for (const Tenant& tenant : node.TenantsOf(card)) {
    if (tenant.priority > limit) break;
    if (!tenant.leaving && need.FitsIn(free += tenant.load)) return tenant.priority;
  }
  return kHighest;
}

int64_t WantCeiling(const Search& search, const NodeState& node, const Want& want, int64_t deficit,
                    int64_t limit) {
  for (const Resident& resident : node.residents) {
    if (resident.priority > limit) break;
    if (!resident.leaving && (deficit -= want.FreedBy(search, node, resident)) <= 0) return resident.priority;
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

// What the cards lack in all, as a share. It counts where several members share a card.
int64_t ShareOfShortfall(const NodeState& node, const Ask& ask, const ContainerRequest& container,
                         int members, const Room& room) {
  int64_t least = kHighest;
  int64_t largest = 1;
  int64_t free = 0;
  ForEachBit(ask.AllowedCards(node), [&](int card) {
    least = std::min(least, NeedOn(node, card, *ask.On(node), container).memory);
    largest = std::max(largest, node.capacity[card].memory);
    free += std::max<int64_t>(room.cards[card].memory, 0);
  });
  const double shortfall = static_cast<double>(least) * members * container.cards - static_cast<double>(free);
  return node.any_doubted
             ? 0
             : static_cast<int64_t>(std::max(shortfall, 0.0) * 1000 / static_cast<double>(largest));
}

std::optional<Sums> ContainerBound(const NodeState& node, const Ask& ask, const ContainerRequest& container,
                                   int members, const Room& room, int64_t ceiling) {
  const int cards = FewestCards(node, ask, container, members);
  absl::InlinedVector<Sums, 8> bounds;
  ForEachBit(ask.AllowedCards(node), [&](int card) {
    const Load need = RoomFor(node, card, NeedOn(node, card, *ask.On(node), container));
    if (CardCeiling(node, card, need, room.cards[card], ceiling) == kHighest) return;
    bounds.push_back(*CardBound(node, card, need - room.cards[card], cards, [&](const Tenant& tenant) {
      return !tenant.leaving && tenant.priority <= ceiling;
    }));
  });
  if (std::ssize(bounds) < cards) return std::nullopt;
  Sums bound = RoundUp(SumOfSmallest(absl::MakeSpan(bounds), cards));
  if (members > 1) bound.share = std::max(bound.share, ShareOfShortfall(node, ask, container, members, room));
  return bound;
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

std::optional<int64_t> QuickCeiling(const Search& search, const NodeState& node, const Ask& ask,
                                    const Room& room, int64_t limit) {
  int64_t ceiling = kNoVictims;
  if (const GpuRequest* request = ask.On(node)) {
    for (const ContainerRequest& container : request->containers) {
      absl::InlinedVector<int64_t, 8> ceilings;
      ForEachBit(ask.AllowedCards(node), [&](int card) {
        const Load need = RoomFor(node, card, NeedOn(node, card, *request, container));
        const int64_t found = CardCeiling(node, card, need, room.cards[card], limit);
        if (found != kHighest) ceilings.push_back(found);
      });
      if (std::ssize(ceilings) < container.cards) return std::nullopt;
      if (container.cards > 1) std::ranges::sort(ceilings);
      ceiling =
          std::max(ceiling, container.cards > 1 ? ceilings[container.cards - 1] : std::ranges::min(ceilings));
    }
  }
  const Ask* const asks[] = {&ask};
  for (const Want& want : WantsOn(search, node, asks)) {
    const int64_t deficit = want.amount - want.In(room);
    if (deficit > 0) ceiling = std::max(ceiling, WantCeiling(search, node, want, deficit, limit));
  }
  return ceiling == kHighest ? std::nullopt : std::optional(ceiling);
}

std::optional<Sums> QuickBound(const Search& search, const NodeState& node, const Ask& ask, int members,
                               const Room& room, int64_t ceiling) {
  Sums bound;
  if (const GpuRequest* request = ask.On(node)) {
    for (const ContainerRequest& container : request->containers) {
      const std::optional<Sums> found = ContainerBound(node, ask, container, members, room, ceiling);
      if (!found) return std::nullopt;
      bound = Max(bound, *found);
    }
  }
  for (const Want& want : WantsOn(search, node, AskList(members, &ask))) {
    const int64_t deficit = want.amount - want.In(room);
    if (deficit <= 0) continue;
    Supplies supplies;
    for (const Resident& resident : node.residents) {
      if (resident.priority > ceiling) break;
      const int64_t amount = resident.leaving ? 0 : want.FreedBy(search, node, resident);
      if (amount > 0) supplies.push_back({amount, PartsOf(resident.share, resident.priority, 1)});
    }
    const std::optional<Sums> found = CoverBound(supplies, deficit);
    if (!found) return std::nullopt;
    bound = Max(bound, RoundUp(*found));
  }
  return bound;
}

}  // namespace cardroom
