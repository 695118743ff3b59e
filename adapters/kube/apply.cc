#include "adapters/kube/apply.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/cluster/cluster.h"

namespace cardroom::kube {
namespace {

// Makes `specs` the only ones whose keys start with `prefix`.
void ReplaceSpecs(const std::string& prefix, const std::vector<GangSpec>& specs, Cluster& cluster) {
  const auto& known = cluster.store().gang_specs;
  std::vector<std::string> stale;
  for (auto at = known.lower_bound(prefix); at != known.end() && at->first.starts_with(prefix); ++at) {
    if (std::ranges::count(specs, at->first, &GangSpec::key) == 0) stale.push_back(at->first);
  }
  for (const std::string& key : stale) cluster.RemoveGangSpec(key);
  for (const GangSpec& spec : specs) cluster.Apply(spec);
}

struct Remover {
  void operator()(std::monostate /*ignored*/) const {}
  void operator()(const Node& node) const { cluster.RemoveNode(node.name); }
  void operator()(const Devices& devices) const { cluster.RemoveDevices(devices.node); }
  void operator()(const Budget& budget) const { cluster.RemoveBudget(budget.ns, budget.name); }
  void operator()(const PriorityClass& priority) const { cluster.RemovePriorityClass(priority.name); }
  void operator()(const Quota& quota) const { cluster.RemoveQuota(quota.ns, quota.name); }
  void operator()(const ElasticQuota& quota) const { cluster.RemoveElasticQuota(quota.ns, quota.name); }
  void operator()(const TeamQuota& quota) const { cluster.Remove(quota); }
  void operator()(const GangSpec& spec) const { cluster.RemoveGangSpec(spec.key); }
  void operator()(const GangSpecs& set) const { ReplaceSpecs(set.prefix, {}, cluster); }
  void operator()(const PreemptionPolicy& policy) const { cluster.RemovePolicy(policy.name); }
  void operator()(const Queue& queue) const { cluster.RemoveQueue(queue.name); }
  void operator()(const RuleObject& object) const { cluster.Remove(object); }
  void operator()(const DeviceObject& object) const { cluster.Remove(object); }
  // An object that gave no UID means whichever pod has its name.
  void operator()(const Pod& pod) const {
    cluster.RemovePod(pod.ns, pod.name, pod.uid == pod.Key() ? "" : pod.uid);
  }

  Cluster& cluster;
};

absl::Status TooMany(size_t limit, const std::string& objects) {
  return absl::ResourceExhaustedError("the cluster has more than the limit of " + std::to_string(limit) +
                                      " " + objects);
}

}  // namespace

absl::Status CheckRoomFor(const Value& value, const Store& store) {
  const auto* node = std::get_if<Node>(&value);
  if (node != nullptr && store.nodes.size() >= kMaxNodes && !store.nodes.contains(node->name))
    return TooMany(kMaxNodes, "nodes");
  const auto* pod = std::get_if<Pod>(&value);
  if (pod != nullptr && store.pod_count() >= kMaxPods && !store.FindPod(pod->ns, pod->name))
    return TooMany(kMaxPods, "pods");
  return absl::OkStatus();
}

absl::Status Apply(Value value, Cluster& cluster) {
  const Store& store = cluster.store();
  CARDROOM_RETURN_IF_ERROR(CheckRoomFor(value, store));
  if (auto* pod = std::get_if<Pod>(&value)) {
    // A pod copied by hand keeps its original's UID, and both take room.
    const PodPtr twin = store.FindPodByUid(pod->uid);
    if (twin && (twin->name != pod->name || twin->ns != pod->ns)) pod->uid = pod->Key();
  }
  std::visit(
      [&]<typename Object>(Object& object) {
        if constexpr (std::is_same_v<Object, GangSpecs>) {
          ReplaceSpecs(object.prefix, object.specs, cluster);
        } else if constexpr (!std::is_same_v<Object, std::monostate>) {
          cluster.Apply(std::move(object));
        }
      },
      value);
  return absl::OkStatus();
}

void Remove(const Value& value, Cluster& cluster) { std::visit(Remover{cluster}, value); }

}  // namespace cardroom::kube
