#include "server/manifests/resource_tolerations.h"

#include <algorithm>

#include "adapters/documents/printable.h"
#include "server/manifests/placed_alike.h"

namespace cardroom::server {
namespace {

bool Requests(const Pod& pod, const std::string& resource) {
  return std::ranges::count(pod.requests.devices, resource, &NamedAmount::name) > 0 ||
         std::ranges::count(pod.requests.extended, resource, &NamedAmount::name) > 0;
}

bool SomePodLacks(const Toleration& toleration, const Cluster& cluster) {
  const auto lacks = [&](const PodPtr& pod) {
    const PendingSpec* spec = DemandOf(*pod);
    return spec != nullptr && Requests(*pod, toleration.key) &&
           std::ranges::count(spec->tolerations, toleration) == 0;
  };
  const View& view = *cluster.view();
  return std::ranges::any_of(cluster.store().pending(), lacks) ||
         std::ranges::any_of(view.index->order, [&](NodeId id) {
           return std::ranges::any_of(view.nodes[id]->residents, lacks, &Resident::pod);
         });
}

}  // namespace

void AddResourceTolerations(Pod& sample, Json& body, Trial& trial) {
  PendingSpec spec = *sample.pending;
  for (const NodeIndex::Tainted& tainted : trial.cluster.view()->index->taints) {
    const Taint& taint = tainted.taint;
    if (taint.effect != TaintEffect::kNoSchedule || !Requests(sample, taint.key) || Tolerates(spec, taint))
      continue;
    const Toleration toleration{.key = taint.key, .op = Toleration::Op::kExists, .effect = taint.effect};
    const auto [known, is_first] = trial.tolerated_resources.try_emplace(taint.key);
    if (is_first) known->second = !SomePodLacks(toleration, trial.cluster);
    if (!known->second) continue;
    spec.tolerations.push_back(toleration);
    body["spec"]["tolerations"].push_back(
        {{"key", taint.key}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
    trial.remarks.notes.push_back(
        "The plan assumes that the admission plugin ExtendedResourceToleration lets pods tolerate the "
        "taint " +
        documents::Printable(taint.key) + ". If your API server does not run it, add that toleration.");
  }
  sample.pending = std::make_shared<const PendingSpec>(std::move(spec));
}

}  // namespace cardroom::server
