// A set of victims that is always whole: taking a pod beyond what its group can spare takes the group.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/fit/search_context.h"
#include "core/model/cost.h"
#include "core/search/budget_count.h"
#include "core/search/team_losses.h"

namespace cardroom {

using Surcharges = absl::flat_hash_map<GroupId, CostKey>;

// The limits within which pods are taken.
struct Scope {
  int64_t ceiling = std::numeric_limits<int32_t>::max();  // The highest priority allowed.
  CostKey most = kNoKey;                                  // A group that alone costs more is not broken.
  // If set, a broken group loses only its members on `node`, the cost rises by its surcharge, and
  // budgets that overlap cost nothing. That relaxes the problem: see relaxation.h.
  const Surcharges* local = nullptr;
  NodeId node = 0;
};

// Grows by Take and shrinks by Undo, last in, first out.
class VictimSet {
 public:
  struct Mark {
    size_t taken = 0;
    size_t broken = 0;
    CostSum cost_sum;
    int64_t top = kNoVictims;
  };

  explicit VictimSet(SearchContext& search);

  // Takes a pod that may be evicted, with all that must go with it. False if that is not allowed: a
  // protection, a forbidden pod, the scope, a hard budget, a guarantee, the most victims. The set must then
  // be undone.
  bool Take(PodRef pod, const Scope& scope);
  // The same for all of a group.
  bool TakeGroup(GroupId group, const Scope& scope);
  Mark mark() const { return {taken_.size(), broken_.size(), cost_sum_, top_}; }
  void Undo(const Mark& mark);

  // A forbidden pod cannot be taken, nor can its groups be broken. Calls must alternate for a pod.
  void Forbid(PodRef pod, bool forbidden);

  enum class State : uint8_t { kFree, kTaken, kForbidden };
  State StateOf(PodRef pod) const {
    return first_state_[pod.node] < 0 ? State::kFree : states_[first_state_[pod.node] + pod.resident];
  }
  // Whether Take has a chance: it is free, not protected, and needs no group broken, budget exceeded or
  // guarantee cut into that cannot be.
  bool Available(PodRef pod, const Scope& scope);

  // Whether taking it would break a group that cannot be broken.
  bool TiedDown(PodRef pod, const Scope& scope);

  const std::vector<PodRef>& taken() const { return taken_; }
  const std::vector<GroupId>& broken() const { return broken_; }
  const CostSum& cost_sum() const { return cost_sum_; }
  Cost cost() const { return scale_.CostOf(cost_sum_, top_); }
  const CostScale& scale() const { return scale_; }
  const Resident& resident(PodRef pod) const { return search_.node(pod.node).residents[pod.resident]; }
  Sums SumsOf(PodRef pod) const { return scale_.SumsOf(resident(pod)); }
  CostKey KeyOf(const Resident& who) const { return scale_.KeyOf(scale_.SumsOf(who)); }

  // For a pod of a broken group: the group whose breaking set that off.
  std::optional<GroupId> BrokenWith(PodRef pod);
  const BudgetCount& budgets() const { return budgets_; }
  const TeamLosses& team_losses() const { return team_losses_; }
  // What all of the group's members cost together.
  CostKey WholeCost(GroupId group) { return Study(group).whole; }

 private:
  struct Group {
    absl::InlinedVector<int32_t, 4> spare;  // What is left; negative once exceeded.
    bool broken = false;
    GroupId root = 0;
    int32_t forbidden = 0;
    // Found out when first needed.
    bool studied = false;
    bool is_protected = false;
    bool has_cards = false;  // Only where there are teams.
    int64_t top = kNoVictims;
    CostKey whole = 0;
  };

  Group& GroupAt(GroupId id);
  Group& Study(GroupId id);
  bool Breakable(GroupId id, const Scope& scope);
  void SetState(PodRef pod, State state);
  void Count(const Resident& who, int change);
  void Add(PodRef pod, const Scope& scope);
  bool Break(GroupId id, GroupId root, const Scope& scope);
  bool GoesWithCards(const Resident& who, const Scope& scope);
  bool Complete(size_t first, const Scope& scope);

  SearchContext& search_;
  const CostScale& scale_;
  std::vector<int32_t> first_state_;  // By NodeId; -1 until a pod there has a state.
  std::vector<State> states_;
  BudgetCount budgets_;
  TeamLosses team_losses_;
  std::vector<int32_t> group_slots_;  // By GroupId; -1 until it is in `groups_`.
  std::deque<Group> groups_;
  std::vector<PodRef> taken_;
  std::vector<GroupId> broken_;
  CostSum cost_sum_;
  int64_t top_ = kNoVictims;
};

// Calls `visit(PodRef, const Resident&)` for the group's members on the node that are not leaving.
template <typename Visit>
void ForEachMember(const NodeState& node, NodeId id, GroupId group, Visit visit) {
  for (int32_t i = 0; i < std::ssize(node.residents); ++i) {
    const Resident& resident = node.residents[i];
    for (const GroupRef& ref : resident.group_refs) {
      if (ref.group == group && !resident.leaving) visit(PodRef{id, i}, resident);
    }
  }
}

}  // namespace cardroom
