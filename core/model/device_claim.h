// What pods ask of Dynamic Resource Allocation, and what they were given, as plain values.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "core/base/immutable.h"
#include "core/model/device_slice.h"

namespace cardroom {

// With a class's name after it, an extended resource that means the class.
inline constexpr std::string_view kClassResourcePrefix = "deviceclass.resource.kubernetes.io/";

// The API server's limits.
inline constexpr int kMaxDevicesPerClaim = 32;
inline constexpr int kMaxPodsPerClaim = 256;

struct DeviceClass {
  std::string name;
  std::vector<DeviceSelectorPtr> selectors;
  std::string extended_resource;  // Of several classes that give one name, the newest has it.
  absl::Time created = absl::UnixEpoch();
  std::string problem;  // If set, a claim that names it is refused, for this reason.

  bool operator==(const DeviceClass&) const = default;
};

// A request's `exactly`, or one entry of its `firstAvailable`.
struct DeviceAlternative {
  std::string name;  // As a result has it: "gpu", or "gpu/whole".
  std::string device_class;
  std::vector<DeviceSelectorPtr> selectors;
  int32_t count = 1;
  bool all = false;  // Every device of the node that the selectors match, and at least one.
  bool admin = false;
  std::vector<NamedAmount> capacity;  // By DeviceCapacity::key, in thousandths.
  std::vector<Toleration> tolerations;

  bool operator==(const DeviceAlternative&) const = default;
};
using DeviceRequest = std::vector<DeviceAlternative>;  // In order of preference. Not empty.

// The devices of some requests all have an attribute, with equal or with distinct values.
struct DeviceConstraint {
  std::vector<std::string> requests;  // "gpu" covers "gpu/whole". Empty means all.
  std::string domain;
  std::string name;
  bool distinct = false;

  bool operator==(const DeviceConstraint&) const = default;
};

struct DeviceClaimSpec {
  std::vector<DeviceRequest> requests;
  std::vector<DeviceConstraint> constraints;
  std::string problem;  // If set, Cardroom cannot allocate it. Names the field.

  bool operator==(const DeviceClaimSpec&) const = default;
};

// One result of an allocation.
struct AllocatedDevice {
  std::string request;
  std::string driver;
  std::string pool;
  std::string device;
  bool admin = false;   // It holds nothing.
  bool shared = false;  // It has a shareID. Otherwise it takes the whole device, even a shareable one.
  std::vector<NamedAmount> consumed;  // If shared: by DeviceCapacity::key, sorted, in thousandths.

  std::string Id() const { return driver + "/" + pool + "/" + device; }
  bool operator==(const AllocatedDevice&) const = default;
};

// A ResourceClaim.
struct DeviceClaim {
  std::string ns;
  std::string name;
  std::string uid;
  std::string owner;      // The UID of the pod that controls it, if one does.
  bool extended = false;  // A scheduler made it for the extended resources of `owner`.
  bool deleting = false;
  bool finalizer = false;           // Without Kubernetes' own, nobody frees it when its pods have gone.
  Immutable<DeviceClaimSpec> spec;  // Never null.

  bool allocated = false;
  std::vector<AllocatedDevice> devices;
  NodeTerms nodes;                // The allocation's nodeSelector.
  std::string unserved;           // If set, no pod is added to this allocation, for this reason.
  std::vector<std::string> pods;  // The UIDs in reservedFor.
  bool other_consumers = false;   // reservedFor has an entry that is no pod.

  std::string Key() const { return ns + "/" + name; }
  bool operator==(const DeviceClaim&) const = default;
};

// A ResourceClaimTemplate.
struct DeviceClaimTemplate {
  std::string ns;
  std::string name;
  Immutable<DeviceClaimSpec> spec;  // Never null.

  bool operator==(const DeviceClaimTemplate&) const = default;
};

using DeviceObject =
    std::variant<DeviceSlice, DeviceTaintRule, DeviceClass, DeviceClaim, DeviceClaimTemplate>;

// An entry of a pod's spec.resourceClaims. Leave out one whose status says that it needs no claim. A bound
// pod also has one without a `name` for the claim of its extended resources.
struct DeviceClaimRef {
  std::string name;
  std::string claim;          // Empty until the controller has made one from the template.
  std::string from_template;  // Empty for a claim that the pod names itself.
  // The pod does not exist yet, so it will get a claim of its own: one from the template, or if that is not
  // known, one like `claim`.
  bool anticipated = false;

  bool operator==(const DeviceClaimRef&) const = default;
};

// What one container asks of an extended resource, which a DeviceClass may stand for.
struct ExtendedUse {
  std::string container;
  int32_t position = 0;  // As in ContainerRequest.
  ContainerKind kind = ContainerKind::kApp;
  std::string resource;
  int64_t count = 0;

  bool operator==(const ExtendedUse&) const = default;
};

// One of a pod's `requestMappings`. Several may name one request.
struct ExtendedMapping {
  std::string container;
  std::string resource;
  std::string request;
  std::string device_class;

  bool operator==(const ExtendedMapping&) const = default;
};

// The devices that a placement gives one claim. If the claim is allocated already, they are those that it
// has.
struct ClaimGrant {
  std::string ref;    // DeviceClaimRef::name. Empty for the claim of extended resources.
  std::string claim;  // Empty if it does not exist yet.
  std::string uid;    // Likewise.
  std::vector<AllocatedDevice> devices;
  std::vector<ExtendedMapping> mappings;  // Only for the claim of extended resources.

  bool operator==(const ClaimGrant&) const = default;
};

}  // namespace cardroom
