// The physical devices that DRA drivers publish for a node, each with who is on it and what is left.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/usage/device_facts.h"
#include "core/view/node_state.h"

namespace cardroom {

// One pod's part of what one claim has of a unit. With neither a resident nor a hold, no pod here has the
// claim.
struct UnitTenant {
  const Holding* holding = nullptr;
  const Resident* resident = nullptr;
  const HeldRoom* held = nullptr;
  int32_t pods = 0;  // That share the claim.
  std::vector<const AllocatedDevice*> devices;
  UnitAmount of_claim;
  UnitAmount amount;  // A hold that joins a claim in use takes nothing more.

  // Admin access takes nothing.
  bool takes() const { return !std::ranges::all_of(devices, &AllocatedDevice::admin); }
};

struct UnitState {
  const DeviceTable::Unit* unit = nullptr;
  std::string_view driver;
  std::string_view model;
  int32_t index = 0;    // Among the node's units of its driver.
  std::string problem;  // Why none of its devices is handed out.
  bool usable = false;  // It has no problem, nor has its node.
  bool in_use = false;
  bool any_terminating = false;
  bool any_held = false;
  bool over_committed = false;
  UnitAmount capacity;
  UnitAmount used;  // Terminating pods included.
  UnitAmount terminating;
  UnitAmount held;
  UnitAmount free;          // What claims could get now, if the largest partitions were taken first.
  UnitAmount largest_free;  // The most that one request could get of one device.
  std::vector<int32_t> free_devices;  // Positions in DeviceTable::devices.
  std::vector<UnitTenant> tenants;    // Claims without pods, residents in their order, and then holds.

  bool is_card() const { return unit->is_card; }
  bool is_part() const { return capacity.share < 1000; }  // Of a card, as a fixed instance is.
  bool partitioned() const { return unit->devices.size() > 1; }
  bool vacant() const { return !in_use && !any_held; }
  bool idle() const { return usable && vacant(); }
};

// In the order of DeviceTable::units. Empty for a node without such devices. The result points into `node`.
std::vector<UnitState> UnitsOf(const NodeState& node);
// Only those that are cards.
std::vector<UnitState> ClaimableCardsOf(const NodeState& node);

inline bool HasClaimableCards(const NodeState& node) { return node.has_devices && node.dra.table->cards > 0; }

}  // namespace cardroom
