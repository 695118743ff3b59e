// Quick plans for a gang, one member at a time. For like members they find a plan wherever room allows one.
#pragma once

#include <vector>

#include "core/search/candidate_plan.h"

namespace cardroom {

// How far some placed members go toward a gang's minimums.
class Tally {
 public:
  explicit Tally(const SearchContext& search) : missing_(search.needs()), placed_(search.classes().size()) {}

  void Add(const MemberClass& member_class, int count);
  bool Helps(const MemberClass& member_class) const;     // One more exists, and some need of it is not met.
  bool CanSpare(const MemberClass& member_class) const;  // Its needs would be met with one fewer.
  bool done() const;
  int placed(const MemberClass& member_class) const { return placed_[member_class.id]; }
  int total() const;

 private:
  std::vector<int32_t> missing_;
  std::vector<int> placed_;
};

// Takes out the members that the minimums can do without, and the nodes that are then empty. Returns whether
// the minimums are met.
bool DropSpareMembers(const SearchContext& search, std::vector<NodePlan>& node_plans);

// Fills the nodes that score the highest with the room that they have now, then with that of each later
// horizon.
SearchResult PackGang(SearchContext& search, Horizon horizon);

// Gives each member the node where it adds the least to the victims so far. Groups and budgets are paid for
// as they are met. The first members get what their quota has left, and each later one frees its own part.
// After `steps` it no longer looks for the cheapest node, only for a possible one. `quota` may be null.
SearchResult GreedyVictims(SearchContext& search, VictimSet& victims, QuotaCover* quota, int64_t ceiling,
                           Cutoff cutoff, int64_t steps);

}  // namespace cardroom
