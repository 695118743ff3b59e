// The cheapest victims that make room for some members on one node.
//
// Two nested branch-and-bound searches. The outer one assigns devices to claims and containers to cards, as
// if every possible victim were gone. Each assignment leaves deficits, on cards and in CPU, memory, pod count
// and the rest, and the inner one covers them: it takes the first open deficit and tries each pod that would
// reduce it, leaving out those tried before and their likes. Groups and budgets enter through the VictimSet's
// cost. Both are cut by bounds.h. Each set that makes room is then completed with what spread and attach
// limits need, and with what a quota needs (quota_cover.h). One that takes away an affinity is discarded.
#pragma once

#include <cstdint>

#include "core/fit/assigner.h"
#include "core/fit/search_rules.h"
#include "core/search/priced_set.h"
#include "core/search/quota_cover.h"
#include "core/search/victim_set.h"

namespace cardroom {

struct NodeGoal {
  NodeId node = 0;
  ClassSpan classes;  // The node must admit them.
  Horizon horizon = Horizon::kTakeover;
  int64_t ceiling = kNoVictims;
  Cutoff cutoff;                      // On the whole set's cost, with what it held before.
  const Surcharges* local = nullptr;  // As in Scope.
  int64_t steps = 0;                  // After this many it stops,
  bool insist = false;                // unless it has found nothing yet and this is set.
  QuotaCover* quota = nullptr;        // If set, the victims must meet `quota_goal` too.
  QuotaGoal quota_goal;
  // If there are any, these are all members so far, `classes` included, and all must keep their rules.
  // Otherwise only the rules of the node itself are looked at.
  absl::Span<const Seat> seats;
  Toll toll;  // Only for a set that begins empty.
};

struct NodeResult {
  bool found = false;
  bool proven = true;  // Nothing within the cutoff is cheaper than this, or exists if none was found.
  CostSum cost_sum;    // What the picks add to the set's cost.
  absl::InlinedVector<int32_t, 8> picks;  // The residents to Take.
  Assignment cards;
  std::vector<PodRef> other_picks;  // And these, which may be on any node.
};

// Pods in `victims` count as gone and paid for. Leaves `victims` as it was.
NodeResult SearchNode(SearchContext& search, VictimSet& victims, const NodeGoal& goal);

// The same at other prices. The goal has no quota.
NodeResult SearchNode(SearchContext& search, PricedSet& victims, const NodeGoal& goal);

// Takes the picks of a result. False as for VictimSet::Take.
bool TakePicks(NodeId node, const NodeResult& result, const Scope& scope, VictimSet& victims);

}  // namespace cardroom
