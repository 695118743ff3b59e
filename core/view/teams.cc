#include "core/view/teams.h"

#include <algorithm>

namespace cardroom {
std::string_view VendorAskedBy(const Pod& pod) {
  for (const NamedAmount& asked : pod.requests.devices) {
    if (asked.amount > 0) return VendorOf(asked.name);
  }
  return {};
}

int32_t TeamTree::FindVendor(std::string_view name) const {
  const auto found = std::ranges::find(vendors, name);
  return found == vendors.end() ? kNoVendor : static_cast<int32_t>(found - vendors.begin());
}

int32_t TeamTree::TeamOf(const Pod& pod) const {
  if (!pod.elastic_quota.empty()) {
    if (const auto named = by_label.find(pod.elastic_quota); named != by_label.end()) return named->second;
  }
  const auto found = by_namespace.find(pod.ns);
  return found == by_namespace.end() ? kNoTeam : found->second;
}

TeamUse TeamTree::UseOf(const Pod& pod, int32_t team, int64_t amount, std::string_view driver) const {
  constexpr int64_t kMostOfOnePod = 400 * kTeamCard;
  TeamUse use{team, static_cast<int32_t>(std::min(amount, kMostOfOnePod))};
  if (team == kNoTeam || amount == 0) return use;
  const std::string_view named = VendorAskedBy(pod);
  use.vendor = static_cast<int16_t>(FindVendor(named.empty() ? VendorOf(driver) : named));
  return use;
}

void TeamTree::Count(const TeamUse& use, int64_t TeamTally::*field, int sign,
                     std::vector<TeamTally>& tallies) const {
  if (use.vendor == kNoVendor) return;
  for (int32_t team = use.team; team != kNoTeam; team = teams[team].parent)
    tallies[Account(team, use.vendor)].*field += sign * use.amount();
}

}  // namespace cardroom
