// What each kind of object in a manifest means to a plan.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "adapters/kube/value.h"

namespace cardroom::manifests {

enum class Bearing : uint8_t {
  kWorkload,
  kRuntime,  // A template that a workload refers to.
  kCluster,  // The converter reads it.
  kNone,
};

struct KnownKind {
  std::string group;
  std::string name;
  Bearing bearing = Bearing::kNone;
  bool namespaced = true;
  std::string_view members = "...";  // Beside those of every object, as for ParseMembers.
};

// Of two entries for one kind, the first counts.
std::vector<KnownKind> KnownKinds(const std::vector<kube::Kind>& of_converter);

}  // namespace cardroom::manifests
