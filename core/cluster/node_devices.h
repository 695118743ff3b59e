// The part of a NodeState that describes its cards and counted devices.
#pragma once

#include <memory>

#include "core/cluster/store.h"
#include "core/view/view.h"

namespace cardroom {

// The node's own inventory, or that of its Devices, which may be null.
std::shared_ptr<const Inventory> InventoryOf(const std::shared_ptr<const Node>& node,
                                             const std::shared_ptr<const Devices>& devices);

// A sharing plugin advertises its slots before its cards, and its records on the node's pods show that these
// are no plain devices. Returns the inventory with such devices closed.
std::shared_ptr<const Inventory> WithoutDoubtedDevices(std::shared_ptr<const Inventory> gpus,
                                                       const Store::PodSet& pods);

// Returns the inventory with its cards of instances closed, if a pod's record keeps their plugin from
// working.
std::shared_ptr<const Inventory> WithoutJammedCards(std::shared_ptr<const Inventory> gpus,
                                                    const Store::PodSet& pods);

// Sets all that follows from `state.gpus` and `state.node`. Adds new kinds of cards to `view`.
void DescribeDevices(NodeState& state, View& view);

// Adds what the pod takes of NodeState::counted.
void AddCountedUses(const Pod& pod, const NodeState& state, std::vector<CounterUse>& counters);

// Sets NodeState::counts_devices where it is needed. Call it before any Room is summed up.
void CountDevices(NodeState& state);

}  // namespace cardroom
