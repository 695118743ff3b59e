// The objects of Dynamic Resource Allocation, with the look-ups that the rest of core needs.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/model/device_claim.h"

namespace cardroom {

using DeviceSlicePtr = std::shared_ptr<const DeviceSlice>;
using DeviceClaimPtr = std::shared_ptr<const DeviceClaim>;

// "driver/pool", of a slice or a result.
inline std::string PoolOf(const auto& thing) { return thing.driver + "/" + thing.pool; }

// Copyable; copies share the immutable objects. Only Cluster changes one.
class DeviceStore {
 public:
  template <typename T>
  using ByName = std::map<std::string, T, std::less<>>;
  using Names = std::set<std::string>;

  // Null if there is none.
  DeviceSlicePtr FindSlice(std::string_view name) const;
  DeviceClaimPtr FindClaim(std::string_view ns, std::string_view name) const;
  const DeviceClass* ClassFor(std::string_view extended_resource) const;

  const ByName<DeviceSlicePtr>& slices() const { return slices_; }
  const absl::flat_hash_map<std::string, DeviceClaimPtr>& claims() const { return claims_; }  // By key.
  // Those of the pool's highest generation, by name.
  std::vector<DeviceSlicePtr> CurrentSlicesOf(std::string_view pool) const;
  const Names& PoolsOn(std::string_view node) const;
  Names NodesOf(std::string_view pool) const;
  const Names& pools_beyond_nodes() const { return PoolsOn(""); }  // With a device that is not local.
  // These come by key.
  std::vector<DeviceClaimPtr> ClaimsIn(std::string_view pool) const;  // Allocated there.
  std::vector<DeviceClaimPtr> ClaimsReservedFor(std::string_view pod_uid) const;

  // Each returns the one that was there before, or null. A null object removes it.
  DeviceSlicePtr SetSlice(const std::string& name, DeviceSlicePtr slice);
  DeviceClaimPtr SetClaim(const std::string& key, DeviceClaimPtr claim);

  ByName<DeviceClass> classes;
  ByName<DeviceTaintRule> taint_rules;
  ByName<DeviceClaimTemplate> templates;  // By "namespace/name".

 private:
  using Index = absl::flat_hash_map<std::string, Names>;

  void IndexPool(const std::string& pool, bool add);
  std::vector<DeviceClaimPtr> ClaimsUnder(const Index& index, std::string_view key) const;

  ByName<DeviceSlicePtr> slices_;
  absl::flat_hash_map<std::string, DeviceClaimPtr> claims_;
  Index slices_by_pool_;
  Index pools_by_node_;
  Index claims_by_pool_;
  Index claims_by_pod_;
};

}  // namespace cardroom
