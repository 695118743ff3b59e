#include "core/search/candidate_plan.h"

#include <algorithm>
#include <map>

#include "core/fit/fit.h"
#include "core/search/bounds.h"

namespace cardroom {
namespace {

size_t ContainersOf(const MemberClass& member_class, const NodeState& node) {
  return member_class.On(node) == nullptr ? 0 : member_class.On(node)->containers.size();
}

auto NamesOf(const CandidatePlan& candidate, const View& view) {
  std::vector<std::string> victims;
  victims.reserve(candidate.victims.size());
  for (const PodRef pod : candidate.victims)
    victims.push_back(view.nodes[pod.node]->residents[pod.resident].pod->Key());
  std::ranges::sort(victims);
  return std::pair(std::move(victims), view.index->rank[candidate.node_plans.front().node]);
}

// What a plan under this ceiling must cost to beat `best`.
Cutoff CutoffAt(int64_t ceiling, const std::optional<CandidatePlan>& best) {
  if (!best) return {};
  if (ceiling == best->cost.ceiling()) return {best->key, true};
  return {kOneViolation * (best->cost.budget_violations + (ceiling < best->cost.ceiling() ? 1 : 0))};
}

}  // namespace

ClassList NodePlan::With(const MemberClass& member_class) const {
  ClassList more = classes;
  more.insert(std::ranges::upper_bound(more, member_class.id, {}, &MemberClass::id), &member_class);
  return more;
}

bool NodePlan::Place(SearchContext& search, ClassList members, const Room& room, int64_t steps) {
  const NodeState& state = search.node(node);
  // A tight packing is found far sooner with the largest first.
  std::ranges::sort(members, std::greater(), [&](const MemberClass* const& member_class) {
    return std::pair(CardMemoryFor(state, {&member_class, 1}), member_class->id);
  });
  Assignment found;
  if (Fit(search, state, members, room, found, steps) != Cause::kFits) return false;
  std::map<int, Assignment> by_class;
  const Grant* next = found.data();
  for (const MemberClass* member_class : members) {
    for (size_t i = 0; i < ContainersOf(*member_class, state); ++i)
      by_class[member_class->id].push_back(*next++);
  }
  cards.clear();
  for (const auto& [id, own] : by_class) cards.insert(cards.end(), own.begin(), own.end());
  classes = std::move(members);
  std::ranges::sort(classes, {}, &MemberClass::id);
  return true;
}

void NodePlan::Remove(const NodeState& state, size_t member) {
  size_t first = 0;
  for (size_t i = 0; i < member; ++i) first += ContainersOf(*classes[i], state);
  cards.erase(cards.begin() + first, cards.begin() + first + ContainersOf(*classes[member], state));
  classes.erase(classes.begin() + member);
}

std::vector<NodeId> TargetsOf(absl::Span<const NodePlan> node_plans) {
  std::vector<NodeId> targets;
  for (const NodePlan& node_plan : node_plans) targets.push_back(node_plan.node);
  std::ranges::sort(targets);
  return targets;
}

std::vector<Seat> SeatsOf(absl::Span<const NodePlan> node_plans) {
  std::vector<Seat> seats;
  for (const NodePlan& node_plan : node_plans) AddSeats(node_plan.node, node_plan.classes, seats);
  return seats;
}

bool KeepRules(SearchContext& search, Horizon horizon, absl::Span<const NodePlan> node_plans,
               absl::Span<const PodRef> victims) {
  return search.rules() == nullptr || !FindBreach(search, horizon, SeatsOf(node_plans), victims);
}

void CandidatePlan::SetVictims(const VictimSet& set) {
  victims = set.taken();
  cost = set.cost();
  key = set.cost_sum().key;
}

bool Better(const CandidatePlan& a, const CandidatePlan& b, const View& view) {
  if (a.cost != b.cost) return a.cost < b.cost;
  return a.liking != b.liking ? a.liking > b.liking : NamesOf(a, view) < NamesOf(b, view);
}

void DescendPriorities(int64_t floor, int64_t limit, const View& view,
                       absl::FunctionRef<std::optional<CandidatePlan>(int64_t ceiling, Cutoff cutoff)> solve,
                       std::optional<CandidatePlan>& best) {
  bool improved = false;
  const auto attempt = [&](int64_t ceiling) {
    const Cutoff cutoff = CutoffAt(ceiling, best);
    std::optional<CandidatePlan> found = cutoff.Admits(0) ? solve(ceiling, cutoff) : std::nullopt;
    if (!found || (best && !Better(*found, *best, view))) return false;
    best = std::move(found);
    return improved = true;
  };
  if (attempt(floor) && best->cost.budget_violations == 0) return;
  if (limit > floor && (!best || limit > best->cost.ceiling())) attempt(limit);
  if (!best) return;
  while (best->cost.ceiling() > floor + 1 && attempt(best->cost.ceiling() - 1)) {
  }
  if (!improved && best->cost.ceiling() > floor) attempt(best->cost.ceiling());
}

}  // namespace cardroom
