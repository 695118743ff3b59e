// What people want to know of a device that a DRA driver publishes. Kubernetes gives no attribute or capacity
// a meaning, so these go by the names that drivers commonly use.
#pragma once

#include <string>
#include <string_view>

#include "core/view/device_table.h"

namespace cardroom {

// Some of a card.
struct UnitAmount {
  int64_t share = 0;   // Thousandths of the card.
  int64_t memory = 0;  // 0 where the driver states none.
  int64_t cores = 0;   // In percent.

  UnitAmount& operator+=(const UnitAmount& other);
  // One of so many equal parts. The parts of the memory and the cores add up to the whole, while each share
  // is rounded up, as Resident::share is.
  UnitAmount Part(int64_t part, int64_t of) const;
};

// Whether it is a MIG instance that was created in advance. No counter ties it to its card, so it is a unit.
bool IsFixedInstance(const PublishedDevice& device);

// Its product name, or else its driver's. That of a fixed instance is its profile. It points into `device`.
std::string_view ModelOf(const PublishedDevice& device);
bool NamesModel(std::string_view attribute);  // Whether those two read it.

// Its attribute "profile", or else its name.
std::string_view ProfileOf(const PublishedDevice& device);

// What `result` has of one of the table's devices. One that is not `shared` has all of it.
UnitAmount AmountOf(const DeviceTable& table, int32_t device, const AllocatedDevice& result = {});

// The position in `table.devices` of the unit's largest device.
int32_t LargestOf(const DeviceTable& table, const DeviceTable::Unit& unit);
UnitAmount CapacityOf(const DeviceTable& table, const DeviceTable::Unit& unit);

// Why the device is not handed out to a claim that tolerates no taint. Empty if it is.
std::string ProblemOf(const DeviceTable::Device& device);

}  // namespace cardroom
