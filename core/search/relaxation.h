// A gang's problem with the ties between nodes cut, which makes it separable and its optimum a lower bound.
//
// Beside the victims that are already fixed, each node pays only for its own pods: a broken group loses
// just its members there, and a budget's whole allowance, like a team's surplus, is open to every node. A
// group's members on nodes that the gang cannot use are shared out as a surcharge among its other nodes. The
// cheapest set for each node and pattern (node_search.h) then goes into a knapsack (gang_knapsack.h). Those
// sets are worked out lazily, in the order of their bounds, and are kept while the fixed victims change. Of
// affinity and spread it knows only what rules a node out, or limits the members in a domain.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/search/gang_knapsack.h"
#include "core/search/node_search.h"
#include "core/search/team_bounds.h"

namespace cardroom {

class Relaxation {
 public:
  // One node taking one pattern.
  struct Option {
    NodeId node = 0;
    Pattern pattern = 0;
    CostKey bound = 0;  // kNoKey if it is impossible.
    bool solved = false;
    NodeResult result;
  };
  struct Solution {
    std::vector<const Option*> options;  // Valid until the next call.
    CostSum cost_sum;                    // With the fixed victims.
  };

  // `victims` must be empty, and is where the caller fixes them.
  Relaxation(SearchContext& search, VictimSet& victims, const GangKnapsack& knapsack, Horizon horizon,
             int64_t ceiling);

  // Nothing if there is no solution within the cutoff, which may only fall, or if search.used() passed
  // `deadline`.
  std::optional<Solution> Solve(const Cutoff& cutoff, int64_t deadline);
  // Whether every answer so far was exact.
  bool exact() const { return exact_; }
  // A bound from what is known, with no further search, while no victim is fixed.
  CostKey Bound();

  // The nodes that can take a member, by name.
  const std::vector<NodeId>& nodes() const { return nodes_; }

  // Makes every solution put a member on the node, or none. With nothing, either will do. Returns what held
  // before.
  std::optional<bool> Fix(NodeId node, std::optional<bool> is_target);
  // Keeps these options out of every solution, or lets them in again.
  void Ban(absl::Span<const Option* const> options, bool banned);
  bool any_restricted() const { return !banned_.empty() || !fixed_.empty(); }
  // The node's other options that are not banned.
  std::vector<const Option*> RivalsOf(const Option& option) const;
  // Whether every solution has this option.
  bool IsFixed(const Option& option) const {
    return fixed_.contains(option.node) && RivalsOf(option).empty();
  }
  // Those of nodes() that may still take a member.
  std::vector<NodeId> OpenNodes() const;

  // Call this after taking victims beyond `mark`. Forbidding needs no call.
  void NoteTaken(const VictimSet::Mark& mark);
  // What was worked out since a checkpoint must be forgotten when the victims are undone.
  size_t checkpoint() const { return trail_.size(); }
  void Rewind(size_t checkpoint);

 private:
  void AddOptions(NodeId id);
  void AddPatterns(NodeId id, const std::vector<std::vector<Sums>>& bounds, size_t member_class,
                   Pattern pattern, Sums bound);
  void ShareOutGroups();
  Option& Change(int32_t option);
  bool IsOpen(const Option& option);
  std::optional<int32_t> RuleThatLimitsDomains() const;
  bool StillRight(const Option& option, const Cutoff& cutoff);
  void Evaluate(int32_t option, const Cutoff& cutoff, int64_t deadline);
  bool Shortlist(const std::vector<int32_t>& options, bool required, const Cutoff& cutoff, int64_t deadline,
                 std::vector<Bid>& bids);
  Bid BidOf(int32_t option, CostSum cost_sum) const;

  SearchContext& search_;
  VictimSet& victims_;
  const GangKnapsack& knapsack_;
  const Horizon horizon_;
  const int64_t ceiling_;
  const std::optional<TeamScreen> teams_;
  bool exact_ = true;
  bool complete_ = true;  // Every node's options are listed.

  std::vector<NodeId> nodes_;
  std::vector<Option> options_;
  absl::flat_hash_map<NodeId, std::pair<int32_t, int32_t>> options_of_node_;
  std::vector<std::vector<int32_t>> by_pattern_;
  Surcharges surcharges_;
  std::map<NodeId, bool> fixed_;
  absl::flat_hash_set<const Option*> banned_;
  std::vector<std::pair<int32_t, Option>> trail_;
};

}  // namespace cardroom
