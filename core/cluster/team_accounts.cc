#include "core/cluster/team_accounts.h"

#include <algorithm>
#include <set>

namespace cardroom {
namespace {

bool CountAlike(const TeamTree* a, const TeamTree* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->vendors == b->vendors && a->by_namespace == b->by_namespace && a->by_label == b->by_label &&
         std::ranges::equal(a->teams, b->teams, {}, &Team::parent, &Team::parent);
}

// A pod on a dead node may be terminating for ever. As in a ResourceQuota, it stops counting once it is
// overdue.
int64_t OverdueIn(const QuotaLimit& limit, const View& view, absl::Time now) {
  int64_t amount = 0;
  for (const NodeId id : view.nodes_in_flux) {
    if (view.nodes[id]->first_deadline + kOverdueAfter > now) continue;
    for (const Resident& resident : view.nodes[id]->residents) {
      const TeamUse& use = resident.quota_use.team;
      if (resident.leaving && resident.deadline + kOverdueAfter <= now && use.vendor == limit.vendor &&
          view.teams->Contains(limit.account, use.team))
        amount += use.amount();
    }
  }
  return amount;
}

}  // namespace

bool TeamAccounts::Apply(TeamQuota quota) {
  TeamQuota& stored = quotas_[{quota.object, quota.of_koordinator}];
  if (stored == quota) return false;
  stored = std::move(quota);
  return stale_ = true;
}

bool TeamAccounts::Remove(const TeamQuota& quota) {
  if (quotas_.erase({quota.object, quota.of_koordinator}) == 0) return false;
  return stale_ = true;
}

bool TeamAccounts::Refresh() {
  if (!std::exchange(stale_, false)) return false;
  auto built = std::make_shared<const TeamTree>(BuildTeamTree(quotas_));
  if (built->teams.empty()) built = nullptr;
  const bool alike = CountAlike(tree_.get(), built.get());
  tree_ = std::move(built);
  recount_ = recount_ || !alike;
  return !alike;
}

void TeamAccounts::Count(const NodeState* node, int sign) {
  if (tree_ == nullptr || node == nullptr || recount_) return;
  for (const Resident& resident : node->residents)
    tree_->Count(resident.quota_use.team, resident.leaving ? &TeamTally::leaving : &TeamTally::running, sign,
                 tallies_);
  for (const HeldRoom& held : node->holds)
    tree_->Count(held.quota_use.team, &TeamTally::held, sign, tallies_);
}

void TeamAccounts::Publish(View& view) {
  if (std::exchange(recount_, false) && tree_ != nullptr) {
    tallies_.assign(tree_->teams.size() * tree_->vendors.size(), {});
    for (const NodeId id : view.index->order) Count(view.nodes[id], 1);
  }
  view.teams = tree_;
  view.team_use = tree_ == nullptr ? nullptr : std::make_shared<const std::vector<TeamTally>>(tallies_);
}

void JoinTeams(Request& request) {
  const TeamTree* tree = request.view->teams.get();
  if (tree == nullptr) return;
  int32_t common = tree->TeamOf(*request.members.front().pod);
  for (Member& member : request.members) {
    const int32_t team = member.quota_use.team.team = tree->TeamOf(*member.pod);
    member.quota_use.team.vendor = static_cast<int16_t>(tree->FindVendor(VendorAskedBy(*member.pod)));
    while (!tree->Contains(common, team)) common = tree->teams[common].parent;
    if (team == kNoTeam || tree->teams[team].problem.empty()) continue;
    request.ForbidEviction({"TEAM_BROKEN",
                            "the quota of team {} is broken: {}",
                            {tree->teams[team].name, tree->teams[team].problem}});
  }
  const auto in_common = [&](const Member& member) { return member.quota_use.team.team == common; };
  // Volcano's queues do their own reclaiming.
  request.standing = {.team = common,
                      .may_reclaim = common != kNoTeam && tree->teams[common].problem.empty() &&
                                     !request.queue && std::ranges::all_of(request.members, in_common)};
}

std::vector<QuotaLimit> TeamLimitsOn(const Request& request, const View& view) {
  std::vector<QuotaLimit> limits;
  if (!request.standing) return limits;
  const TeamTree& tree = *view.teams;
  std::set<int32_t, std::greater<>> teams;
  for (const Member& member : request.members) {
    for (int32_t team = member.quota_use.team.team; team != kNoTeam && teams.insert(team).second;)
      team = tree.teams[team].parent;
  }
  for (const int32_t id : teams) {
    const Team& team = tree.teams[id];
    for (int32_t vendor = 0; vendor < std::ssize(tree.vendors); ++vendor) {
      if (!team.max[vendor]) continue;
      const TeamTally& tally = (*view.team_use)[tree.Account(id, vendor)];
      limits.push_back({.kind = QuotaKind::kTeamMax,
                        .account = id,
                        .owner = team.name,
                        .family = tree.vendors[vendor],
                        .left = *team.max[vendor] - tally.kept() - tally.leaving,
                        .end = team.end,
                        .vendor = vendor});
      if (tally.leaving > 0) limits.back().left += OverdueIn(limits.back(), view, request.now);
    }
  }
  return limits;
}

std::string ChangedTeam(const Decision& decision, const View& view) {
  for (const Basis::Team& relied_on : decision.basis.teams) {
    const TeamTally& tally = (*view.team_use)[relied_on.account];
    if (tally.running < relied_on.least_running || tally.kept() > relied_on.most_kept)
      return view.teams->teams[relied_on.account / view.teams->vendors.size()].name;
  }
  return "";
}

}  // namespace cardroom
