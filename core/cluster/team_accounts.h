// Keeps the teams and their tallies up to date. A cluster without teams pays nothing.
#pragma once

#include <memory>
#include <vector>

#include "core/cluster/team_tree.h"
#include "core/view/request.h"

namespace cardroom {

class TeamAccounts {
 public:
  // These return whether anything has changed.
  bool Apply(TeamQuota quota);
  bool Remove(const TeamQuota& quota);

  // Builds the tree anew if a quota has changed. True if pods may now count otherwise, so that every node
  // must be rebuilt before the next Publish.
  bool Refresh();
  const TeamTree* tree() const { return tree_.get(); }  // Null unless there is a team.

  // Call it for each node that enters the view, with 1, or leaves it, with -1. `node` may be null.
  void Count(const NodeState* node, int sign);
  // Brings View::teams and View::team_use up to date.
  void Publish(View& view);

 private:
  TeamQuotas quotas_;
  std::shared_ptr<const TeamTree> tree_;
  std::vector<TeamTally> tallies_;
  bool stale_ = false;    // `tree_` is.
  bool recount_ = false;  // `tallies_` are, as the nodes in the view go by an older tree.
};

// Sets the request's standing and its members' teams, by its view.
void JoinTeams(Request& request);

// The `max` of each team that a member counts in, as it stands in `view`, which has the request's teams.
std::vector<QuotaLimit> TeamLimitsOn(const Request& request, const View& view);

// The name of a team that has changed against what the decision relied on, if there is one.
std::string ChangedTeam(const Decision& decision, const View& view);

}  // namespace cardroom
