#include "core/fit/search_context.h"

#include <algorithm>
#include <limits>

#include "core/fit/protection.h"
#include "core/view/patience.h"

namespace cardroom {
namespace {

// Why the two cannot share a node, if they cannot.
Cause Clash(const Pod& a, const Pod& b) {
  if (Repel(a, b)) return Cause::kAntiAffinity;
  return PortsClash(a, b) ? Cause::kHostPort : Cause::kFits;
}

}  // namespace

SearchContext::SearchContext(const Request& request, std::optional<int> only_member)
    : request_(request),
      scale_(request.scale()),
      classes_(CompileClasses(request, only_member)),
      plain_rules_(HasPlainRules(request)),
      highest_victim_(HighestVictimPriority(request)),
      next_poll_(request.abandoned ? 0 : std::numeric_limits<int64_t>::max()),
      limit_(request.settings.pod_steps) {
  int64_t members = 0;
  for (const MemberClass& member_class : classes_) members += member_class.most;
  if (members > 1) limit_ = std::max(limit_, members * request.settings.gang_steps_per_member);
  // A gang's bounds know little of quotas, and its variants tie members to kinds of nodes.
  if (members > 1 && !request.members.front().quota_need.empty()) limit_ *= 3;
  if (std::ranges::any_of(request.members, [](const Member& member) { return !member.only_nodes; })) return;
  std::ranges::copy_if(view().index->order, std::back_inserter(subset_.emplace()), [&](NodeId id) {
    return std::ranges::any_of(classes_,
                               [&](const MemberClass& c) { return c.barred[id] != Cause::kNotCandidate; });
  });
}

void SearchContext::Poll() {
  constexpr int64_t kStepsBetweenPolls = 4096;
  next_poll_ = used_ + kStepsBetweenPolls;
  if (!request_.abandoned()) return;
  abandoned_ = true;
  next_poll_ = std::numeric_limits<int64_t>::max();
  used_ = std::max(used_, limit_) + 2 * kOverdraft;
  GiveUpProof();
}

void SearchContext::FindOverlaps() {
  if (view().nodes_with_overlap == 0 || request_.settings.hard_budgets || !overlapping_.empty()) return;
  overlapping_.resize(view().budgets.size());
  const auto exhausted = [&](BudgetId budget) { return view().budgets[budget]->allowed == 0; };
  for (const NodeId id : view().index->order) {
    if (!node(id).any_overlap) continue;
    for (const Resident& resident : node(id).residents) {
      if (resident.budgets.size() < 2 || std::ranges::any_of(resident.budgets, exhausted)) continue;
      for (const BudgetId budget : resident.budgets) overlapping_[budget] = true;
    }
  }
}

void SearchContext::BarNodesAwaitingProbe() {
  if (view().nodes_awaiting_probe == 0) return;
  for (const NodeId id : view().index->order) {
    for (MemberClass& member_class : classes_) {
      if (member_class.wants_gpu && node(id).awaits_probe) member_class.barred[id] = Cause::kNotCandidate;
    }
  }
}

bool SearchContext::WorthWaitingUntil(absl::Time deadline) const {
  return deadline + kOverdueAfter > request_.now && deadline <= request_.now + request_.rules.max_exit_time;
}

bool SearchContext::TooSlow(absl::Time leaving_since, absl::Time deadline) const {
  if (request_.patience == absl::InfiniteDuration()) return false;
  if (request_.hopeful && leaving_since + request_.patience > request_.now) return false;
  return Outlasts(request_.patience, leaving_since, deadline, request_.now);
}

bool SearchContext::WorthWaitingFor(const Resident& resident) const {
  return resident.leaving && WorthWaitingUntil(resident.deadline) &&
         !TooSlow(resident.pod->terminating_since, resident.deadline);
}

bool SearchContext::MayTakeOver(const HeldRoom& hold) const {
  return !hold.pinned && hold.priority < request_.priority && !request_.above_minimum && request_.takes_over;
}

bool SearchContext::MayEvict(const Resident& resident) const {
  if (plain_rules_ && !resident.guarded) return !resident.leaving && resident.priority <= highest_victim_;
  return ProtectionOf(resident, request_) == Protection::kNone &&
         (!request_.allowed_victims || request_.allowed_victims->contains(resident.pod->uid));
}

const Room& SearchContext::RoomAt(const NodeState& node, Horizon horizon, Room& scratch) const {
  if (horizon == Horizon::kNow || (!node.any_leaving && node.holds.empty())) return node.now;
  const bool all_awaited =
      !node.any_leaving || (!TooSlow(node.terminating_since, node.last_deadline) &&
                            WorthWaitingUntil(node.first_deadline) && WorthWaitingUntil(node.last_deadline));
  const auto may_take = [&](const HeldRoom& hold) { return MayTakeOver(hold); };
  if (all_awaited && (horizon == Horizon::kLater || std::ranges::none_of(node.holds, may_take)))
    return node.later;
  scratch = node.later;
  for (int i = 0; !all_awaited && i < std::ssize(node.residents); ++i) {
    const Resident& resident = node.residents[i];
    if (resident.leaving && !WorthWaitingFor(resident)) node.Free(i, scratch, -1);
  }
  for (const HeldRoom& hold : node.holds) {
    if (horizon == Horizon::kTakeover && MayTakeOver(hold)) node.Free(hold, scratch);
  }
  return scratch;
}

Obstacles SearchContext::ObstaclesOn(const NodeState& node, ClassSpan classes, Horizon horizon) const {
  Obstacles obstacles;
  const auto& required = request_.required_victims;
  for (size_t a = 0; a < classes.size(); ++a) {
    const MemberClass& member_class = *classes[a];
    if (a > 0 && classes[a - 1] == &member_class) continue;
    if (!MayHaveObstacles(node, member_class)) continue;
    for (const HeldRoom& hold : node.holds) {
      if (horizon == Horizon::kTakeover && MayTakeOver(hold)) continue;
      if (const Cause cause = Clash(*member_class.pod, *hold.pod); cause != Cause::kFits)
        return {cause, true};
    }
    for (int i = 0; i < std::ssize(node.residents); ++i) {
      const Resident& resident = node.residents[i];
      const bool must_go = !required.empty() && required.contains(resident.pod->uid);
      const Cause cause = must_go ? Cause::kRequiredVictim : Clash(*member_class.pod, *resident.pod);
      if (cause == Cause::kFits) continue;
      obstacles.residents.push_back(i);
      if (horizon != Horizon::kNow && WorthWaitingFor(resident)) continue;
      // Nobody is evicted for being disliked, unless the scheduler itself has asked for that.
      if (resident.leaving || cause == Cause::kAntiAffinity) return {cause, true};
      obstacles.cause = cause;
    }
  }
  return obstacles;
}

}  // namespace cardroom
