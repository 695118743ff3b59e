// A plan as searches hold it, by positions in the view.
#pragma once

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/search/node_search.h"

namespace cardroom {

// The members that go to one node.
struct NodePlan {
  NodeId node = 0;
  ClassList classes;
  Assignment cards;  // Fits the node's room at the plan's horizon, once its victims are gone.

  ClassList With(const MemberClass& member_class) const;
  // Takes these members, in any order, in place of its own if they fit the room. `steps` is as in Fit.
  bool Place(SearchContext& search, ClassList members, const Room& room, int64_t steps);
  void Remove(const NodeState& state, size_t member);
};

// Their nodes, in ascending order. A target is a node that takes a member.
std::vector<NodeId> TargetsOf(absl::Span<const NodePlan> node_plans);

std::vector<Seat> SeatsOf(absl::Span<const NodePlan> node_plans);
// Whether members that each node has room for keep their affinity, spread and volumes.
bool KeepRules(SearchContext& search, Horizon horizon, absl::Span<const NodePlan> node_plans,
               absl::Span<const PodRef> victims);

struct CandidatePlan {
  Horizon horizon = Horizon::kNow;
  std::vector<NodePlan> node_plans;  // A node appears once.
  std::vector<PodRef> victims;       // Whole, as a VictimSet leaves it.
  Cost cost;
  CostKey key = 0;   // Of `cost`.
  float liking = 0;  // For one pod: of its node.

  void SetVictims(const VictimSet& set);
};

// What every search returns.
struct SearchResult {
  std::optional<CandidatePlan> best;
  Cost bound;           // Where the search was cut short: no plan costs less.
  bool proven = false;  // Set by gang_branch.h and gang_solver.h. A SearchContext says if all was exact.
  int placeable = 0;    // For a gang: for how many members room was found.
};

// By cost, then by liking, then by the names of the victims and of the nodes.
bool Better(const CandidatePlan& a, const CandidatePlan& b, const View& view);

// Improves `best` with the plans that `solve` finds.
//
// The highest victim priority ranks between the violations and the rest of the cost, and is not additive. So
// it is fixed as a ceiling, and `solve` returns the plan of the lowest cost within a ceiling and a cutoff.
// The lowest ceiling that may work, `floor`, is tried first, and ends it if no budget is exceeded.
// Otherwise the highest, `limit`, gives the fewest violations, and the ceiling is then lowered for as long as
// that number can be kept.
void DescendPriorities(int64_t floor, int64_t limit, const View& view,
                       absl::FunctionRef<std::optional<CandidatePlan>(int64_t ceiling, Cutoff cutoff)> solve,
                       std::optional<CandidatePlan>& best);

}  // namespace cardroom
