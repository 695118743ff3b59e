// The JSON that the server writes into ResourceClaims, and how it tells its own writes from those of others.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/model/pod.h"

namespace cardroom::server {

// The name under which the API server lists the fields that we have written, in metadata.managedFields.
inline constexpr std::string_view kFieldManager = "cardroom";

// An entry of a claim's status.reservedFor.
struct Consumer {
  std::string name;
  std::string uid;
  std::string resource = "pods";
  std::string group;
};

std::vector<Consumer> ConsumersOf(simdjson::dom::element claim);
std::string WriteConsumers(const std::vector<Consumer>& consumers);

// What some Cardroom server has written into a claim, and nobody has changed since.
struct OwnWrites {
  bool created = false;
  bool allocated = false;
  std::vector<Consumer> consumers;
};
OwnWrites OwnWritesIn(simdjson::dom::element claim);

// Gives the JSON of the DeviceClass with this name.
using ClassReader = absl::FunctionRef<absl::StatusOr<std::string>(const std::string&)>;

// The claim's status.allocation with these devices, as kube-scheduler would write it.
absl::StatusOr<std::string> WriteAllocation(simdjson::dom::element claim,
                                            const std::vector<AllocatedDevice>& devices,
                                            const std::string& node, ClassReader read_class);

// A name that no claim has had. A claim of extended resources serves one attempt to bind, so a write that
// comes late cannot harm a later attempt.
std::string NewExtendedClaimName(const Pod& pod);
// The claim of the pod's extended resources, with no allocation.
std::string WriteExtendedClaim(const Pod& pod, const ClaimGrant& grant);
// The pod's status.extendedResourceClaimStatus.
std::string WriteExtendedStatus(const ClaimGrant& grant);

}  // namespace cardroom::server
