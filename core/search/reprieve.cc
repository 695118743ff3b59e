#include "core/search/reprieve.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_set.h"
#include "core/fit/fit.h"
#include "core/fit/protection.h"
#include "core/search/domain_search.h"

namespace cardroom {
namespace {

class Repriever {
 public:
  Repriever(SearchContext& search, const CandidatePlan& candidate)
      : search_(search),
        victims_(search),
        horizon_(candidate.horizon),
        gone_(candidate.victims.begin(), candidate.victims.end()),
        targets_(search.classes().size()) {
    for (const NodePlan& node_plan : candidate.node_plans) node_plans_[Rank(node_plan.node)] = node_plan;
    for (const PodRef pod : candidate.victims) nodes_with_victims_.insert(pod.node);
    for (const NodePlan& node_plan : candidate.node_plans) {
      for (const MemberClass* member_class : node_plan.classes) FindTargets(*member_class);
    }
  }

  // Spares all of the pods, moving members if it must, or changes nothing.
  bool SpareAll(absl::Span<const PodRef> pods) {
    std::map<int32_t, NodePlan> before;
    ClassList homeless;
    for (const PodRef pod : pods) gone_.erase(pod);
    bool fits = true;
    for (const PodRef pod : pods) {
      const auto found = node_plans_.find(Rank(pod.node));
      if (!fits || found == node_plans_.end() || !before.insert(*found).second) continue;
      fits = MakeWay(found->second, homeless);
    }
    const auto rehouse = [&](const MemberClass* member_class) { return Rehouse(*member_class, before); };
    if (fits && std::ranges::all_of(homeless, rehouse) && WithinQuotaAndRules()) {
      for (const auto& [rank, old] : before) {
        if (node_plans_[rank].classes.size() < old.classes.size()) AddTarget(old.node);
      }
      return true;
    }
    gone_.insert(pods.begin(), pods.end());
    for (auto& [rank, node_plan] : before) node_plans_[rank] = std::move(node_plan);
    return false;
  }

  // Of a group that goes whole, keeps only the pods that are in the way, and what must go with those.
  void SpareSome(absl::Span<const PodRef> pods) {
    for (const PodRef& pod : pods) SpareAll({&pod, 1});
    const VictimSet& whole = Close(pods);
    gone_.insert(whole.taken().begin(), whole.taken().end());
  }

  // Those of `pods` that are still victims, and all that must go with them.
  VictimSet& Close(absl::Span<const PodRef> pods) {
    victims_.Undo({});
    for (const PodRef pod : pods) {
      if (gone_.contains(pod)) victims_.Take(pod, {});
    }
    return victims_;
  }

  std::vector<NodePlan> node_plans() const {
    std::vector<NodePlan> placed;
    for (const auto& [rank, node_plan] : node_plans_) {
      if (!node_plan.classes.empty()) placed.push_back(node_plan);
    }
    return placed;
  }

 private:
  int32_t Rank(NodeId node) const { return search_.view().index->rank[node]; }

  bool WithinQuotaAndRules() {
    const QuotaAmounts& shortfall = search_.request().shortfall;
    if (shortfall.empty() && search_.rules() == nullptr) return true;
    const std::vector<PodRef> gone(gone_.begin(), gone_.end());
    const std::vector<NodePlan> placed = node_plans();
    return (shortfall.empty() || StillShort(search_, {shortfall, TargetsOf(placed)}, gone).empty()) &&
           KeepRules(search_, horizon_, placed, gone);
  }

  // Takes members off the node until the rest fit, and only such as have room elsewhere.
  bool MakeWay(NodePlan& node_plan, ClassList& homeless) {
    ClassList staying = node_plan.classes;
    if (Place(node_plan, staying)) return true;
    for (;;) {
      std::optional<size_t> last;
      for (size_t i = staying.size(); i-- > 0;) {
        if (targets_[staying[i]->id]->empty() || (last && staying[*last] == staying[i])) continue;
        ClassList rest = staying;
        rest.erase(rest.begin() + i);
        if (Place(node_plan, rest)) {
          homeless.push_back(staying[i]);
          return true;
        }
        last = i;
      }
      if (!last) return false;
      homeless.push_back(staying[*last]);
      staying.erase(staying.begin() + *last);
    }
  }

  // Gives the node these members, if they fit.
  bool Place(NodePlan& node_plan, const ClassList& classes) {
    if (classes.empty()) {
      node_plan = {node_plan.node};
      return true;
    }
    const NodeState& node = search_.node(node_plan.node);
    const Obstacles obstacles = search_.ObstaclesOn(node, classes, horizon_);
    const auto stays = [&](int i) {
      return !node.residents[i].leaving && !gone_.contains(PodRef{node_plan.node, i});
    };
    if (obstacles.fixed || std::ranges::any_of(obstacles.residents, stays)) return false;
    room_ = search_.RoomAt(node, horizon_, room_);
    for (int i = 0; i < std::ssize(node.residents) && nodes_with_victims_.contains(node_plan.node); ++i) {
      if (gone_.contains(PodRef{node_plan.node, i})) node.Free(i, room_);
    }
    return node_plan.Place(search_, classes, room_, kStepsForOneFit);
  }

  NodePlan NodePlanOn(NodeId node) const {
    const auto found = node_plans_.find(Rank(node));
    return found == node_plans_.end() ? NodePlan{node} : found->second;
  }

  // Notes the nodes that have room for one more such member.
  void FindTargets(const MemberClass& member_class) {
    std::optional<std::vector<NodeId>>& targets = targets_[member_class.id];
    if (targets) return;
    targets.emplace();
    ForEachNode(search_.view(), search_.nodes(), [&](NodeId id) {
      if (member_class.Admit(id, search_.node(id)) != Cause::kFits ||
          !search_.RulesMayAllow(id, {&member_class}, horizon_, HighestVictimPriority(search_.request())))
        return;
      NodePlan node_plan = NodePlanOn(id);
      if (Place(node_plan, node_plan.With(member_class))) targets->push_back(id);
    });
  }

  // For a node that members have left.
  void AddTarget(NodeId node) {
    for (std::optional<std::vector<NodeId>>& targets : targets_) {
      if (targets && std::ranges::count(*targets, node) == 0) targets->insert(targets->begin(), node);
    }
  }

  bool Rehouse(const MemberClass& member_class, std::map<int32_t, NodePlan>& before) {
    std::vector<NodeId>& targets = *targets_[member_class.id];
    for (size_t i = targets.size(); i-- > 0;) {
      const NodePlan old = NodePlanOn(targets[i]);
      NodePlan node_plan = old;
      if (member_class.Admit(old.node, search_.node(old.node)) == Cause::kFits &&
          Place(node_plan, old.With(member_class))) {
        before.try_emplace(Rank(old.node), old);
        node_plans_[Rank(old.node)] = std::move(node_plan);
        return true;
      }
      if (!before.contains(Rank(old.node)) && !nodes_with_victims_.contains(old.node))
        targets.erase(targets.begin() + i);
    }
    return false;
  }

  SearchContext& search_;
  VictimSet victims_;
  const Horizon horizon_;
  absl::flat_hash_set<PodRef> gone_;
  absl::flat_hash_set<NodeId> nodes_with_victims_;
  std::map<int32_t, NodePlan> node_plans_;  // By the node's rank.
  std::vector<std::optional<std::vector<NodeId>>> targets_;
  Room room_;
};

struct Unit {
  CostKey key = 0;
  std::vector<PodRef> pods;
};

// Each group that goes whole, and each other victim, the costliest first.
std::vector<Unit> UnitsOf(VictimSet& victims) {
  std::vector<Unit> units;
  absl::flat_hash_map<GroupId, size_t> unit_of;
  for (const PodRef pod : victims.taken()) {
    const std::optional<GroupId> group = victims.BrokenWith(pod);
    const size_t unit = group ? unit_of.try_emplace(*group, units.size()).first->second : units.size();
    if (unit == units.size()) units.emplace_back();
    units[unit].key += victims.KeyOf(victims.resident(pod));
    units[unit].pods.push_back(pod);
  }
  std::ranges::stable_sort(units, std::greater(), &Unit::key);
  return units;
}

void SpareOneByOne(SearchContext& search, CandidatePlan& candidate) {
  // Sparing part of a group can leave single victims that are spare in their turn.
  for (size_t before = candidate.victims.size() + 1; candidate.victims.size() < before;) {
    before = candidate.victims.size();
    Repriever repriever(search, candidate);
    for (const Unit& unit : UnitsOf(repriever.Close(candidate.victims))) {
      if (!repriever.SpareAll(unit.pods) && unit.pods.size() > 1) repriever.SpareSome(unit.pods);
    }
    const VictimSet& victims = repriever.Close(candidate.victims);
    if (!KeepRules(search, candidate.horizon, repriever.node_plans(), victims.taken())) return;
    candidate.node_plans = repriever.node_plans();
    candidate.SetVictims(victims);
  }
}

// Replaces the candidate if some of its own victims make a cheaper one.
bool SearchAmongVictims(SearchContext& search, CandidatePlan& candidate) {
  std::vector<std::string> uids;
  for (const PodRef pod : candidate.victims)
    uids.push_back(search.node(pod.node).residents[pod.resident].pod->uid);
  const Request narrow = AmongVictims(search.request(), uids);
  SearchContext among(narrow);
  DomainSearch domains(among);
  // The search for victims takes it that some are needed, and the one for room may have been cut short too.
  std::optional<CandidatePlan> found;
  if (narrow.shortfall.empty()) found = domains.FindRoom(Horizon::kTakeover).best;
  among.BarNodesAwaitingProbe();
  if (!found) found = domains.FindVictims().best;
  if (!found || !Better(*found, candidate, search.view())) return false;
  for (NodePlan& node_plan : found->node_plans) {
    for (const MemberClass*& member_class : node_plan.classes)
      member_class = &search.classes()[member_class->id];
  }
  candidate = *std::move(found);
  while (!search.confinements().empty()) search.Release();
  for (const Confinement& confinement : among.confinements()) search.Confine(confinement);
  return true;
}

}  // namespace

Request AmongVictims(const Request& request, const std::vector<std::string>& uids) {
  constexpr int64_t kSteps = 100'000;
  Request narrow = request;
  narrow.any_priority = request.any_priority && request.allowed_victims;
  narrow.allowed_victims.emplace();
  narrow.settings.pod_steps = kSteps;
  narrow.settings.gang_steps_per_member = 0;
  narrow.settings.solver_steps = 0;
  for (const std::string& uid : uids) {
    if (!request.allowed_victims || request.allowed_victims->contains(uid))
      narrow.allowed_victims->insert(uid);
  }
  return narrow;
}

void Reprieve(SearchContext& search, CandidatePlan& candidate) {
  SpareOneByOne(search, candidate);
  const bool tied =
      search.classes().size() > 1 || search.rules() != nullptr || !search.confinements().empty();
  if (tied && SearchAmongVictims(search, candidate)) SpareOneByOne(search, candidate);
}

}  // namespace cardroom
