#include "core/search/gang_floor.h"

#include <algorithm>

#include "core/fit/fit.h"
#include "core/search/bounds.h"
#include "core/search/relaxation.h"

namespace cardroom {

bool GangFloor::HasRoom(const Scope& scope, Horizon horizon) {
  Tally tally(search_);
  Room room;
  for (const MemberClass& member_class : search_.classes()) {
    for (const NodeId id : search_.nodes()) {
      if (!tally.Helps(member_class)) break;
      const NodeState& node = search_.node(id);
      if (member_class.Admit(id, node) != Cause::kFits) continue;
      const Room& standing = search_.RoomAt(node, horizon, room);
      ClassList classes = {&member_class};
      if (!QuickCeiling(node, member_class, standing, scope.ceiling) ||
          search_.ObstaclesOn(node, classes, horizon).fixed)
        continue;
      room = standing;
      for (int32_t i = 0; i < std::ssize(node.residents); ++i) {
        if (victims_.Available({id, i}, scope)) node.Free(i, room);
      }
      for (Assignment cards;
           tally.Helps(member_class) && search_.RulesMayAllow(id, classes, horizon, scope.ceiling) &&
           Fit(search_, node, classes, room, cards) == Cause::kFits;
           classes.push_back(&member_class)) {
        tally.Add(member_class, 1);
      }
    }
  }
  placeable_ = std::max(placeable_, tally.total());
  return tally.done();
}

// Whether the pods in the scope hold as much quota as is short.
bool GangFloor::HasQuota(const Scope& scope) {
  if (quota_ == nullptr) return true;
  QuotaGoal anywhere{search_.request().shortfall, search_.view().index->order};
  std::ranges::sort(anywhere.targets);
  return quota_->Bound(victims_, anywhere, scope).has_value();
}

GangFloor::Level GangFloor::Floor(CostKey most) {
  return std::ranges::partition_point(search_.VictimLevels(), [&](int32_t level) {
    return !HasQuota({level, most}) || !HasRoom({level, most});
  });
}

std::optional<Cost> GangFloor::Bound(const std::optional<GangKnapsack>& knapsack) {
  const auto none = search_.VictimLevels().end();
  auto floor = Floor(kOneViolation - 1);
  const CostKey violations = floor == none ? kOneViolation : 0;
  if (floor == none && !search_.request().settings.hard_budgets) floor = Floor(kNoKey);
  if (floor == none) return std::nullopt;
  const CostKey sums =
      knapsack ? Relaxation(search_, victims_, *knapsack, Horizon::kTakeover, *floor).Bound() : 0;
  return search_.scale().BoundOf(violations + (sums == kNoKey ? 0 : sums), *floor);
}

}  // namespace cardroom
