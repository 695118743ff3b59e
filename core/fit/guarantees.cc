#include "core/fit/guarantees.h"

namespace cardroom {
namespace {

// Whether the request's guarantees reach that far, and it takes nothing from within its own team.
bool InReach(const TeamUse& use, const Request& request) {
  const TeamStanding& standing = *request.standing;
  const TeamTree& tree = *request.view->teams;
  return standing.reclaims() && !tree.Contains(use.team, standing.team) &&
         !tree.Contains(standing.team, use.team) &&
         tree.Contains(tree.teams[standing.reclaims_up_to].parent, use.team) &&
         (use.cards == 0 || use.vendor == standing.vendor);
}

}  // namespace

int32_t TeamThatKeeps(const TeamUse& use, const Request& request) {
  int32_t keeper = kNoTeam;
  if (use.cards == 0) return keeper;
  ForEachLender(use.team, request, [&](int32_t team) {
    if (keeper != kNoTeam) return;
    if (!request.view->teams->teams[team].problem.empty() ||
        (use.vendor != kNoVendor && use.amount() > SurplusOf(team, use.vendor, *request.view)))
      keeper = team;
  });
  return keeper;
}

bool IsBorrower(const TeamUse& use, const Request& request) {
  bool borrows = InReach(use, request);
  if (!borrows || use.cards == 0) return borrows;
  ForEachLender(use.team, request, [&](int32_t team) {
    borrows = borrows && request.view->teams->teams[team].problem.empty() &&
              SurplusOf(team, request.standing->vendor, *request.view) > 0;
  });
  return borrows;
}

// A reservation ends as a whole, so a hold without cards stands as those of its team that have some.
bool TeamsLetTakeOver(const HeldRoom& hold, const Request& request) {
  const TeamUse& use = hold.quota_use.team;
  bool allowed = hold.priority < request.priority ||
                 (hold.priority == request.priority && use.cards > 0 && InReach(use, request));
  const TeamTree& tree = *request.view->teams;
  ForEachLender(use.team, request, [&](int32_t team) {
    allowed = allowed && tree.teams[team].problem.empty();
    for (int32_t vendor = 0; vendor < std::ssize(tree.vendors); ++vendor) {
      const TeamTally& tally = (*request.view->team_use)[tree.Account(team, vendor)];
      const int64_t beyond = tally.kept() - tree.teams[team].min[vendor];
      if (vendor == use.vendor) allowed = allowed && beyond > 0 && use.amount() <= beyond + kTeamRounding;
      if (use.cards == 0 && tally.held > 0) allowed = allowed && beyond > 0;
    }
  });
  return allowed;
}

}  // namespace cardroom
