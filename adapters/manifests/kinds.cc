#include "adapters/manifests/kinds.h"

#include <map>

#include "adapters/kube/text.h"
#include "adapters/manifests/expand.h"

namespace cardroom::manifests {
namespace {

const std::map<std::string_view, std::string_view> kMembersOfKind = {
    {"DeviceClass", "spec=deviceClass"},
    {"DeviceTaintRule", "spec=deviceTaintRule!"},
    {"Node", "spec=node"},
    {"PersistentVolumeClaim", "spec=claim!"},
    {"PodDisruptionBudget", "spec=budget!"},
    {"PriorityClass", "value! globalDefault description preemptionPolicy"},
    {"ResourceClaim", "spec=deviceClaim!"},
    {"ResourceClaimTemplate", "spec=deviceClaimTemplate!"},
    {"ResourceQuota", "spec=quota"},
    {"ResourceSlice", "spec=slice!"},
};

// By group.
const std::map<std::string_view, std::string_view> kWithoutBearing = {
    {"", "Service ConfigMap Secret ServiceAccount Endpoints Event PodTemplate"},
    {"apiextensions.k8s.io", "CustomResourceDefinition"},
    {"cert-manager.io", "Certificate Issuer ClusterIssuer"},
    {"coordination.k8s.io", "Lease"},
    {"discovery.k8s.io", "EndpointSlice"},
    {"gateway.networking.k8s.io", "Gateway GatewayClass HTTPRoute GRPCRoute ReferenceGrant"},
    {"monitoring.coreos.com", "ServiceMonitor PodMonitor PrometheusRule"},
    {"networking.k8s.io", "Ingress IngressClass NetworkPolicy"},
    {"rbac.authorization.k8s.io", "Role RoleBinding ClusterRole ClusterRoleBinding"},
};

}  // namespace

std::vector<KnownKind> KnownKinds(const std::vector<kube::Kind>& of_converter) {
  std::vector<KnownKind> kinds = {
      {"trainer.kubeflow.org", "TrainingRuntime", Bearing::kRuntime, true, "spec=runtime!"},
      {"trainer.kubeflow.org", "ClusterTrainingRuntime", Bearing::kRuntime, false, "spec=runtime!"}};
  for (const WorkloadKind& kind : WorkloadKinds())
    kinds.push_back(
        {std::string(kind.group), std::string(kind.name), Bearing::kWorkload, true, kind.members});
  for (const kube::Kind& kind : of_converter) {
    kinds.push_back({std::string(ApiGroup(kind.api_version)), kind.name, Bearing::kCluster, kind.namespaced});
    if (kMembersOfKind.contains(kind.name)) kinds.back().members = kMembersOfKind.at(kind.name);
  }
  for (const auto& [group, names] : kWithoutBearing) {
    for (const std::string_view name : kube::Split(names, ' '))
      kinds.push_back({std::string(group), std::string(name)});
  }
  return kinds;
}

}  // namespace cardroom::manifests
