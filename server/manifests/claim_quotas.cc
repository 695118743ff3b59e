#include "server/manifests/claim_quotas.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"

namespace cardroom::server {

// A quota counts the worst case: each class of a request's alternatives, and a full claim for "all".
void ClaimQuotas::Add(const DeviceClaimSpec& spec, Counts& counts) {
  for (const DeviceRequest& request : spec.requests) {
    Counts most;
    for (const DeviceAlternative& choice : request) {
      int64_t& count = most[choice.device_class + ".deviceclass.resource.k8s.io/devices"];
      count = std::max<int64_t>(count, choice.all ? kMaxDevicesPerClaim : choice.count);
    }
    for (const auto& [name, count] : most) counts[name] += count;
  }
}

void ClaimQuotas::AddTemplatesOf(const Pod& pod, Counts& counts) const {
  for (const DeviceClaimRef& ref : pod.device_claims) {
    const auto found = store_.dra.templates.find(pod.ns + "/" + ref.from_template);
    if (ref.anticipated && found != store_.dra.templates.end()) Add(*found->second.spec, counts);
  }
}

// A claim that a pod owns is deleted once that pod has ended.
ClaimQuotas::Counts& ClaimQuotas::UsedIn(const std::string& ns) {
  const auto [found, is_first] = used_.try_emplace(ns);
  if (!is_first) return found->second;
  for (const auto& [key, claim] : store_.dra.claims()) {
    if (claim->ns != ns) continue;
    const PodPtr owner = store_.FindPodByUid(claim->owner);
    if (claim->owner.empty() || (owner != nullptr && owner->phase == PodPhase::kActive))
      Add(*claim->spec, found->second);
  }
  for (const PodPtr& pod : store_.PodsIn(ns)) AddTemplatesOf(*pod, found->second);
  return found->second;
}

std::string ClaimQuotas::Charge(const std::string& ns, const Counts& wanted) {
  const auto quotas = store_.quotas.find(ns);
  if (wanted.empty() || quotas == store_.quotas.end()) return "";
  Counts& used = UsedIn(ns);
  for (const auto& [name, quota] : quotas->second) {
    for (const auto& [resource, most] : quota.requests) {
      const auto asked = wanted.find(resource);
      if (asked == wanted.end() || used[resource] + asked->second <= most) continue;
      return documents::Printable(absl::StrCat("ResourceQuota ", ns, "/", name, " limits ", resource, " to ",
                                               most, ", with ", used[resource], " in use, and it asks for ",
                                               asked->second));
    }
  }
  for (const auto& [resource, count] : wanted) used[resource] += count;
  return "";
}

std::string ClaimQuotas::Charge(const DeviceClaim& claim) {
  Counts wanted;
  Add(*claim.spec, wanted);
  return Charge(claim.ns, wanted);
}

std::string ClaimQuotas::Charge(const Pod& pod) {
  Counts wanted;
  AddTemplatesOf(pod, wanted);
  return Charge(pod.ns, wanted);
}

}  // namespace cardroom::server
