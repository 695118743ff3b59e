#include "core/view/device_table.h"

#include <algorithm>

#include "core/model/amounts.h"
#include "core/model/team.h"

namespace cardroom {
namespace {

// A capacity that a share does not name was not there when it was given out.
int64_t ConsumedOf(const DeviceCapacity& capacity, const AllocatedDevice& result) {
  if (!result.shared) return capacity.amount;
  const auto found = std::ranges::find(result.consumed, capacity.key, &NamedAmount::name);
  return found == result.consumed.end() ? 0 : found->amount;
}

}  // namespace

int32_t DeviceTable::Find(const AllocatedDevice& result) const {
  const auto found = by_id.find(result.Id());
  return found == by_id.end() ? -1 : found->second;
}

void DeviceTable::AddUses(int32_t device, const AllocatedDevice& result,
                          std::vector<CounterUse>& uses) const {
  if (result.admin) return;
  const Device& own = devices[device];
  if (own.holding < 0) uses.insert(uses.end(), own.set_uses.begin(), own.set_uses.end());
  uses.push_back({own.counter, result.shared ? 1 : counters[own.counter]});
  if (!own.published->shareable) return;
  int32_t counter = own.counter;
  for (const DeviceCapacity& capacity : own.published->capacity) {
    ++counter;
    if (const int64_t amount = ConsumedOf(capacity, result); amount > 0) uses.push_back({counter, amount});
  }
}

int32_t DeviceTable::ShareOf(int32_t device, const AllocatedDevice& result) const {
  if (result.admin) return 0;
  const Device& own = devices[device];
  if (!result.shared || !own.published->shareable || own.published->capacity.empty()) return own.share;
  int64_t share = 0;
  for (const DeviceCapacity& capacity : own.published->capacity) {
    if (capacity.amount <= 0) continue;
    const int64_t amount = std::min(ConsumedOf(capacity, result), capacity.amount);
    share = std::max(share, DivideUp(own.share * amount, capacity.amount));
  }
  return static_cast<int32_t>(share);
}

int64_t DeviceTable::TeamAmountFor(int32_t device, absl::Span<const CounterUse> uses) const {
  const Device& own = devices[device];
  if (!units[own.unit].is_card || uses.empty()) return 0;
  const auto capacities = static_cast<int32_t>(own.published->shareable ? own.published->capacity.size() : 0);
  int64_t amount = capacities == 0 ? own.team_amount : 0;
  for (const CounterUse& use : uses) {
    const int64_t all = counters[use.counter];
    if (use.counter > own.counter && use.counter <= own.counter + capacities)
      amount = std::max(amount, TeamAmountOf(std::min(use.amount, all), all, own.team_amount));
  }
  return amount;
}

float DeviceTable::PartTaken(int32_t unit, const int64_t* free) const {
  const Unit& own = units[unit];
  const int32_t first_device = devices[own.devices.front()].counter;
  const int32_t end = first_device > own.first_counter ? first_device : own.end_counter;
  float sum = 0;
  int count = 0;
  for (int32_t i = own.first_counter; i < end; ++i) {
    const bool counts_shares = i == first_device && end - i > 1;
    if (counts_shares || counters[i] <= 0) continue;
    sum += 1 - static_cast<float>(std::max<int64_t>(free[i], 0)) / static_cast<float>(counters[i]);
    ++count;
  }
  return count > 0 ? sum / static_cast<float>(count) : 0;
}

}  // namespace cardroom
