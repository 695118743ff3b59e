#include "core/usage/device_facts.h"

#include <algorithm>
#include <array>

#include "core/model/amounts.h"
#include "core/model/mig_size.h"

namespace cardroom {
namespace {

constexpr std::string_view kProfileAttribute = "profile";
constexpr auto kModelAttributes =
    std::to_array<std::string_view>({"productName", "model", "modelName", "product"});
constexpr std::string_view kMemoryCapacity = "memory";
constexpr std::string_view kCoresCapacity = "cores";

// In bytes.
int64_t MemoryOfSet(const DeviceTable& table, const DeviceTable::Device& device) {
  for (const auto& slice : table.slices) {
    if (slice->driver != device.slice->driver || slice->pool != device.slice->pool) continue;
    for (const SetCounter& counter : slice->counters) {
      if (counter.name == kMemoryCapacity && counter.set == device.published->consumes.front().set)
        return counter.amount / 1000;
    }
  }
  return 0;
}

}  // namespace

UnitAmount& UnitAmount::operator+=(const UnitAmount& other) {
  return *this = {share + other.share, memory + other.memory, cores + other.cores};
}

UnitAmount UnitAmount::Part(int64_t part, int64_t of) const {
  const auto divided = [&](int64_t amount) { return amount / of + int{part < amount % of}; };
  return {DivideUp(share, of), divided(memory), divided(cores)};
}

bool IsFixedInstance(const PublishedDevice& device) {
  return device.consumes.empty() && !TextAttributeOf(device, kProfileAttribute).empty();
}

std::string_view ModelOf(const PublishedDevice& device) {
  if (IsFixedInstance(device)) return ProfileOf(device);
  for (const std::string_view name : kModelAttributes) {
    if (const std::string_view model = TextAttributeOf(device, name); !model.empty()) return model;
  }
  return device.driver;
}

bool NamesModel(std::string_view attribute) {
  return attribute == kProfileAttribute || std::ranges::count(kModelAttributes, attribute) > 0;
}

std::string_view ProfileOf(const PublishedDevice& device) {
  const std::string_view profile = TextAttributeOf(device, kProfileAttribute);
  return profile.empty() ? device.name : profile;
}

UnitAmount AmountOf(const DeviceTable& table, int32_t device, const AllocatedDevice& result) {
  if (result.admin) return {};
  const DeviceTable::Device& own = table.devices[device];
  const bool all = !result.shared || !own.published->shareable;
  UnitAmount amount{.share = table.ShareOf(device, result), .cores = all ? own.share / 10 : 0};
  for (const DeviceCapacity& capacity : own.published->capacity) {
    const auto consumed = std::ranges::find(result.consumed, capacity.key, &NamedAmount::name);
    const int64_t taken = all ? capacity.amount : consumed == result.consumed.end() ? 0 : consumed->amount;
    if (capacity.name == kMemoryCapacity) amount.memory = taken / 1000;
    if (capacity.name == kCoresCapacity && capacity.amount > 0)
      amount.cores = own.share / 10 * std::min(taken, capacity.amount) / capacity.amount;
  }
  return amount;
}

int32_t LargestOf(const DeviceTable& table, const DeviceTable::Unit& unit) {
  return std::ranges::max(unit.devices, {}, [&](int32_t device) { return table.devices[device].share; });
}

UnitAmount CapacityOf(const DeviceTable& table, const DeviceTable::Unit& unit) {
  const int32_t largest = LargestOf(table, unit);
  const DeviceTable::Device& device = table.devices[largest];
  const int64_t memory = AmountOf(table, largest).memory;
  if (device.share >= 1000 || device.published->consumes.empty())
    return {device.share, memory, device.share / 10};
  const int64_t of_set = MemoryOfSet(table, device);
  return {1000, of_set > 0 ? of_set : 1000 * memory / std::max(device.share, 1), 100};
}

std::string ProblemOf(const DeviceTable::Device& device) {
  if (!device.problem.empty())
    return (device.pool_ready ? "unsupported: it " : "not ready: it ") + device.problem;
  return device.taints.empty() ? "" : "tainted " + device.taints.front().key;
}

}  // namespace cardroom
