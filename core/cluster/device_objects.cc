// The objects of Dynamic Resource Allocation in.
#include <algorithm>

#include "core/cluster/cluster.h"
#include "core/cluster/cluster_state.h"

namespace cardroom {
namespace {

void TouchNodesWithHeldClaims(ClusterState& cluster, auto concerns) {
  for (const auto& [id, reservation] : cluster.ledger.reservations()) {
    for (const Hold& hold : reservation->holds) {
      const auto own = [&](const ClaimGrant& grant) { return concerns(*hold.placement.pod, grant); };
      if (std::ranges::any_of(hold.placement.claims, own)) cluster.stale_nodes.insert(hold.placement.node);
    }
  }
}

void ListSlicesBeyondNodes(ClusterState& cluster) {
  std::vector<DeviceSlicePtr> slices;
  for (const std::string& pool : cluster.store.dra.pools_beyond_nodes())
    std::ranges::move(cluster.store.dra.CurrentSlicesOf(pool), std::back_inserter(slices));
  cluster.next.slices_beyond_nodes = std::make_shared<const std::vector<DeviceSlicePtr>>(std::move(slices));
}

void Set(const DeviceSlice& named, DeviceSlicePtr slice, ClusterState& cluster) {
  DeviceStore& store = cluster.store.dra;
  const DeviceSlicePtr old = store.FindSlice(named.name);
  if (old == slice || (old != nullptr && slice != nullptr && *old == *slice)) return;
  DeviceStore::Names nodes;
  const auto note_nodes = [&, added = slice] {
    for (const DeviceSlicePtr& own : {old, added}) {
      if (own != nullptr) nodes.merge(store.NodesOf(PoolOf(*own)));
    }
  };
  note_nodes();
  store.SetSlice(std::string(named.name), std::move(slice));
  note_nodes();
  for (const std::string& node : nodes) {
    cluster.device_tables.erase(node);
    if (node.empty()) {
      ListSlicesBeyondNodes(cluster);
    } else {
      cluster.stale_nodes.insert(node);
    }
  }
  cluster.changed = true;
}

// A pod keeps its devices until it has gone, whatever becomes of its claim.
void LeaveDevicesToPods(const DeviceClaim& claim, ClusterState& cluster) {
  for (const std::string& uid : claim.pods) {
    const PodPtr pod = cluster.store.FindPodByUid(uid);
    if (pod == nullptr || pod->node.empty() || pod->phase != PodPhase::kActive) continue;
    const bool extended = claim.extended && claim.owner == uid;
    std::vector<ClaimGrant> granted = pod->granted ? *pod->granted : std::vector<ClaimGrant>();
    const auto known = [&](const ClaimGrant& g) { return extended ? g.ref.empty() : g.claim == claim.name; };
    if (std::ranges::any_of(granted, known)) continue;
    granted.push_back(
        {.ref = extended ? "" : claim.name, .claim = claim.name, .uid = claim.uid, .devices = claim.devices});
    auto keeping = std::make_shared<Pod>(*pod);
    keeping->granted = Immutable(std::move(granted));
    cluster.Touch(*pod);
    cluster.store.RemovePod(pod);
    cluster.store.AddPod(keeping);
  }
}

void Set(const DeviceClaim& named, DeviceClaimPtr claim, ClusterState& cluster) {
  const DeviceClaimPtr old = cluster.store.dra.FindClaim(named.ns, named.name);
  if (old == claim || (old != nullptr && claim != nullptr && *old == *claim)) return;
  if (old != nullptr) {
    cluster.Touch(*old);
    if (claim == nullptr || claim->devices != old->devices) LeaveDevicesToPods(*old, cluster);
    if (claim == nullptr || claim->pods != old->pods) cluster.orphaned_since.erase(old->Key());
  }
  if (claim != nullptr) cluster.Touch(*claim);
  TouchNodesWithHeldClaims(cluster, [&](const Pod& pod, const ClaimGrant& grant) {
    return grant.claim == named.name && pod.ns == named.ns;
  });
  cluster.store.dra.SetClaim(named.Key(), std::move(claim));
  cluster.changed = true;
}

// Returns whether that changed anything.
template <typename T>
bool SetIn(DeviceStore::ByName<T>& objects, const std::string& name, const std::shared_ptr<const T>& object) {
  if (object == nullptr) return objects.erase(name) > 0;
  const auto [found, added] = objects.try_emplace(name, *object);
  return added || std::exchange(found->second, *object) != *object;
}

void Set(const DeviceTaintRule& named, const std::shared_ptr<const DeviceTaintRule>& rule,
         ClusterState& cluster) {
  if (!SetIn(cluster.store.dra.taint_rules, named.name, rule)) return;
  for (const auto& [node, table] : std::exchange(cluster.device_tables, {})) cluster.stale_nodes.insert(node);
}

void Set(const DeviceClass& named, const std::shared_ptr<const DeviceClass>& device_class,
         ClusterState& cluster) {
  if (!SetIn(cluster.store.dra.classes, named.name, device_class)) return;
  TouchNodesWithHeldClaims(cluster, [](const Pod&, const ClaimGrant&) { return true; });
  cluster.changed = true;
}

void Set(const DeviceClaimTemplate& named, const std::shared_ptr<const DeviceClaimTemplate>& claim_template,
         ClusterState& cluster) {
  cluster.changed |= SetIn(cluster.store.dra.templates, named.ns + "/" + named.name, claim_template);
}

void MarkPendingPods(Cluster& cluster) {
  std::vector<PodPtr> marked;
  for (const PodPtr& pod : cluster.store().pending()) {
    if (PodPtr own = cluster.WithDeviceClasses(pod); own != pod) marked.push_back(std::move(own));
  }
  for (const PodPtr& pod : marked) cluster.Apply(*pod);
}

}  // namespace

void ClusterState::Touch(const DeviceClaim& claim) {
  std::string last;
  for (const AllocatedDevice& result : claim.devices) {
    if (std::exchange(last, PoolOf(result)) == PoolOf(result)) continue;
    for (const std::string& node : store.dra.NodesOf(last)) {
      if (!node.empty()) stale_nodes.insert(node);
    }
  }
}

std::shared_ptr<const PendingSpec> ClusterState::WithDeviceClasses(const Pod& pod) const {
  if (pod.pending == nullptr || pod.pending->extended_uses.empty() || pod.pending->WantsCards())
    return pod.pending;
  const auto has_class = [&](const ExtendedUse& use) { return store.dra.ClassFor(use.resource) != nullptr; };
  const bool claims =
      !pod.device_claims.empty() || std::ranges::any_of(pod.pending->extended_uses, has_class);
  if (claims == pod.pending->claims_devices) return pod.pending;
  auto marked = std::make_shared<PendingSpec>(*pod.pending);
  marked->claims_devices = claims;
  return marked;
}

void Cluster::Apply(DeviceObject object) {
  std::visit(
      [&]<typename T>(T& own) {
        const auto shared = std::make_shared<const T>(std::move(own));
        Set(*shared, shared, *state_);
      },
      object);
  if (std::holds_alternative<DeviceClass>(object)) MarkPendingPods(*this);
}

void Cluster::Remove(const DeviceObject& object) {
  std::visit([&]<typename T>(const T& own) { Set(own, std::shared_ptr<const T>(), *state_); }, object);
  if (std::holds_alternative<DeviceClass>(object)) MarkPendingPods(*this);
}

PodPtr Cluster::WithDeviceClasses(PodPtr pod) const {
  std::shared_ptr<const PendingSpec> pending = state_->WithDeviceClasses(*pod);
  if (pending == pod->pending) return pod;
  auto marked = std::make_shared<Pod>(*pod);
  marked->pending = std::move(pending);
  return marked;
}

void Cluster::ReleaseClaimsOf(const Pod& removed) {
  for (const DeviceClaimPtr& stored : store().dra.ClaimsReservedFor(removed.uid)) {
    DeviceClaim claim = *stored;
    std::erase(claim.pods, removed.uid);
    if (claim.pods.empty() && claim.finalizer && !claim.other_consumers) {
      claim.allocated = claim.finalizer = false;
      claim.devices.clear();
      claim.nodes.clear();
      claim.unserved.clear();
    }
    Apply(DeviceObject(std::move(claim)));
  }
}

}  // namespace cardroom
