#include "core/cluster/grant_review.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/view/device_match.h"

namespace cardroom {
namespace {

// What asked for the result: a request of the claim, or else an extended resource.
std::optional<DeviceAlternative> AlternativeOf(const AllocatedDevice& result, const ClaimGrant& grant,
                                               const DeviceClaim* claim) {
  const auto mapping = std::ranges::find(grant.mappings, result.request, &ExtendedMapping::request);
  if (mapping != grant.mappings.end()) return DeviceAlternative{.device_class = mapping->device_class};
  if (claim == nullptr) return std::nullopt;
  for (const DeviceRequest& request : claim->spec->requests) {
    const auto found = std::ranges::find(request, result.request, &DeviceAlternative::name);
    if (found != request.end()) return *found;
  }
  return std::nullopt;
}

bool StillServes(const AllocatedDevice& result, std::optional<DeviceAlternative> alternative,
                 const NodeState& node, const DeviceStore& store) {
  const int32_t position = node.has_devices ? node.dra.table->Find(result) : -1;
  if (position < 0) return false;
  const DeviceTable::Device& device = node.dra.table->devices[position];
  if (!device.problem.empty()) return false;
  if (!alternative) return true;
  const auto device_class = store.classes.find(alternative->device_class);
  if (device_class == store.classes.end() || !device_class->second.problem.empty()) return false;
  const std::vector<DeviceSelectorPtr>& selectors = device_class->second.selectors;
  alternative->selectors.insert(alternative->selectors.begin(), selectors.begin(), selectors.end());
  return Selects(*alternative, *device.published) &&
         FindUntolerated(*alternative, device.taints) == nullptr &&
         ResultFor(*alternative, device).has_value();
}

}  // namespace

std::string WhyGrantsLapse(const Placement& placement, const NodeState& node, const DeviceStore& store) {
  const std::string& ns = placement.pod->ns;
  for (const ClaimGrant& grant : placement.claims) {
    // The claim of extended resources is made anew in each Bind.
    const bool stored = !grant.claim.empty() && !grant.ref.empty();
    const DeviceClaimPtr claim = stored ? store.FindClaim(ns, grant.claim) : nullptr;
    if (stored && (claim == nullptr || claim->uid != grant.uid || claim->deleting))
      return absl::StrCat("its ResourceClaim ", ns, "/", grant.claim, " was deleted");
    if (claim != nullptr && claim->allocated) {
      if (std::ranges::is_permutation(claim->devices, grant.devices, {}, &AllocatedDevice::Id,
                                      &AllocatedDevice::Id))
        continue;
      return absl::StrCat("its ResourceClaim ", claim->Key(), " was allocated other devices");
    }
    for (const AllocatedDevice& result : grant.devices) {
      if (!StillServes(result, AlternativeOf(result, grant, claim.get()), node, store))
        return absl::StrCat("device ", result.Id(), " can no longer be used");
    }
  }
  return "";
}

}  // namespace cardroom
