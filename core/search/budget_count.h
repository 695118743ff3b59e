// How many of a set of victims break a disruption budget.
//
// That is the fewest of them without which every budget would hold, so a victim counts once however many
// budgets select it. A pod under an exhausted budget is always one of those. For a budget that shares no pod
// with another it is the excess. Only where budgets overlap does it take a search.
#pragma once

#include <cstdint>
#include <vector>

#include "core/fit/search_context.h"

namespace cardroom {

// Grows by Add and shrinks by Remove, last in, first out. Give it only pods that have a budget.
class BudgetCount {
 public:
  explicit BudgetCount(SearchContext& search);

  // Returns whether the count rose. With `relaxed`, overlapping budgets are left out, and then adding other
  // pods first never makes a pod cheaper.
  bool Add(const Resident& pod, bool relaxed);
  void Remove(const Resident& pod);

  // Whether adding the pod would raise even the relaxed count.
  bool SurelyBreaks(const Resident& pod) const;
  // The relaxed count of these pods alone.
  int64_t LeastFor(const std::vector<const Resident*>& pods) const;
  // For a pod of the set: a budget of its own that the set exceeds, if any.
  const BudgetState* ExceededWith(const Resident& pod) const;

 private:
  struct Entry {
    const Resident* pod = nullptr;
    int32_t breaking = 0;  // Among this entry and those before it.
    bool left_out = false;
  };

  int32_t Allowed(BudgetId budget) const { return search_.view().budgets[budget]->allowed; }
  bool UnderExhausted(const Resident& pod) const;
  bool Exceeded(BudgetId budget) const { return use_[budget] > Allowed(budget); }
  void Charge(const Resident& pod, int change);
  std::vector<Entry*> WorthLeavingOut(BudgetId budget);
  bool HoldsWithout(int32_t count, int64_t deadline);

  SearchContext& search_;
  std::vector<int32_t> use_;        // By BudgetId, without the pods under an exhausted budget.
  std::vector<Entry> overlapping_;  // The other pods whose budgets overlap.
};

}  // namespace cardroom
