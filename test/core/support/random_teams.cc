#include "test/core/support/random_teams.h"

#include <algorithm>

#include "test/core/support/brute_force_teams.h"

namespace cardroom::testing {
namespace {

void AssignPods(Dice& dice, World& world) {
  const int32_t priority = dice.OneOf({20, 100, 100, 100, 100, 100});
  const int equal_chance = dice.OneOf({0, 30, 50});
  const std::string own = dice.Percent(93) ? "a" : "";
  for (Pod& pod : world.pods) {
    pod.elastic_quota = pod.node.empty() ? own : dice.OneOf({"a", "b", "b", "b", "b", "c", "c", "c"});
    if (!pod.node.empty() && dice.Percent(8)) pod.elastic_quota = "";
    const bool may_borrow = pod.elastic_quota == "b" || pod.elastic_quota == "c";
    if (pod.node.empty() || dice.Percent(may_borrow ? equal_chance : 10)) pod.priority = priority;
  }
}

// Children come before their parents.
void SetAmounts(Dice& dice, const std::string& vendor, World& world) {
  const ClaimRules claims(world);
  const TeamRules rules(world, claims);
  for (TeamQuota& quota : world.teams) {
    const int64_t used = rules.Running(quota.team, vendor) * 1000 / kTeamCard;
    int64_t min =
        quota.team == "a"
            ? used + dice.OneOf({0, 1000, 2000, 3000, 4000, 9000, 9000, 9000, 9000})
            : std::max<int64_t>(used - dice.OneOf({0, 1000, 1500, 2000, 3000, 4000, 9000, 9000, 9000}), 0);
    int64_t promised = 0;
    for (const TeamQuota& child : world.teams)
      promised += child.parent == quota.team ? child.min.back().amount : 0;
    // Else a parent would seldom have anything to spare.
    if (promised > 0 && dice.Percent(50)) min = promised;
    if (!dice.Percent(1)) min = std::max(min, promised);
    quota.min.push_back({vendor, min});
    if (!dice.Percent(15)) continue;
    const int64_t max = std::max<int64_t>(used + dice.OneOf({-500, 0, 500, 1000, 3000}), 0);
    quota.max.push_back({vendor, dice.Percent(5) ? max : std::max(max, min)});
  }
}

}  // namespace

void AddRandomTeams(Dice& dice, World& world) {
  world.settings.teams = true;
  world.elastic_quotas.clear();  // Those go by the same label.
  const bool tree = dice.Percent(40);
  const bool two_trees = tree && dice.Percent(50);
  world.teams = {TeamOf("a", 0, {}, tree ? "top" : ""), TeamOf("b", 0, {}, tree ? "top" : ""),
                 TeamOf("c", 0, {}, two_trees ? "side" : "")};
  if (tree) world.teams.push_back(TeamOf("top", 0));
  if (two_trees) world.teams.push_back(TeamOf("side", 0));
  for (TeamQuota& quota : world.teams) quota.min.clear();
  AssignPods(dice, world);
  for (const char* vendor : {"nvidia.com", "example.com"}) SetAmounts(dice, vendor, world);
}

}  // namespace cardroom::testing
