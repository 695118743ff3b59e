// The objects that only the rules of placement refer to. Each is stored by its type and its `name`.
#pragma once

#include <string>
#include <variant>

#include "core/model/topology.h"
#include "core/model/volumes.h"

namespace cardroom {

struct Namespace {
  std::string name;
  Labels labels;
  std::string problem;

  bool operator==(const Namespace&) const = default;
};

// Says that the objects of a kind may not be read, so that their absence proves nothing.
struct HiddenKind {
  std::string name;  // As in "persistentvolumeclaims" or "csinodes.storage.k8s.io".

  bool operator==(const HiddenKind&) const = default;
};

using RuleObject = std::variant<Namespace, VolumeClaim, Volume, StorageClass, StorageDriver, AttachLimits,
                                VolumeAttachment, Topology, HyperNode, HiddenKind>;

}  // namespace cardroom
