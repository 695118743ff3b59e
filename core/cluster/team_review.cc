#include "core/cluster/team_review.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace cardroom {
namespace {

// The plan's victims count as leaving, and its pods as held.
class TeamReview {
 public:
  TeamReview(const View& view, const Reservation& reservation)
      : view_(view), tree_(*view.teams), reservation_(reservation) {}

  // Empty if the victim may still go.
  std::string WhyNot(const Resident& victim) const {
    const TeamUse& use = victim.quota_use.team;
    for (int32_t id = use.team; id != kNoTeam && !HasEveryPod(id); id = tree_.teams[id].parent) {
      const Team& team = tree_.teams[id];
      if (use.cards > 0 && !team.problem.empty()) return "the quota of a victim's team is broken";
      if (use.vendor != kNoVendor && TallyOf(id, use.vendor).running + kTeamRounding < team.min[use.vendor])
        return "a victim's team would now be below its guarantee";
    }
    const bool reclaimed =
        victim.priority >= reservation_.priority && !reservation_.plan->reclaims_for.empty();
    const int32_t own = tree_.TeamOf(*reservation_.holds.front().placement.pod);
    if (reclaimed && (own == kNoTeam || use.team == kNoTeam))
      return "it or its victim is no longer in a team";
    for (int32_t id = own; id != kNoTeam; id = tree_.teams[id].parent) {
      const Team& team = tree_.teams[id];
      if (!team.problem.empty()) return absl::StrCat("the quota of team ", team.name, " is broken");
      if (use.vendor == kNoVendor) continue;
      const int64_t kept = TallyOf(id, use.vendor).kept();
      if (reclaimed && !tree_.Contains(id, use.team) && kept > team.min[use.vendor])
        return absl::StrCat("team ", team.name, " is no longer within its guarantee");
    }
    return "";
  }

  // Empty if its pods stay within every max.
  std::string WhyTooMuch() const {
    for (const Hold& hold : reservation_.holds) {
      const std::optional<NodeId> node = view_.FindNode(hold.placement.node);
      if (!node) continue;
      const std::vector<HeldRoom>& holds = view_.nodes[*node]->holds;
      const TeamUse& use = std::ranges::find(holds, hold.placement.pod, &HeldRoom::pod)->quota_use.team;
      for (int32_t id = use.team; id != kNoTeam && use.vendor != kNoVendor; id = tree_.teams[id].parent) {
        const std::optional<int64_t>& max = tree_.teams[id].max[use.vendor];
        if (max && TallyOf(id, use.vendor).kept() > *max)
          return absl::StrCat("team ", tree_.teams[id].name, " would now be beyond its max");
      }
    }
    return "";
  }

 private:
  const TeamTally& TallyOf(int32_t team, int32_t vendor) const {
    return (*view_.team_use)[tree_.Account(team, vendor)];
  }
  bool HasEveryPod(int32_t team) const {
    return std::ranges::all_of(reservation_.holds, [&](const Hold& hold) {
      return tree_.Contains(team, tree_.TeamOf(*hold.placement.pod));
    });
  }

  const View& view_;
  const TeamTree& tree_;
  const Reservation& reservation_;
};

std::string WhyLapsed(const Reservation& reservation, const View& view, const Ledger& ledger) {
  const TeamReview review(view, reservation);
  bool evicts = false;
  for (const Victim& victim : reservation.plan->victims) {
    const Claim* claim = ledger.FindClaim(victim.pod->uid);
    const std::optional<PodRef> pod =
        claim == nullptr || claim->irrevocable ? std::nullopt : view.FindResident(*victim.pod);
    if (!pod) continue;
    evicts = true;
    if (std::string why = review.WhyNot(view.nodes[pod->node]->residents[pod->resident]); !why.empty())
      return why;
  }
  return evicts ? review.WhyTooMuch() : "";
}

}  // namespace

std::optional<LapsedPlan> FindLapsedPlan(const View& view, const Ledger& ledger) {
  if (view.teams == nullptr || ledger.claims().empty()) return std::nullopt;
  for (auto entry = ledger.reservations().rbegin(); entry != ledger.reservations().rend(); ++entry) {
    if (entry->second->pinned()) continue;
    if (std::string why = WhyLapsed(*entry->second, view, ledger); !why.empty())
      return LapsedPlan{entry->first, std::move(why)};
  }
  return std::nullopt;
}

}  // namespace cardroom
