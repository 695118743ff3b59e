// The storage objects that decide where a pod with volumes may run.
//
// Where `problem` is set the object is unreadable, and the rest of it means nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/model/gpu.h"
#include "core/model/labels.h"

namespace cardroom {

// A pod's use of a PersistentVolumeClaim of its namespace.
struct ClaimUse {
  std::string name;
  bool ephemeral = false;  // The claim is made for this pod, and counts only if the pod owns it.

  bool operator==(const ClaimUse&) const = default;
};

// What a claim asks for, or what a volume has.
struct VolumeTraits {
  static constexpr uint8_t kReadWriteOncePod = 8;

  std::string storage_class;
  int64_t bytes = 0;
  uint8_t access_modes = 0;  // One bit for each.
  bool block = false;
  std::string attributes_class;

  bool Serve(const VolumeTraits& asked) const {
    return storage_class == asked.storage_class && bytes >= asked.bytes && block == asked.block &&
           attributes_class == asked.attributes_class && (asked.access_modes & ~access_modes) == 0;
  }
  bool operator==(const VolumeTraits&) const = default;
};

struct VolumeClaim {
  std::string name;  // "namespace/name".
  std::string uid;
  std::string owner;  // Its controller's UID.
  VolumeTraits traits;
  Selector selector;   // Of the volumes that it may be bound to.
  std::string volume;  // It is bound to this one, or is about to be.
  bool bound = false;
  std::string selected_node;  // Its volume is being provisioned for this node.
  std::string unusable;       // Such as "is being deleted".
  std::string problem;

  bool operator==(const VolumeClaim&) const = default;
};

// A volume as a node's attach limits count it.
struct Attachment {
  std::string driver;
  std::string handle;

  auto operator<=>(const Attachment&) const = default;
};

struct Volume {
  std::string name;
  Labels labels;
  VolumeTraits traits;
  NodeTerms nodes;               // Its node affinity.
  std::vector<NodeTerms> zones;  // What each of its zone and region labels demands.
  Attachment attachment;         // Empty if no CSI driver serves it.
  std::string claim;             // The claim that it is set aside for, if any,
  std::string claim_uid;         // which must have this UID if it is set.
  bool available = false;        // Its phase.
  bool deleting = false;
  std::string problem;

  bool operator==(const Volume&) const = default;
};

struct StorageClass {
  std::string name;
  std::string driver;  // Empty if it provisions nothing.
  bool waits = false;  // WaitForFirstConsumer.
  NodeTerms nodes;     // allowedTopologies.
  // Set for a default class: of several, a claim that names none gets the one that was created last.
  std::optional<absl::Time> default_since;
  std::string problem;

  bool operator==(const StorageClass&) const = default;
};

// A CSIDriver.
struct StorageDriver {
  std::string name;
  bool reports_capacity = false;  // Its scheduler then provisions only where storage is left.
  std::string problem;

  bool operator==(const StorageDriver&) const = default;
};

// A CSINode.
struct AttachLimits {
  std::string name;  // The node's.
  std::vector<NamedAmount> by_driver;
  std::string problem;

  bool operator==(const AttachLimits&) const = default;
};

struct VolumeAttachment {
  std::string name;
  std::string node;
  std::string driver;
  std::string volume;
  std::string problem;

  bool operator==(const VolumeAttachment&) const = default;
};

}  // namespace cardroom
