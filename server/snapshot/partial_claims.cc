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

void CloseDevicesOn(const std::string& node, const std::string& problem, Cluster& cluster) {
  const DeviceStore& store = cluster.store().dra;
  std::vector<DeviceSlicePtr> slices;
  for (const std::string& pool : store.PoolsOn(node)) slices.push_back(store.CurrentSlicesOf(pool).front());
  for (const DeviceSlicePtr& stored : slices) {
    DeviceSlice slice = *stored;
    slice.problem = problem;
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
  for (const auto& [node, claim] : missing)
    CloseDevicesOn(node, "the snapshot does not tell which devices ResourceClaim " + claim + " has", cluster);
  on_warning("running pods have resourceclaims that are missing or unreadable, such as " +
             missing.begin()->second + ", so no DRA device is given out on " +
             Counted(std::ssize(missing), "node") + "; a snapshot needs the claims of all namespaces");
}

// Null if slices have them all.
const AllocatedDevice* UnpublishedDeviceOf(const DeviceClaim& claim, const DeviceStore& store) {
  const auto found = std::ranges::find_if(claim.devices, [&](const AllocatedDevice& result) {
    const std::vector<DeviceSlicePtr> pool = store.CurrentSlicesOf(PoolOf(result));
    const auto is_whole = [&](const DeviceSlicePtr& slice) {
      return slice->problem.empty() && slice->slice_count == std::ssize(pool);
    };
    return !result.admin && std::ranges::all_of(pool, is_whole) && DeviceOf(result, store) == nullptr;
  });
  return found == claim.devices.end() ? nullptr : &*found;
}

// What in a hand-written claim's allocation disagrees with the slices. Empty if nothing does.
std::string SlipIn(const DeviceClaim& claim, const DeviceStore& store) {
  if (const AllocatedDevice* result = UnpublishedDeviceOf(claim, store))
    return "no ResourceSlice has " + result->Id();
  for (const AllocatedDevice& result : claim.devices) {
    const PublishedDevice* device = result.shared && !result.admin ? DeviceOf(result, store) : nullptr;
    if (device == nullptr || !device->shareable) continue;
    if (result.consumed.empty() && !device->capacity.empty())
      return "its share of " + result.Id() + " has no consumedCapacity";
    for (const NamedAmount& consumed : result.consumed) {
      if (std::ranges::count(device->capacity, consumed.name, &DeviceCapacity::key) == 0)
        return result.Id() + " has no capacity " + consumed.name;
    }
  }
  return "";
}

// Why it is unknown which devices the pod has by that entry. Empty if it is known, or the claim is missing. A
// kubelet starts a pod only once its claims are allocated.
std::string DoubtAbout(const Pod& pod, const DeviceClaimRef& ref, const DeviceStore& store) {
  const bool started = pod.readiness != Readiness::kPending;
  if (ref.claim.empty()) {
    if (!started || !store.ClaimsReservedFor(pod.uid).empty()) return "";
    return "Pod " + pod.Key() + ": status.resourceClaimStatuses: names no claim for " + ref.name;
  }
  const DeviceClaimPtr claim = store.FindClaim(pod.ns, ref.claim);
  if (claim == nullptr) return "";
  if (started && !claim->allocated)
    return "ResourceClaim " + claim->Key() + ": status.allocation: is missing, although " + pod.Key() +
           " runs";
  // A driver may withdraw a device that is in use, but in a claim without a UID it is rather a slip.
  const std::string slip = claim->uid == claim->Key() ? SlipIn(*claim, store) : "";
  return slip.empty() ? "" : "ResourceClaim " + claim->Key() + ": status.allocation: " + slip;
}

void CloseNodesInDoubt(const std::vector<PodPtr>& pods, Cluster& cluster, const Warn& on_warning) {
  const DeviceStore& store = cluster.store().dra;
  std::map<std::string, std::string> doubts;  // One for each node.
  for (const PodPtr& pod : pods) {
    if (pod->deadline || store.PoolsOn(pod->node).empty()) continue;
    for (const DeviceClaimRef& ref : pod->device_claims) {
      if (const std::string doubt = DoubtAbout(*pod, ref, store); !doubt.empty())
        doubts.try_emplace(pod->node, documents::Printable(doubt));
    }
  }
  for (const auto& [node, doubt] : doubts) {
    CloseDevicesOn(node, doubt, cluster);
    on_warning(doubt + ", so no DRA device is given out on " + documents::Printable(node));
  }
}

void WarnOfWithdrawnDevices(const std::vector<PodPtr>& pods, const DeviceStore& store,
                            const Warn& on_warning) {
  if (store.slices().empty()) return;
  for (const PodPtr& pod : pods) {
    for (const DeviceClaimPtr& claim : store.ClaimsReservedFor(pod->uid)) {
      if (claim->uid == claim->Key()) continue;
      const AllocatedDevice* device = UnpublishedDeviceOf(*claim, store);
      if (device == nullptr) continue;
      return on_warning(documents::Printable("running pods have devices that no ResourceSlice has, such as " +
                                             device->Id() + " of ResourceClaim " + claim->Key() +
                                             "; those count for nothing"));
    }
  }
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
  CloseNodesInDoubt(pods, cluster, on_warning);
  WarnOfWithdrawnDevices(pods, store, on_warning);
  AssumeClasses(cluster, on_warning);
  WarnOfMissingKinds(store, on_warning);
}

}  // namespace cardroom::snapshot
