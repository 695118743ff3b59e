// Victims on one node that each cost a given price and take nobody with them. It stands in for a VictimSet in
// node_search.h.
#pragma once

#include <cstdint>
#include <vector>

#include "core/search/victim_set.h"

namespace cardroom {

class PricedSet {
 public:
  static constexpr int64_t kNotForSale = -1;

  struct Mark {
    size_t taken = 0;
    CostSum cost_sum;
  };

  // From now on these are the prices, by resident. The set must be empty.
  void SetPrices(absl::Span<const int64_t> prices) { prices_ = prices; }
  CostKey KeyOfPrice(int64_t price) const { return scale_.KeyOf({price}); }
  int64_t PriceOf(const CostSum& cost_sum) const { return scale_.CostOf(cost_sum).lost_work; }

  Sums SumsOf(PodRef pod) const { return {prices_[pod.resident], 1}; }
  bool Available(PodRef pod, const Scope& /*scope*/) const {
    return prices_[pod.resident] != kNotForSale && StateOf(pod) == VictimSet::State::kFree;
  }
  VictimSet::State StateOf(PodRef pod) const {
    return std::ranges::find(taken_, pod) == taken_.end() ? VictimSet::State::kFree
                                                          : VictimSet::State::kTaken;
  }
  bool Take(PodRef pod, const Scope& /*scope*/) {
    taken_.push_back(pod);
    cost_sum_.key += scale_.KeyOf(SumsOf(pod));
    return true;
  }
  Mark mark() const { return {taken_.size(), cost_sum_}; }
  void Undo(const Mark& mark) {
    taken_.resize(mark.taken);
    cost_sum_ = mark.cost_sum;
  }

  const std::vector<PodRef>& taken() const { return taken_; }
  const CostSum& cost_sum() const { return cost_sum_; }
  const CostScale& scale() const { return scale_; }

 private:
  const CostScale scale_{{}, {}, {}};  // The price comes first in its keys, in the place of the lost work.
  absl::Span<const int64_t> prices_;
  std::vector<PodRef> taken_;
  CostSum cost_sum_;
};

}  // namespace cardroom
