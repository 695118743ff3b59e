// The cheapest victims that give a quota's shortfall back, beside those that make room on the nodes.
//
// It is a covering problem over the pods that count in the quota, solved by branch and bound. A limit that
// counts its targets only takes nothing from a node where no member goes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "core/search/victim_set.h"

namespace cardroom {

struct QuotaGoal {
  QuotaAmounts shortfall;
  std::vector<NodeId> targets;  // The nodes that take a member, in ascending order.
};

// What is still short once these pods are gone. Empty if nothing is.
QuotaAmounts StillShort(const SearchContext& search, const QuotaGoal& goal, absl::Span<const PodRef> gone);

class QuotaCover {
 public:
  // Null if the request has no shortfall.
  static std::unique_ptr<QuotaCover> For(SearchContext& search);
  explicit QuotaCover(SearchContext& search);

  struct Result {
    std::optional<std::vector<PodRef>> picks;  // To Take. Unset if none are within the cutoff.
    bool proven = true;
  };
  // The pods to add to `victims`, which it leaves as it was. It stops once search.used() passes `deadline`,
  // but not before it has followed its first choices to their end.
  Result Cheapest(VictimSet& victims, const QuotaGoal& goal, const Scope& scope, Cutoff cutoff,
                  int64_t deadline);

  // No addition to `victims` that meets the goal costs less. Nothing if there is none.
  std::optional<Sums> Bound(VictimSet& victims, const QuotaGoal& goal, const Scope& scope);
  // The most promising pod to add, if any would help.
  std::optional<PodRef> NextPick(VictimSet& victims, const QuotaGoal& goal, const Scope& scope);

  // The next two are for one pod on one node, and look at priorities alone.

  // No set of victims with a lower highest priority gives the shortfall back. Nothing if none does.
  std::optional<int64_t> Floor(NodeId target) const;
  // Raises a bound on what the room costs to one on the room and the quota, for a ceiling of at least Floor.
  Sums WithQuota(const Sums& room, NodeId target, int64_t ceiling);

 private:
  class Brancher;

  // A pod that may be evicted and counts in a quota that is short.
  struct Holder {
    PodRef pod;
    QuotaAmounts amounts;
  };

  // In the order of `holders_`, with what each gives toward this goal.
  std::vector<Holder> HoldersFor(const QuotaGoal& goal) const;
  // Positions in `holders_` of those that may count for the limit.
  const std::vector<int32_t>& HoldersOf(size_t limit, NodeId target) const;
  std::optional<int64_t> FloorOf(size_t limit, NodeId target) const;
  Sums BoundOf(size_t limit, NodeId target, int64_t ceiling) const;
  const Resident& resident(const Holder& holder) const {
    return search_.node(holder.pod.node).residents[holder.pod.resident];
  }

  SearchContext& search_;
  std::vector<Holder> holders_;  // The most promising first, and like ones side by side.
  std::vector<int32_t> all_;     // Every position in `holders_`.
  std::vector<std::vector<int32_t>> by_node_;
  bool targets_only_ = true;  // Every limit that is short counts its targets only.
  // For the limits that count every node.
  std::vector<std::optional<int64_t>> floors_;
  absl::flat_hash_map<std::pair<size_t, int64_t>, Sums> bounds_;  // By limit and ceiling.
};

}  // namespace cardroom
