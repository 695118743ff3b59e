// Turns the cards of a random world into other kinds of devices, with the pods that hold them or ask for
// them.
#pragma once

#include "test/core/support/random_world.h"

namespace cardroom::testing {

enum class DeviceKind : uint8_t {
  kCards,  // As they are.
  // Instances and replicas under several names, some of which a container may have only one of.
  kCounted,
  // MIG's slices, in regular and irregular geometries and beside other counters. A few nodes have other cards
  // too.
  kInstances,
  kComputeUnits,
  kSlots,
  kChips,  // In pairs, and with unequal containers apart.
};

// Call it once the pending pods are there, and before AddRandomQuotas. With the last three kinds, some nodes
// also have cards of another family, or counted devices.
void UseDevices(DeviceKind kind, Dice& dice, World& world);

}  // namespace cardroom::testing
