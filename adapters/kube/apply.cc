#include "adapters/kube/apply.h"

#include "core/cluster.h"

namespace cardroom::kube {
namespace {

struct Remover {
  void operator()(std::monostate /*ignored*/) const {}
  void operator()(const Node& node) const { cluster.RemoveNode(node.name); }
  void operator()(const Devices& devices) const { cluster.RemoveDevices(devices.node); }
  void operator()(const Budget& budget) const { cluster.RemoveBudget(budget.ns, budget.name); }
  void operator()(const PriorityClass& priority) const { cluster.RemovePriorityClass(priority.name); }
  void operator()(const Quota& quota) const { cluster.RemoveQuota(quota.ns, quota.name); }
  void operator()(const GangSpec& spec) const { cluster.RemoveGangSpec(spec.key); }
  void operator()(const PreemptionPolicy& policy) const { cluster.RemovePolicy(policy.name); }
  // An object that gave no UID means whichever pod has its name.
  void operator()(const Pod& pod) const {
    cluster.RemovePod(pod.ns, pod.name, pod.uid == pod.Key() ? "" : pod.uid);
  }

  Cluster& cluster;
};

}  // namespace

absl::Status Apply(Value value, Cluster& cluster) {
  std::visit(
      [&]<typename Object>(Object& object) {
        if constexpr (!std::is_same_v<Object, std::monostate>) cluster.Apply(std::move(object));
      },
      value);
  return absl::OkStatus();
}

void Remove(const Value& value, Cluster& cluster) { std::visit(Remover{cluster}, value); }

}  // namespace cardroom::kube
