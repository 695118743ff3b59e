#include "core/search/victim_set.h"

#include <algorithm>
#include <utility>

#include "core/fit/protection.h"

namespace cardroom {

VictimSet::VictimSet(SearchContext& search)
    : search_(search),
      scale_(search.scale()),
      first_state_(search.view().nodes.size(), -1),
      budgets_(search),
      team_losses_(search.request()),
      group_slots_(search.view().groups.size(), -1) {}

VictimSet::Group& VictimSet::GroupAt(GroupId id) {
  if (group_slots_[id] >= 0) return groups_[group_slots_[id]];
  group_slots_[id] = static_cast<int32_t>(groups_.size());
  Group& group = groups_.emplace_back();
  const GroupState& state = *search_.view().groups[id];
  group.spare.assign(state.spare.begin(), state.spare.end());
  const std::vector<GroupId>& own = search_.request().own_groups;
  const bool is_own = std::ranges::find(own, id) != own.end();
  group.is_protected = state.unbreakable || is_own;
  // A member that replaces another of its gang makes up for it.
  if (is_own && search_.request().replaces_below && group.spare[0] < std::numeric_limits<int32_t>::max())
    ++group.spare[0];
  return group;
}

VictimSet::Group& VictimSet::Study(GroupId id) {
  Group& group = GroupAt(id);
  if (std::exchange(group.studied, true)) return group;
  std::vector<const Resident*> under_budgets;
  absl::flat_hash_map<int32_t, int64_t> lost;
  for (const NodeId node : search_.view().groups[id]->nodes) {
    search_.Spend(2);
    ForEachMember(search_.node(node), node, id, [&](PodRef, const Resident& member) {
      group.is_protected = group.is_protected || ProtectionOf(member, search_.request()) != Protection::kNone;
      ForEachLosingAccount(member.quota_use.team, search_.request(), [&](int32_t account, int64_t surplus) {
        if ((lost[account] += member.quota_use.team.amount()) > surplus) group.is_protected = true;
      });
      group.has_cards = group.has_cards || member.quota_use.team.cards > 0;
      group.top = std::max<int64_t>(group.top, member.priority);
      group.whole += KeyOf(member);
      if (!member.budgets.empty()) under_budgets.push_back(&member);
    });
  }
  group.whole += kOneViolation * budgets_.LeastFor(under_budgets);
  return group;
}

bool VictimSet::Breakable(GroupId id, const Scope& scope) {
  const Group& group = Study(id);
  return !group.is_protected && group.forbidden == 0 && group.top <= scope.ceiling &&
         group.whole <= scope.most;
}

bool VictimSet::Available(PodRef pod, const Scope& scope) {
  const Resident& who = resident(pod);
  if (who.priority > scope.ceiling || StateOf(pod) != State::kFree || !search_.MayEvict(who)) return false;
  if (!search_.plain_rules() && team_losses_.WouldExceed(who)) return false;
  if (!who.budgets.empty() && budgets_.SurelyBreaks(who) &&
      (search_.request().settings.hard_budgets || Violations(cost_sum_.key) >= Violations(scope.most)))
    return false;
  return who.group_refs.empty() || !TiedDown(pod, scope);
}

// For a pod that only goes along.
bool VictimSet::GoesWithCards(const Resident& who, const Scope& scope) {
  return std::ranges::all_of(
             who.group_refs,
             [&](const GroupRef& ref) { return GroupAt(ref.group).broken || Breakable(ref.group, scope); }) &&
         std::ranges::any_of(who.group_refs, [&](const GroupRef& ref) { return Study(ref.group).has_cards; });
}

bool VictimSet::TiedDown(PodRef pod, const Scope& scope) {
  if (OnlyGoesAlong(resident(pod), search_.request())) return !GoesWithCards(resident(pod), scope);
  for (const GroupRef& ref : resident(pod).group_refs) {
    const Group& group = GroupAt(ref.group);
    bool breaks = false;
    ForEachBit(ref.quorums, [&](int quorum) { breaks = breaks || group.spare[quorum] <= 0; });
    if (breaks && !Breakable(ref.group, scope)) return true;
  }
  return false;
}

void VictimSet::SetState(PodRef pod, State state) {
  if (first_state_[pod.node] < 0) {
    first_state_[pod.node] = static_cast<int32_t>(states_.size());
    states_.resize(states_.size() + search_.node(pod.node).residents.size());
  }
  states_[first_state_[pod.node] + pod.resident] = state;
}

void VictimSet::Count(const Resident& who, int change) {
  if (!search_.plain_rules()) team_losses_.Count(who, change);
  for (const GroupRef& ref : who.group_refs) {
    Group& group = GroupAt(ref.group);
    ForEachBit(ref.quorums, [&](int quorum) { group.spare[quorum] -= change; });
  }
}

void VictimSet::Add(PodRef pod, const Scope& scope) {
  if (StateOf(pod) == State::kTaken) return;
  const Resident& who = resident(pod);
  SetState(pod, State::kTaken);
  taken_.push_back(pod);
  Count(who, 1);
  cost_sum_ = cost_sum_ + scale_.CostSumOf(who);
  if (!who.budgets.empty() && budgets_.Add(who, scope.local != nullptr)) cost_sum_.key += kOneViolation;
  top_ = std::max<int64_t>(top_, who.priority);
  search_.Spend(1);
}

bool VictimSet::Break(GroupId id, GroupId root, const Scope& scope) {
  Group& group = GroupAt(id);
  if (group.broken) return true;
  if (!Breakable(id, scope)) return false;
  group.broken = true;
  group.root = root;
  broken_.push_back(id);
  const GroupState& state = *search_.view().groups[id];
  bool any = false;
  for (const NodeId node :
       scope.local != nullptr ? absl::MakeConstSpan(&scope.node, 1) : absl::MakeConstSpan(state.nodes)) {
    search_.Spend(1);
    ForEachMember(search_.node(node), node, id, [&](PodRef member, const Resident&) {
      Add(member, scope);
      any = true;
    });
  }
  if (scope.local != nullptr && any) {
    if (const auto surcharge = scope.local->find(id); surcharge != scope.local->end())
      cost_sum_.key += surcharge->second;
  }
  return std::ranges::all_of(state.linked, [&](GroupId linked) { return Break(linked, root, scope); });
}

bool VictimSet::Take(PodRef pod, const Scope& scope) {
  if (StateOf(pod) == State::kForbidden || resident(pod).priority > scope.ceiling) return false;
  const size_t first = taken_.size();
  Add(pod, scope);
  return Complete(first, scope);
}

bool VictimSet::TakeGroup(GroupId group, const Scope& scope) {
  const size_t first = taken_.size();
  return Break(group, group, scope) && Complete(first, scope);
}

// Takes all that must go with the pods from `first` on.
bool VictimSet::Complete(size_t first, const Scope& scope) {
  std::optional<GroupId> root;
  for (size_t next = first; next < taken_.size(); ++next) {
    const Resident& who = resident(taken_[next]);
    const bool goes_along = !who.group_refs.empty() && OnlyGoesAlong(who, search_.request());
    if (goes_along && !GoesWithCards(who, scope)) return false;
    for (const GroupRef& ref : who.group_refs) {
      if (!goes_along &&
          std::ranges::none_of(GroupAt(ref.group).spare, [](int32_t spare) { return spare < 0; }))
        continue;
      if (!root) root = ref.group;
      if (!Break(ref.group, *root, scope)) return false;
    }
  }
  const Request& request = search_.request();
  if (team_losses_.exceeded() || (request.settings.hard_budgets && Violations(cost_sum_.key) > 0))
    return false;
  return !request.rules.max_victims || std::ssize(taken_) <= *request.rules.max_victims;
}

void VictimSet::Undo(const Mark& mark) {
  for (; taken_.size() > mark.taken; taken_.pop_back()) {
    SetState(taken_.back(), State::kFree);
    const Resident& who = resident(taken_.back());
    Count(who, -1);
    if (!who.budgets.empty()) budgets_.Remove(who);
  }
  for (; broken_.size() > mark.broken; broken_.pop_back()) GroupAt(broken_.back()).broken = false;
  cost_sum_ = mark.cost_sum;
  top_ = mark.top;
}

void VictimSet::Forbid(PodRef pod, bool forbidden) {
  SetState(pod, forbidden ? State::kForbidden : State::kFree);
  for (const GroupRef& ref : resident(pod).group_refs) GroupAt(ref.group).forbidden += forbidden ? 1 : -1;
}

std::optional<GroupId> VictimSet::BrokenWith(PodRef pod) {
  for (const GroupRef& ref : resident(pod).group_refs) {
    if (const Group& group = GroupAt(ref.group); group.broken) return group.root;
  }
  return std::nullopt;
}

}  // namespace cardroom
