// The claims of one pending pod, with the objects that they name looked up.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/device_claim.h"

namespace cardroom {

struct WantedClaim {
  // Its `devices` are set if it is allocated, or if a hold of another pod is about to allocate it.
  ClaimGrant grant;
  bool allocated = false;
  NodeTerms nodes;  // If it is allocated: where it can be used.
  // Otherwise: its requests, whose selectors begin with those of their class.
  Immutable<DeviceClaimSpec> spec;
  bool shared = false;  // Another member of the request has it too.
  std::string key;      // Its HoldingKey.
};

// What a pod's requests of one extended resource come to, on a node that does not advertise that.
struct WantedResource {
  std::string resource;
  std::vector<DeviceRequest> requests;
  std::vector<ExtendedMapping> mappings;

  bool operator==(const WantedResource&) const = default;
};

struct WantedDevices {
  std::vector<WantedClaim> claims;
  std::vector<WantedResource> resources;
  std::vector<std::string> served;  // The extended resources that one of `claims` is allocated for already.
  bool refused = false;             // Its claims cannot be allocated, so no node will do.

  bool empty() const { return claims.empty() && resources.empty() && !refused; }
};

}  // namespace cardroom
