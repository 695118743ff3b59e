#include "core/cluster/suppose.h"

#include <algorithm>
#include <map>

#include "absl/hash/hash.h"
#include "core/cluster/node_builder.h"

namespace cardroom {
namespace {

// A view that is being changed.
class Supposition {
 public:
  explicit Supposition(const Request& request) : view_(*request.view), now_(request.now) {}

  void Evict(const Pod& victim) {
    NodeState* node = NodeNamed(victim.node);
    if (node == nullptr) return;
    const auto resident =
        std::ranges::find_if(node->residents, [&](const Resident& r) { return r.pod->uid == victim.uid; });
    if (resident == node->residents.end() || resident->leaving) return;
    resident->leaving = resident->claimed = true;
    resident->deadline = now_ + victim.grace_period;
    resident->quota_use = {};
    for (const BudgetId id : resident->budgets) {
      auto budget = std::make_shared<BudgetState>(*view_.budgets[id]);
      budget->allowed = std::max(budget->allowed - 1, 0);
      view_.budgets.Set(id, std::move(budget));
    }
    for (const GroupRef& ref : resident->group_refs) {
      auto group = std::make_shared<GroupState>(*view_.groups[ref.group]);
      ForEachBit(ref.quorums, [&](int i) { group->spare[i] = std::max(group->spare[i] - 1, 0); });
      view_.groups.Set(ref.group, std::move(group));
    }
  }

  // No search takes such a hold over.
  void Hold(const Placement& placement) {
    NodeState* node = NodeNamed(placement.node);
    if (node == nullptr) return;
    node->holds.push_back(RoomOf({}, {placement, HoldState::kWaiting}, *node));
    node->holds.back().pinned = true;
    const bool apart = node->any_apart;
    NoteConstraints(*placement.pod, *node);
    view_.nodes_with_apart += int{node->any_apart} - int{apart};
  }

  ViewPtr Finish() {
    for (auto& [id, node] : changed_) {
      const NodeState& before = *view_.nodes[id];
      if (!before.any_leaving && before.holds.empty()) view_.nodes_in_flux.push_back(id);
      SumResidents(node);
      SumRooms(node);
      view_.nodes.Set(id, std::make_shared<const NodeState>(std::move(node)));
    }
    std::ranges::sort(view_.nodes_in_flux, {}, [&](NodeId id) { return view_.index->rank[id]; });
    return std::make_shared<const View>(std::move(view_));
  }

 private:
  NodeState* NodeNamed(const std::string& name) {
    const std::optional<NodeId> id = view_.FindNode(name);
    return id ? &changed_.try_emplace(*id, *view_.nodes[*id]).first->second : nullptr;
  }

  View view_;
  const absl::Time now_;
  std::map<NodeId, NodeState> changed_;
};

}  // namespace

Request Suppose(const Request& request, absl::Span<const std::shared_ptr<const Decision>> plans) {
  Request supposing = request;
  Supposition supposition(request);
  const auto note = [&](const auto&... parts) {
    supposing.supposed = absl::HashOf(supposing.supposed, parts...);
  };
  for (const auto& plan : plans) {
    for (const Victim& victim : plan->victims) {
      supposition.Evict(*victim.pod);
      note(victim.pod->uid);
    }
    for (const Placement& placement : plan->placements) {
      supposition.Hold(placement);
      note(placement.pod->uid, placement.node, placement.CardIds());
    }
    for (const Basis::Quota& quota : plan->basis.quotas) {
      for (QuotaLimit& limit : supposing.quotas) limit.left -= limit.SameAs(quota.limit) ? quota.taken : 0;
    }
  }
  supposing.view = supposition.Finish();
  return supposing;
}

bool DependsOn(const Decision& plan, const Decision& other) {
  return std::ranges::any_of(other.victims, [&](const Victim& theirs) {
    const auto is_theirs = [&](const PodPtr& pod) { return pod->uid == theirs.pod->uid; };
    const auto awaits = [&](const Placement& p) { return std::ranges::any_of(p.awaited, is_theirs); };
    const auto breaks_their_group = [&](const Victim& own) {
      return !own.group.empty() && std::ranges::any_of(own.pod->groups, [&](const Membership& group) {
        return std::ranges::count(theirs.pod->groups, group.key, &Membership::key) > 0;
      });
    };
    return std::ranges::any_of(plan.placements, awaits) ||
           std::ranges::any_of(plan.victims, breaks_their_group);
  });
}

}  // namespace cardroom
