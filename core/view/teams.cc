#include "core/view/teams.h"

#include <algorithm>

namespace cardroom {
namespace {

std::string_view VendorOn(const NodeState& node, const Pod& pod) {
  if (const std::string_view named = VendorAskedBy(pod); !named.empty()) return named;
  if (!node.has_devices) return VendorOf("");
  const std::vector<DeviceTable::Unit>& units = node.dra.table->units;
  const auto card = std::ranges::find(units, true, &DeviceTable::Unit::is_card);
  return VendorOf(card == units.end() ? std::string_view() : card->id);
}

}  // namespace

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

TeamUse TeamTree::UseOf(const Pod& pod, int32_t team, int32_t share, const NodeState& node) const {
  if (team == kNoTeam || share == 0) return {team, share};
  return {team, share, static_cast<int16_t>(FindVendor(VendorOn(node, pod)))};
}

void TeamTree::Count(const TeamUse& use, int64_t TeamTally::*field, int sign,
                     std::vector<TeamTally>& tallies) const {
  if (use.vendor == kNoVendor) return;
  for (int32_t team = use.team; team != kNoTeam; team = teams[team].parent)
    tallies[Account(team, use.vendor)].*field += sign * use.amount();
}

}  // namespace cardroom
