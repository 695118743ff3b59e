#include "core/what_if/replacement.h"

#include <algorithm>
#include <array>

namespace cardroom {

bool ReplacesItsPods(const Controller& controller) {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"ReplicaSet", "ReplicationController", "Deployment", "StatefulSet", "Job", "CloneSet", "RayCluster",
       "PyTorchJob", "TFJob", "MPIJob", "XGBoostJob", "PaddleJob", "JAXJob"});
  return std::ranges::find(kKinds, controller.kind) != kKinds.end();
}

Pod ReplacementOf(const Pod& evicted, absl::Time now) {
  Pod pod = evicted;
  pod.node.clear();
  pod.pending = evicted.replacement;
  pod.created = now;
  pod.started.reset();
  pod.checkpoint = absl::InfinitePast();
  pod.readiness = Readiness::kReady;
  pod.gpu = {};
  pod.hand_off = {};
  // Such a volume goes with its pod, and the new pod gets one of its own.
  std::erase_if(pod.claims, [](const ClaimUse& claim) { return claim.ephemeral; });
  // So does a claim that was made from a template, or for its extended resources.
  pod.granted = {};
  std::erase_if(pod.device_claims, [](const DeviceClaimRef& ref) { return ref.name.empty(); });
  for (DeviceClaimRef& ref : pod.device_claims) ref.anticipated = !ref.from_template.empty();
  return pod;
}

}  // namespace cardroom
