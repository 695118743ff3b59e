#include "core/cluster/suppose.h"

#include <algorithm>
#include <map>

#include "absl/hash/hash.h"
#include "core/cluster/node_builder.h"
#include "core/cluster/node_devices.h"
#include "core/cluster/node_holdings.h"

namespace cardroom {
namespace {

// A view that is being changed.
class Supposition {
 public:
  explicit Supposition(const Request& request) : view_(*request.view), now_(request.now) {
    if (view_.teams != nullptr)
      view_.team_use = team_use_ = std::make_shared<std::vector<TeamTally>>(*view_.team_use);
  }

  void Evict(const Pod& victim) {
    NodeState* node = NodeNamed(victim.node);
    if (node == nullptr) return;
    const auto resident =
        std::ranges::find_if(node->residents, [&](const Resident& r) { return r.pod->uid == victim.uid; });
    if (resident == node->residents.end() || resident->leaving) return;
    resident->leaving = resident->claimed = true;
    resident->deadline = now_ + victim.grace_period;
    Count(resident->quota_use.team, &TeamTally::running, -1);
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
  void AddHold(const Placement& placement) {
    NodeState* node = NodeNamed(placement.node);
    if (node == nullptr) return;
    AddHoldings(placement, *node);
    if (view_.teams != nullptr) Count(TeamUseOf(placement, *view_.teams, *node), &TeamTally::held, 1);
    node->holds.push_back(RoomOf({}, {placement, HoldState::kWaiting}, *node));
    node->holds.back().pinned = true;
    NoteHostPorts(*placement.pod, *node);
  }

  void RemoveHold(const Placement& placement, std::vector<QuotaLimit>& quotas) {
    NodeState* node = NodeNamed(placement.node);
    if (node == nullptr) return;
    const auto held = std::ranges::find_if(
        node->holds, [&](const HeldRoom& h) { return h.pod->uid == placement.pod->uid; });
    if (held == node->holds.end()) return;
    for (QuotaLimit& limit : quotas) limit.left += limit.AmountOf(*held->pod, held->quota_use);
    Count(held->quota_use.team, &TeamTally::held, -1);
    const auto position = held - node->holds.begin();
    std::erase_if(node->attached, [&](const AttachedVolume& a) { return a.held && a.user == position; });
    for (AttachedVolume& attached : node->attached)
      attached.user -= int{attached.held && attached.user > position};
    node->holds.erase(held);
  }

  ViewPtr Finish() {
    const size_t in_flux = view_.nodes_in_flux.size();
    for (auto& [id, node] : changed_) {
      const NodeState& before = *view_.nodes[id];
      if (!before.any_leaving && before.holds.empty()) view_.nodes_in_flux.push_back(id);
      SumResidents(node);
      SumRooms(node);
      view_.nodes.Set(id, std::make_shared<const NodeState>(std::move(node)));
    }
    if (view_.nodes_in_flux.size() > in_flux)
      std::ranges::sort(view_.nodes_in_flux, {}, [&](NodeId id) { return view_.index->rank[id]; });
    return std::make_shared<const View>(std::move(view_));
  }

 private:
  void Count(const TeamUse& use, int64_t TeamTally::*field, int sign) {
    if (view_.teams != nullptr) view_.teams->Count(use, field, sign, *team_use_);
  }

  NodeState* NodeNamed(const std::string& name) {
    const std::optional<NodeId> id = view_.FindNode(name);
    return id ? &changed_.try_emplace(*id, *view_.nodes[*id]).first->second : nullptr;
  }

  View view_;
  const absl::Time now_;
  std::map<NodeId, NodeState> changed_;
  std::shared_ptr<std::vector<TeamTally>> team_use_;  // That of `view_`.
};

}  // namespace

ViewPtr WithNodes(const View& view, std::vector<Node> nodes) {
  auto copy = std::make_shared<View>(view);
  absl::flat_hash_map<std::string, NodeId> added;
  for (Node& node : nodes) {
    const NodeId id =
        added.try_emplace(node.name, view.FindNode(node.name).value_or(copy->nodes.size())).first->second;
    const auto shared = std::make_shared<const Node>(std::move(node));
    NodeState state = EmptyNode(shared, InventoryOf(shared, nullptr), *copy);
    state.id = id;
    copy->nodes.Set(id, std::make_shared<const NodeState>(std::move(state)));
  }
  copy->index = BuildIndex(*copy);
  return copy;
}

void LeaveOutHolds(absl::Span<const Hold> holds, Request& request) {
  Supposition supposition(request);
  for (const Hold& hold : holds) supposition.RemoveHold(hold.placement, request.quotas);
  request.view = supposition.Finish();
}

Request Suppose(const Request& request, absl::Span<const DecisionPtr> plans) {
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
      supposition.AddHold(placement);
      note(placement.pod->uid, placement.node, placement.CardIds());
    }
    for (const Basis::Quota& quota : plan->basis.quotas) {
      for (QuotaLimit& limit : supposing.quotas) limit.left -= limit.SameAs(quota.limit) ? quota.taken : 0;
    }
  }
  supposing.view = supposition.Finish();
  return supposing;
}

bool DependsOn(const Plan& plan, const Plan& other) {
  return std::ranges::any_of(other.victims, [&](const Victim& theirs) {
    const auto is_theirs = [&](const PodPtr& pod) { return pod->uid == theirs.pod->uid; };
    const auto awaits = [&](const Placement& p) {
      return std::ranges::any_of(p.awaited, is_theirs) || std::ranges::any_of(p.awaited_elsewhere, is_theirs);
    };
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
