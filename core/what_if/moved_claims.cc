#include "core/what_if/moved_claims.h"

#include <algorithm>

namespace cardroom {

void RemoveWithClaims(Cluster& cluster, const Pod& pod) {
  cluster.RemovePod(pod.ns, pod.name, pod.uid);
  cluster.ReleaseClaimsOf(pod);
}

std::vector<DeviceClaimPtr> ClaimsOfPod(const Store& store, const Pod& pod) {
  std::vector<DeviceClaimPtr> claims = store.dra.ClaimsReservedFor(pod.uid);
  for (const DeviceClaimRef& ref : pod.device_claims) {
    DeviceClaimPtr claim = store.dra.FindClaim(pod.ns, ref.claim);
    if (claim != nullptr && std::ranges::count(claims, claim) == 0) claims.push_back(std::move(claim));
  }
  return claims;
}

bool ShareClaim(const Pod& a, const Pod& b) {
  return a.ns == b.ns && std::ranges::any_of(a.device_claims, [&](const DeviceClaimRef& ref) {
           return !ref.claim.empty() &&
                  std::ranges::count(b.device_claims, ref.claim, &DeviceClaimRef::claim) > 0;
         });
}

std::vector<DeviceClaimRef> ClaimsAsIfFreed(const Store& store, const Pod& pod) {
  std::vector<DeviceClaimRef> refs;
  for (const DeviceClaimRef& ref : pod.device_claims) {
    const DeviceClaimPtr claim = store.dra.FindClaim(pod.ns, ref.claim);
    const bool shared = claim != nullptr && (claim->pods.size() > 1 || claim->other_consumers);
    if (!ref.name.empty() && !shared) refs.emplace_back(ref).anticipated = true;
  }
  return refs;
}

std::vector<Immutable<DeviceClaimSpec>> SpecsAsIfFreed(const Store& store, const Pod& pod) {
  std::vector<Immutable<DeviceClaimSpec>> specs;
  for (const DeviceClaimRef& ref : ClaimsAsIfFreed(store, pod)) {
    const DeviceClaimPtr claim = store.dra.FindClaim(pod.ns, ref.claim);
    specs.push_back(claim == nullptr ? Immutable<DeviceClaimSpec>() : claim->spec);
    const auto found = store.dra.templates.find(pod.ns + "/" + ref.from_template);
    if (found != store.dra.templates.end()) specs.push_back(found->second.spec);
  }
  return specs;
}

}  // namespace cardroom
