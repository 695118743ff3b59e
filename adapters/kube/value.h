// What a Kubernetes object becomes.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/model/objects.h"
#include "core/model/policy.h"
#include "core/model/rule_objects.h"

namespace cardroom::kube {

// An object that holds several gangs' specs. It owns every key that starts with `prefix`.
struct GangSpecs {
  std::string prefix;
  std::vector<GangSpec> specs;
};

// std::monostate stands for an object that Cardroom ignores.
using Value = std::variant<std::monostate, Node, Pod, Budget, PriorityClass, Quota, ElasticQuota, Devices,
                           GangSpec, Queue, GangSpecs, PreemptionPolicy, RuleObject, DeviceObject, TeamQuota>;

// The API group of Dynamic Resource Allocation, whose objects become a DeviceObject.
inline constexpr std::string_view kDraApi = "resource.k8s.io";

// A kind of object that the converter reads, and so one that a server should watch.
struct Kind {
  std::string api_version;  // "v1", "policy/v1". Other versions of the same group are read too.
  std::string name;         // "PodDisruptionBudget".
  std::string resource;     // "poddisruptionbudgets".
  bool namespaced = false;
  bool optional = false;  // A cluster may not serve it, or not let the server read it.

  bool of_dra() const { return api_version.starts_with(kDraApi); }
};

}  // namespace cardroom::kube
