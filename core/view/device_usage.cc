#include "core/view/device_usage.h"

#include <algorithm>

namespace cardroom {

std::string DescribeFixed(const Holding& holding) {
  return "no eviction frees the ResourceClaim " + holding.ns + "/" + holding.claim +
         ", because it lacks Kubernetes' finalizer or is not reserved for pods of this node alone";
}

int32_t DeviceUsage::FindHolding(const std::string& key, const std::vector<AllocatedDevice>& devices) const {
  const auto same = [](const AllocatedDevice& a, const AllocatedDevice& b) {
    return a.device == b.device && a.pool == b.pool && a.driver == b.driver;
  };
  for (int32_t i = 0; i < std::ssize(holdings); ++i) {
    if (holdings[i].key != key) continue;
    std::vector<AllocatedDevice> here = devices;
    std::erase_if(here, [&](const AllocatedDevice& result) { return table->Find(result) < 0; });
    if (std::ranges::is_permutation(holdings[i].devices, here, same)) return i;
  }
  return -1;
}

HoldingList DeviceUsage::WithDevices(int32_t holding) const {
  HoldingList all = {holding};
  if (table->holdings == 0) return all;
  for (const AllocatedDevice& result : holdings[holding].devices) {
    const int32_t own = result.admin ? -1 : table->devices[table->Find(result)].holding;
    if (own >= 0 && std::ranges::count(all, own) == 0) all.push_back(own);
  }
  return all;
}

void DeviceUsage::Leave(int32_t holding, std::vector<int64_t>& counters, int sign) const {
  int64_t& users = counters[first_holding + holding];
  const bool was_free = users == 0;
  users += sign;
  if (!was_free && users != 0) return;
  for (const CounterUse& use : holdings[holding].uses)
    counters[first_counter + use.counter] += sign * use.amount;
}

bool DeviceUsage::Join(int32_t holding, std::vector<int64_t>& counters) const {
  const auto has_room = [&](const CounterUse& use) {
    return use.amount <= counters[first_counter + use.counter];
  };
  const bool fits = InUse(holding, counters) || std::ranges::all_of(holdings[holding].uses, has_room);
  Leave(holding, counters, -1);
  return fits;
}

}  // namespace cardroom
