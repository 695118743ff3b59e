// Quick bounds for a gang: whether it can fit at all, and the lowest priority that its victims can stop at.
#pragma once

#include <optional>

#include "core/search/gang_greedy.h"
#include "core/search/gang_knapsack.h"

namespace cardroom {

class GangFloor {
 public:
  using Level = std::vector<int32_t>::const_iterator;

  // `victims` must be empty during each call. `quota` may be null.
  GangFloor(SearchContext& search, VictimSet& victims, QuotaCover* quota)
      : search_(search), victims_(victims), quota_(quota) {}

  // Whether the minimums would fit, each kind of member by itself, if every pod in the scope went.
  bool HasRoom(const Scope& scope, Horizon horizon = Horizon::kTakeover);
  // The lowest of SearchContext::VictimLevels with room and quota, where no group may cost more than `most`.
  Level Floor(CostKey most);
  // No plan with victims costs less. Nothing if there is none.
  std::optional<Cost> Bound(const std::optional<GangKnapsack>& knapsack);

  // The most members that any call has found room for.
  int placeable() const { return placeable_; }

 private:
  bool HasQuota(const Scope& scope);

  SearchContext& search_;
  VictimSet& victims_;
  QuotaCover* const quota_;
  int placeable_ = 0;
};

}  // namespace cardroom
