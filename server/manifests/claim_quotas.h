// The API server's refusal of a new ResourceClaim that would exceed a ResourceQuota on a DeviceClass.
#pragma once

#include <map>
#include <string>

#include "core/cluster/store.h"

namespace cardroom::server {

class ClaimQuotas {
 public:
  // It counts a namespace's claims when it is first asked about one there.
  explicit ClaimQuotas(const Store& store) : store_(store) {}

  // Each counts what is not in the store yet: a claim, or those that a pod's templates make. Or else it says
  // which limit is in the way.
  std::string Charge(const DeviceClaim& claim);
  std::string Charge(const Pod& pod);

 private:
  using Counts = std::map<std::string, int64_t, std::less<>>;  // By the name that a quota has for the class.

  static void Add(const DeviceClaimSpec& spec, Counts& counts);
  void AddTemplatesOf(const Pod& pod, Counts& counts) const;
  Counts& UsedIn(const std::string& ns);
  std::string Charge(const std::string& ns, const Counts& wanted);

  const Store& store_;
  std::map<std::string, Counts> used_;
};

}  // namespace cardroom::server
