// Lower bounds on what it costs to free an amount. They let a search skip nodes and branches.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "core/fit/search_context.h"
#include "core/model/cost.h"

namespace cardroom {

// Bounds of several cards are added up, so a pod that is on several is split among them. These are Sums in
// units of 1/840, which is exact for up to eight parts.
inline constexpr int64_t kParts = 840;

inline Sums Min(const Sums& a, const Sums& b) {
  return {std::min(a.work, b.work), std::min(a.victims, b.victims),
          std::min(a.shifted_priorities, b.shifted_priorities)};
}

inline Sums RoundUp(const Sums& parts) {
  return {DivideUp(parts.work, kParts), DivideUp(parts.victims, kParts),
          DivideUp(parts.shifted_priorities, kParts)};
}

// A pod that would free `amount`, and its cost in parts.
struct Supply {
  int64_t amount = 0;
  Sums cost;
};
using Supplies = absl::InlinedVector<Supply, 24>;

// What a victim costs on each of `split` cards.
inline Sums PartsOf(const Sums& whole, int split = 1) {
  const int64_t parts = split == 1 ? kParts : kParts / split;
  return {whole.work * parts, whole.victims * parts, whole.shifted_priorities * parts};
}

// Each sum of any subset that frees `deficit` is at least this; nothing if there is no such subset. The pods
// that cannot be done without count in full, and the rest as a fractional knapsack.
std::optional<Sums> CoverBound(const Supplies& supplies, int64_t deficit);

// What a part of each of some pods would cost, if parts could be evicted.
class CoverCurve {
 public:
  void Clear() { steps_.clear(); }
  void Add(int64_t amount, int64_t cost) {
    if (amount > 0) steps_.push_back({static_cast<double>(cost) / static_cast<double>(amount), amount});
  }
  // Call it between Add and LeastFor.
  void Sort() { std::ranges::sort(steps_, {}, &Step::rate); }
  // No subset of the pods that frees the amount costs less.
  double LeastFor(int64_t amount) const;

 private:
  struct Step {
    double rate;
    int64_t amount;
  };
  absl::InlinedVector<Step, 24> steps_;
};

// The memory that the members' containers need at least, over all of the node's cards.
int64_t CardMemoryFor(const NodeState& node, ClassSpan classes);
int64_t CardMemoryIn(const Room& room);

// CoverBound for one card, in all three of its dimensions, from the card's residents for which
// `open(on_card)` holds. `prices.SumsOf(on_card)` says what they cost. At most `cards` cards' bounds are to
// be added up.
template <typename Open>
std::optional<Sums> CardBound(const NodeState& node, int card, const Load& deficit, int cards,
                              const auto& prices, Open open) {
  Sums bound;
  Supplies supplies;
  const auto cover = [&](auto Load::*dimension) {
    if (deficit.*dimension <= 0) return true;
    supplies.clear();
    for (const CardResident& on_card : node.ResidentsOn(card)) {
      if (on_card.load.*dimension <= 0 || !open(on_card)) continue;
      supplies.push_back(
          {on_card.load.*dimension, PartsOf(prices.SumsOf(on_card), std::min<int>(on_card.span, cards))});
    }
    const std::optional<Sums> found = CoverBound(supplies, deficit.*dimension);
    if (found) bound = Max(bound, *found);
    return found.has_value();
  };
  return cover(&Load::memory) && cover(&Load::cores) && cover(&Load::slots) ? std::optional(bound)
                                                                            : std::nullopt;
}

// Likewise for the counters of a card with a geometry: what the pods cost that cannot be done without.
// `deficit(counter)` takes a position in Room::counters, and is 0 for a counter of which nothing is needed.
template <typename Deficit, typename Open>
std::optional<Sums> CounterBound(const NodeState& node, int card, Deficit deficit, int cards,
                                 const auto& prices, Open open) {
  const int first = node.first_counter[card];
  const int end = node.first_counter[card + 1];
  std::array<int64_t, kMaxCountersPerCard> slack;
  for (int counter = first; counter < end; ++counter) slack[counter - first] = -deficit(counter);
  const auto each_use = [&](const CardResident& on_card, auto visit) {
    if (!open(on_card)) return;
    for (const CounterUse& use : node.CountersOf(on_card.resident)) {
      if (use.counter >= first && use.counter < end) visit(use.amount, slack[use.counter - first]);
    }
  };
  for (const CardResident& on_card : node.ResidentsOn(card))
    each_use(on_card, [](int64_t amount, int64_t& left) { left += amount; });
  if (std::any_of(slack.begin(), slack.begin() + (end - first), [](int64_t left) { return left < 0; }))
    return std::nullopt;
  Sums bound;
  for (const CardResident& on_card : node.ResidentsOn(card)) {
    bool needed = false;
    each_use(on_card, [&](int64_t amount, const int64_t& left) { needed = needed || amount > left; });
    if (needed) bound += PartsOf(prices.SumsOf(on_card), std::min<int>(on_card.span, cards));
  }
  return bound;
}

// The sums of the `count` smallest lost works, victims and priorities of `bounds`, each for itself. Reorders
// them.
Sums SumOfSmallest(absl::Span<Sums> bounds, int count);

// The next two look at priorities alone, not at other protections, groups or budgets. The node must admit the
// member class.

// No set of victims with a lower highest priority makes room for one member. kNoVictims if it may need none,
// and nothing if no set up to `limit` will do.
std::optional<int64_t> QuickCeiling(const NodeState& node, const MemberClass& member_class, const Room& room,
                                    int64_t limit);

// No set of victims up to `ceiling` that makes room for that many members costs less. Nothing if there is
// none.
std::optional<Sums> QuickBound(const CostScale& scale, const NodeState& node, const MemberClass& member_class,
                               int members, const Room& room, int64_t ceiling);

}  // namespace cardroom
