#include "core/fit/search_context.h"

#include <algorithm>
#include <limits>

#include "absl/container/btree_set.h"
#include "core/fit/guarantees.h"
#include "core/fit/protection.h"
#include "core/fit/search_rules.h"
#include "core/view/patience.h"

namespace cardroom {

SearchContext::SearchContext(const Request& request, std::optional<int> only_member)
    : request_(request),
      scale_(request.scale()),
      classes_(CompileClasses(request, only_member)),
      needs_(request.needs),
      plain_rules_(HasPlainRules(request)),
      highest_victim_(HighestVictimPriority(request)),
      next_poll_(request.abandoned ? 0 : std::numeric_limits<int64_t>::max()),
      limit_(request.settings.pod_steps),
      solver_steps_(request.settings.solver_steps) {
  rules_ = SearchRules::For(*this);
  if (rules_ != nullptr) {
    book_ = &rules_->book();
    for (MemberClass& member_class : classes_) book_->BarNodes(member_class.id, member_class.barred);
  }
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

SearchContext::~SearchContext() = default;

const std::vector<NodeId>& SearchContext::nodes() const {
  const auto roams = [](const MemberClass& c) { return c.confinements == 0 && c.most > 0; };
  if (confinements_.empty() || std::ranges::any_of(classes_, roams))
    return subset_ ? *subset_ : view().index->order;
  if (confinements_.size() == 1) return confinements_.front().nodes;
  if (confined_nodes_) return *confined_nodes_;
  std::vector<NodeId>& all = confined_nodes_.emplace();
  for (const Confinement& confinement : confinements_)
    all.insert(all.end(), confinement.nodes.begin(), confinement.nodes.end());
  std::ranges::sort(all, {}, [&](NodeId id) { return view().index->rank[id]; });
  all.erase(std::ranges::unique(all).begin(), all.end());
  return all;
}

void SearchContext::Confine(Confinement confinement) {
  for (const int id : confinement.classes) {
    MemberClass& member_class = classes_[id];
    ++member_class.confinements;
    member_class.within.resize(member_class.barred.size());
    for (const NodeId node : confinement.nodes) ++member_class.within[node];
  }
  confinements_.push_back(std::move(confinement));
  confined_nodes_.reset();
}

void SearchContext::Release() {
  for (const int id : confinements_.back().classes) {
    --classes_[id].confinements;
    for (const NodeId node : confinements_.back().nodes) --classes_[id].within[node];
  }
  confinements_.pop_back();
  confined_nodes_.reset();
}

void SearchContext::ExcuseAllBut(const std::vector<int>* classes) {
  needs_ = request_.needs;
  for (MemberClass& member_class : classes_) {
    member_class.most = MostOf(member_class, request_);
    if (classes == nullptr || std::ranges::count(*classes, member_class.id) > 0) continue;
    for (const int32_t need : member_class.needs)
      needs_[need] = std::max(needs_[need] - member_class.most, 0);
    member_class.most = 0;
  }
}

void SearchContext::Restart(int64_t steps, int64_t solver_steps) {
  Renew(steps);
  solver_steps_ = solver_steps;
  ties_ = kTies;
  doubts_ = int{abandoned_};
}

const std::vector<int32_t>& SearchContext::VictimLevels() {
  if (levels_) return *levels_;
  absl::btree_set<int32_t> levels;
  ForEachNode(
      view(), view().index->order, [](const NodeState&) {},
      [&](NodeId id) {
        for (const int32_t priority : node(id).priorities) {
          if (priority <= highest_victim_) levels.insert(priority);
        }
      });
  return levels_.emplace(levels.begin(), levels.end());
}

bool SearchContext::TollIsWithin(NodeId id, ClassSpan classes, Horizon horizon, int64_t ceiling) const {
  const std::optional<Toll> toll = rules_->TollOn(id, classes, horizon);
  return toll && toll->ceiling <= ceiling;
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
      if (node(id).awaits_probe && member_class.MeetsPlugin(node(id)))
        member_class.barred[id] = Cause::kNotCandidate;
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
  if (hold.pinned || request_.above_minimum || !request_.takes_over) return false;
  return request_.standing ? TeamsLetTakeOver(hold, request_) : hold.priority < request_.priority;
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
  const auto add_hold = [&](const HeldRoom& hold, Cause cause) {
    if (horizon != Horizon::kTakeover || !MayTakeOver(hold)) obstacles = {cause, true};
  };
  const auto add_resident = [&](int i, Cause cause) {
    obstacles.residents.push_back(i);
    if (horizon != Horizon::kNow && WorthWaitingFor(node.residents[i])) return;
    obstacles.cause = cause;
    obstacles.fixed = obstacles.fixed || node.residents[i].leaving;
  };
  const auto& required = request_.required_victims;
  for (int i = 0; !required.empty() && i < std::ssize(node.residents); ++i) {
    if (required.contains(node.residents[i].pod->uid)) add_resident(i, Cause::kRequiredVictim);
  }
  for (size_t a = 0; a < classes.size(); ++a) {
    const MemberClass& member_class = *classes[a];
    if (a > 0 && classes[a - 1] == &member_class) continue;
    const bool ports = node.any_ports && !member_class.pod->host_ports.empty();
    for (int i = 0; ports && i < std::ssize(node.residents); ++i) {
      if (PortsClash(*member_class.pod, *node.residents[i].pod)) add_resident(i, Cause::kHostPort);
    }
    for (size_t i = 0; ports && i < node.holds.size(); ++i) {
      if (PortsClash(*member_class.pod, *node.holds[i].pod)) add_hold(node.holds[i], Cause::kHostPort);
    }
    if (book_ == nullptr) continue;
    for (const auto& [neighbour, rule] : book_->MarksOn(node.id)) {
      if (!rules_->KeepsApart(rule, member_class, node.id)) continue;
      const Cause cause = book_->rules()[rule].cause;
      if (neighbour.state == Neighbour::State::kHeld) {
        add_hold(node.holds[neighbour.index], cause);
      } else {
        add_resident(neighbour.index, cause);
      }
    }
  }
  return obstacles;
}

}  // namespace cardroom
