// What the teams' guarantees allow one request to take from a pod. All need Request::standing.
#pragma once

#include "core/view/request.h"

namespace cardroom {

// Calls `visit(int32_t team)` for the pod's team and those above it, but for those that have the request too.
// Those are the teams that lose what the pod has.
template <typename Visit>
void ForEachLender(int32_t team, const Request& request, Visit visit) {
  const TeamTree& tree = *request.view->teams;
  for (; !tree.Contains(team, request.standing->team); team = tree.teams[team].parent) visit(team);
}

// What runs of the team's beyond its guarantee. Not positive if nothing does.
inline int64_t SurplusOf(int32_t team, int32_t vendor, const View& view) {
  const int64_t beyond =
      (*view.team_use)[view.teams->Account(team, vendor)].running - view.teams->teams[team].min[vendor];
  return beyond > 0 ? beyond + kTeamRounding : beyond;
}

// The first team that has a broken quota or would fall below its guarantee without this pod, else kNoTeam.
int32_t TeamThatKeeps(const TeamUse& use, const Request& request);

// Whether the request reclaims from the pod's team, which is above its guarantee, and the pod has those
// cards. For a pod without cards, only whether the request's guarantees reach its team.
bool IsBorrower(const TeamUse& use, const Request& request);

// Such a pod is reclaimed only together with all of its groups, of which one must have cards. For any
// request.
inline bool OnlyGoesAlong(const Resident& pod, const Request& request) {
  return pod.priority == request.priority && pod.quota_use.team.cards == 0 && request.standing &&
         request.standing->reclaims();
}

// For a hold that is not pinned: whether its priority and its team let the request take it over.
bool TeamsLetTakeOver(const HeldRoom& hold, const Request& request);

}  // namespace cardroom
