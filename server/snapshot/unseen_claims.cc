#include "server/snapshot/unseen_claims.h"

#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/kube/apply.h"
#include "core/base/status.h"
#include "server/live/watch/claim_access.h"

namespace cardroom::snapshot {
namespace {

void MakeUnmodelled(const std::vector<DeviceClaimRef>& refs, std::shared_ptr<const PendingSpec>& demand) {
  if (demand == nullptr || !demand->claims_devices) return;
  PendingSpec spec = *demand;
  spec.claims_devices = false;
  for (const DeviceClaimRef& ref : refs) {
    if (ref.name.empty()) continue;
    spec.unmodelled.push_back("resource claim " +
                              documents::Printable(ref.from_template.empty() ? ref.claim : ref.name));
  }
  demand = std::make_shared<const PendingSpec>(std::move(spec));
}

}  // namespace

std::vector<PodPtr> PodsWithClaims(const Store& store) {
  std::vector<PodPtr> pods;
  for (const std::string& ns : store.NamespacesWithPods()) {
    std::ranges::copy_if(store.PodsIn(ns), std::back_inserter(pods),
                         [](const PodPtr& pod) { return !pod->device_claims.empty(); });
  }
  return pods;
}

bool LacksClaims(const Store& store) {
  const DeviceStore& dra = store.dra;
  if (!dra.slices().empty() || !dra.claims().empty() || !dra.classes.empty() || !dra.templates.empty())
    return false;
  return store.rules.Hides(server::kClaimsKind) || !PodsWithClaims(store).empty();
}

absl::Status LeaveClaimsUnchecked(Cluster& cluster,
                                  const std::function<void(const std::string&)>& on_warning) {
  const std::vector<PodPtr> pods = PodsWithClaims(cluster.store());
  for (const PodPtr& stored : pods) {
    Pod pod = *stored;
    const std::vector<DeviceClaimRef> refs = std::exchange(pod.device_claims, {});
    MakeUnmodelled(refs, pod.pending);
    MakeUnmodelled(refs, pod.replacement);
    CARDROOM_RETURN_IF_ERROR(kube::Apply(std::move(pod), cluster));
  }
  if (!pods.empty()) {
    on_warning(
        "some pods have resource claims, but the snapshot has no resourceclaims, resourceslices or "
        "deviceclasses; planning without claims and their devices");
  }
  return absl::OkStatus();
}

}  // namespace cardroom::snapshot
