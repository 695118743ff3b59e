#include "core/cluster/device_store.h"

#include <algorithm>
#include <tuple>

#include "core/base/text.h"

namespace cardroom {
namespace {

template <typename Index>
const DeviceStore::Names& NamesUnder(const Index& index, std::string_view key) {
  static const auto* const kNone = new DeviceStore::Names;
  const auto found = index.find(Absl(key));
  return found == index.end() ? *kNone : found->second;
}

template <typename Index>
void SetListed(Index& index, const std::string& key, const std::string& name, bool listed) {
  DeviceStore::Names& names = index[key];
  if (listed) {
    names.insert(name);
  } else {
    names.erase(name);
  }
  if (names.empty()) index.erase(key);
}

}  // namespace

DeviceSlicePtr DeviceStore::FindSlice(std::string_view name) const {
  const auto found = slices_.find(name);
  return found == slices_.end() ? nullptr : found->second;
}

DeviceClaimPtr DeviceStore::FindClaim(std::string_view ns, std::string_view name) const {
  const auto found = claims_.find(absl::StrCat(Absl(ns), "/", Absl(name)));
  return found == claims_.end() ? nullptr : found->second;
}

const DeviceClass* DeviceStore::ClassFor(std::string_view extended_resource) const {
  if (extended_resource.starts_with(kClassResourcePrefix)) {
    const auto named = classes.find(extended_resource.substr(kClassResourcePrefix.size()));
    return named == classes.end() ? nullptr : &named->second;
  }
  const DeviceClass* newest = nullptr;
  for (const auto& [name, device_class] : classes) {
    if (device_class.extended_resource == extended_resource &&
        (newest == nullptr || device_class.created > newest->created))
      newest = &device_class;
  }
  return newest;
}

std::vector<DeviceSlicePtr> DeviceStore::CurrentSlicesOf(std::string_view pool) const {
  std::vector<DeviceSlicePtr> current;
  for (const std::string& name : NamesUnder(slices_by_pool_, pool)) {
    const DeviceSlicePtr& slice = slices_.at(name);
    if (!current.empty() && slice->generation > current.front()->generation) current.clear();
    if (current.empty() || slice->generation == current.front()->generation) current.push_back(slice);
  }
  return current;
}

const DeviceStore::Names& DeviceStore::PoolsOn(std::string_view node) const {
  return NamesUnder(pools_by_node_, node);
}

DeviceStore::Names DeviceStore::NodesOf(std::string_view pool) const {
  Names nodes;
  for (const DeviceSlicePtr& slice : CurrentSlicesOf(pool)) {
    if (!slice->node.empty()) nodes.insert(slice->node);
    for (const PublishedDevice& device : slice->devices) nodes.insert(device.node);
  }
  return nodes;
}

std::vector<DeviceClaimPtr> DeviceStore::ClaimsUnder(const Index& index, std::string_view key) const {
  std::vector<DeviceClaimPtr> found;
  for (const std::string& claim : NamesUnder(index, key)) found.push_back(claims_.at(claim));
  return found;
}

std::vector<DeviceClaimPtr> DeviceStore::ClaimsIn(std::string_view pool) const {
  return ClaimsUnder(claims_by_pool_, pool);
}

std::vector<DeviceClaimPtr> DeviceStore::ClaimsReservedFor(std::string_view pod_uid) const {
  return ClaimsUnder(claims_by_pod_, pod_uid);
}

void DeviceStore::IndexPool(const std::string& pool, bool add) {
  for (const std::string& node : NodesOf(pool)) SetListed(pools_by_node_, node, pool, add);
}

DeviceSlicePtr DeviceStore::SetSlice(const std::string& name, DeviceSlicePtr slice) {
  DeviceSlicePtr old = FindSlice(name);
  if (old != nullptr) {
    IndexPool(PoolOf(*old), false);
    SetListed(slices_by_pool_, PoolOf(*old), name, false);
    slices_.erase(name);
    IndexPool(PoolOf(*old), true);
  }
  if (slice == nullptr) return old;
  const std::string pool = PoolOf(*slice);
  IndexPool(pool, false);
  slices_[name] = std::move(slice);
  SetListed(slices_by_pool_, pool, name, true);
  IndexPool(pool, true);
  return old;
}

DeviceClaimPtr DeviceStore::SetClaim(const std::string& key, DeviceClaimPtr claim) {
  const auto index = [&](const DeviceClaim& listed, bool add) {
    for (const AllocatedDevice& result : listed.devices) SetListed(claims_by_pool_, PoolOf(result), key, add);
    for (const std::string& uid : listed.pods) SetListed(claims_by_pod_, uid, key, add);
  };
  DeviceClaimPtr old;
  if (auto entry = claims_.extract(key)) {
    old = std::move(entry.mapped());
    index(*old, false);
  }
  if (claim == nullptr) return old;
  index(*claim, true);
  claims_[key] = std::move(claim);
  return old;
}

}  // namespace cardroom
