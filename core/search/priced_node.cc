#include "core/search/priced_node.h"

#include <algorithm>

#include "core/fit/fit.h"
#include "core/search/bounds.h"

namespace cardroom {

bool PricedNode::ListFillings(SearchContext& search, Horizon horizon, ClassSpan classes, size_t most) {
  const NodeState& node = search.node(node_);
  Room scratch;
  const bool all = Extend(search, search.RoomAt(node, horizon, scratch), classes, -1, most);
  if (!all) fillings_.clear();
  return all;
}

bool PricedNode::Extend(SearchContext& search, const Room& standing, ClassSpan classes, int smaller,
                        size_t most) {
  for (Assignment cards; !classes.empty(); classes.remove_prefix(1)) {
    const MemberClass* next = classes.front();
    ClassList more = smaller < 0 ? ClassList() : fillings_[smaller].classes;
    if (std::ranges::count(more, next) == next->most) continue;
    more.insert(std::ranges::upper_bound(more, next->id, {}, &MemberClass::id), next);
    search.Spend(1);
    const int64_t doubts = search.doubts();
    const Cause cause = Fit(search, search.node(node_), more, cleared_, cards, kStepsForAQuickFit);
    if (search.doubts() != doubts) return false;
    if (cause != Cause::kFits) continue;
    if (fillings_.size() >= most) return false;
    Lack lack = {};
    for (const NodeNeed& need : NodeNeedsOn(search.node(node_), more)) {
      if (need.kind == NodeNeed::Kind::kScalar) lack[need.index] = need.amount - need.In(standing);
      if (need.kind == NodeNeed::Kind::kCounter)
        lack[kCountedLack] += std::max<int64_t>(need.amount - need.In(standing), 0);
    }
    lack.back() = CardMemoryFor(search.node(node_), more) - CardMemoryIn(standing);
    fillings_.push_back({std::move(more), lack, smaller});
    if (!Extend(search, standing, classes, static_cast<int>(fillings_.size()) - 1, most)) return false;
  }
  return true;
}

void PricedNode::BoundByLack(const NodeState& node) {
  absl::InlinedVector<int64_t, 32> card_memory(prices_.size());
  for (const CardResident& on_card : node.card_residents)
    card_memory[on_card.resident] += on_card.load.memory;
  const auto freed_by = [&](size_t i, size_t kind) {
    const Resident& resident = node.residents[i];
    if (kind != kCountedLack) return kind < kScalarCount ? resident.scalars[kind] : card_memory[i];
    int64_t sum = 0;
    for (const CounterUse& use : node.CountersOf(static_cast<int>(i)))
      sum += use.counter >= node.counted.front().counter ? use.amount : 0;
    return sum;
  };
  CoverCurve curve;
  for (size_t kind = 0; kind < Lack().size(); ++kind) {
    if (std::ranges::none_of(fillings_, [&](const Filling& filling) { return filling.lack[kind] > 0; }))
      continue;
    curve.Clear();
    for (size_t i = 0; i < prices_.size(); ++i) {
      if (prices_[i] != PricedSet::kNotForSale) curve.Add(freed_by(i, kind), prices_[i]);
    }
    curve.Sort();
    for (Filling& filling : fillings_)
      filling.least = std::max(filling.least, static_cast<int64_t>(curve.LeastFor(filling.lack[kind])));
  }
}

void PricedNode::SetPrices(const NodeState& node, absl::Span<const int64_t> prices) {
  if (!std::ranges::equal(prices, prices_)) {
    int64_t fall = 0;
    bool more_for_sale = false;
    for (size_t i = 0; i < prices_.size(); ++i) {
      if (prices[i] == PricedSet::kNotForSale) continue;
      more_for_sale = more_for_sale || prices_[i] == PricedSet::kNotForSale;
      fall += std::max<int64_t>(prices_[i] - prices[i], 0);
    }
    prices_.assign(prices.begin(), prices.end());
    for (Filling& filling : fillings_) {
      filling.least = more_for_sale ? 0 : std::max<int64_t>(filling.least - fall, 0);
      filling.searched = false;
    }
    BoundByLack(node);
  }
  for (Filling& filling : fillings_) {
    if (filling.smaller >= 0) filling.least = std::max(filling.least, fillings_[filling.smaller].least);
  }
}

void PricedNode::Search(SearchContext& search, PricedSet& victims, Horizon horizon, int filling,
                        int64_t too_much) {
  constexpr int kMostSteps = 2400;
  Filling& own = fillings_[filling];
  victims.SetPrices(prices_);
  NodeResult result = SearchNode(search, victims,
                                 {.node = node_,
                                  .classes = own.classes,
                                  .horizon = horizon,
                                  .cutoff = {victims.KeyOfPrice(too_much)},
                                  .steps = own.steps});
  if (!result.proven) own.steps = std::min(2 * own.steps, kMostSteps);
  if (result.proven) own.least = result.found ? victims.PriceOf(result.cost_sum) : too_much;
  own.searched = result.found || !result.proven;
  own.result = result.found ? std::make_unique<NodeResult>(std::move(result)) : nullptr;
}

}  // namespace cardroom
