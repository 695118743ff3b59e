#include "server/snapshot/partial_claims.h"

#include <algorithm>
#include <map>

#include "adapters/documents/printable.h"
#include "core/base/text.h"
#include "server/snapshot/assumed_classes.h"
#include "server/snapshot/unseen_claims.h"

namespace cardroom::snapshot {
namespace {

using Warn = std::function<void(const std::string&)>;

std::vector<PodPtr> RunningPodsWithClaims(const Store& store) {
  std::vector<PodPtr> pods = PodsWithClaims(store);
  std::erase_if(pods, [](const PodPtr& pod) { return pod->node.empty() || pod->phase != PodPhase::kActive; });
  std::ranges::sort(pods, {}, &Pod::Key);
  return pods;
}

// It takes the place of an entry whose UID no pod has, if there is one.
void AddConsumer(const Pod& pod, const DeviceClaimRef& ref, Cluster& cluster) {
  const DeviceClaimPtr stored = cluster.store().dra.FindClaim(pod.ns, ref.claim);
  if (stored == nullptr || !stored->allocated || std::ranges::count(stored->pods, pod.uid) > 0) return;
  DeviceClaim claim = *stored;
  const auto unknown = std::ranges::find_if(
      claim.pods, [&](const std::string& uid) { return cluster.store().FindPodByUid(uid) == nullptr; });
  if (unknown != claim.pods.end()) claim.pods.erase(unknown);
  claim.pods.push_back(pod.uid);
  cluster.Apply(DeviceObject(std::move(claim)));
}

void CloseDevicesOn(const std::string& node, const std::string& claim, Cluster& cluster) {
  const DeviceStore& store = cluster.store().dra;
  std::vector<DeviceSlicePtr> slices;
  for (const std::string& pool : store.PoolsOn(node)) slices.push_back(store.CurrentSlicesOf(pool).front());
  for (const DeviceSlicePtr& stored : slices) {
    DeviceSlice slice = *stored;
    slice.problem = "the snapshot does not tell which devices ResourceClaim " + claim + " has";
    cluster.Apply(DeviceObject(std::move(slice)));
  }
}

bool TellsItsDevices(const DeviceClaimPtr& claim) {
  const auto is_named = [](const AllocatedDevice& result) {
    return !result.driver.empty() && !result.pool.empty() && !result.device.empty();
  };
  return claim != nullptr && (claim->unserved.empty() ||
                              (!claim->devices.empty() && std::ranges::all_of(claim->devices, is_named)));
}

// A pod that is being deleted may have lost its claim between the two lists.
void CloseNodesWithMissingClaims(const std::vector<PodPtr>& pods, Cluster& cluster, const Warn& on_warning) {
  const DeviceStore& store = cluster.store().dra;
  std::map<std::string, std::string> missing;  // One claim for each node.
  for (const PodPtr& pod : pods) {
    if (pod->deadline || store.PoolsOn(pod->node).empty()) continue;
    for (const DeviceClaimRef& ref : pod->device_claims) {
      if (!ref.claim.empty() && !TellsItsDevices(store.FindClaim(pod->ns, ref.claim)))
        missing.try_emplace(pod->node, documents::Printable(pod->ns + "/" + ref.claim));
    }
  }
  if (missing.empty()) return;
  for (const auto& [node, claim] : missing) CloseDevicesOn(node, claim, cluster);
  on_warning("running pods have resourceclaims that are missing or unreadable, such as " +
             missing.begin()->second + ", so no DRA device is given out on " +
             Counted(std::ssize(missing), "node") + "; a snapshot needs the claims of all namespaces");
}

void WarnOfMissingKinds(const DeviceStore& store, const Warn& on_warning) {
  const auto any_claim = [&](const auto& is_such) {
    return std::ranges::any_of(store.claims(), [&](const auto& entry) { return is_such(*entry.second); });
  };
  if (store.slices().empty() && any_claim([](const DeviceClaim& claim) { return !claim.devices.empty(); })) {
    on_warning("some claims have devices, but the snapshot has no resourceslices, so no DRA device is known");
  } else if (!store.slices().empty() && store.classes.empty() &&
             any_claim([](const DeviceClaim& claim) { return !claim.allocated; })) {
    on_warning("the snapshot has no deviceclasses, so no claim can be given a device");
  }
}

}  // namespace

void CompleteClaims(Cluster& cluster, const Warn& on_warning) {
  const DeviceStore& store = cluster.store().dra;
  if (store.slices().empty() && store.claims().empty()) return;
  const std::vector<PodPtr> pods = RunningPodsWithClaims(cluster.store());
  for (const PodPtr& pod : pods) {
    if (pod->uid != pod->Key()) continue;
    for (const DeviceClaimRef& ref : pod->device_claims) AddConsumer(*pod, ref, cluster);
  }
  CloseNodesWithMissingClaims(pods, cluster, on_warning);
  AssumeClasses(cluster, on_warning);
  WarnOfMissingKinds(store, on_warning);
}

}  // namespace cardroom::snapshot
