#include "core/usage/team_shares.h"

#include <algorithm>

namespace cardroom {
namespace {

int64_t InThousandths(int64_t amount) {
  constexpr int64_t kOne = kTeamCard / 1000;
  return (amount + kOne / 2) / kOne;
}

}  // namespace

std::vector<TeamShare> SharesOfTeam(const View& view, int32_t team) {
  const TeamTree& tree = *view.teams;
  std::vector<TeamShare> shares;
  for (int32_t vendor = 0; vendor < std::ssize(tree.vendors); ++vendor) {
    const int64_t min = tree.teams[team].min[vendor];
    const std::optional<int64_t> max = tree.teams[team].max[vendor];
    const TeamTally& tally = (*view.team_use)[tree.Account(team, vendor)];
    if (min == 0 && !max && tally.kept() + tally.leaving == 0) continue;
    shares.push_back({.vendor = tree.vendors[vendor],
                      .min = InThousandths(min),
                      .max = max ? std::optional(InThousandths(*max)) : std::nullopt,
                      .used = InThousandths(tally.running + tally.leaving),
                      .leaving = InThousandths(tally.leaving),
                      .held = InThousandths(tally.held),
                      .borrowed = InThousandths(std::max<int64_t>(tally.kept() - min, 0))});
  }
  return shares;
}

}  // namespace cardroom
