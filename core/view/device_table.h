// The devices that DRA drivers publish for one node, in the terms of the one device model.
//
// Every limit becomes a counter: an exclusive device is a counter of one, a shareable one has a counter for
// each capacity, and a counter set has its own. Devices that draw on the same counter sets form one unit, as
// a card's instances do.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/model/device_claim.h"

namespace cardroom {

struct DeviceTable {
  struct Device {
    const PublishedDevice* published = nullptr;
    const DeviceSlice* slice = nullptr;
    std::vector<Taint> taints;  // Its own, and those of rules.
    std::string problem;        // If set it is not given out, for this reason: "has binding conditions".
    bool pool_ready = true;
    int32_t unit = 0;
    // Its own counter, of which each allocation takes one. Those of a shareable device's capacities follow.
    int32_t counter = 0;
    std::vector<CounterUse> set_uses;  // Taken once, however many share it.
    int32_t holding = -1;              // If it is shareable and has `set_uses`: see DeviceUsage::holdings.
    int32_t share = 0;                 // Thousandths of its unit.
    int32_t team_amount = 0;           // The same in units of kTeamCard.
  };
  // A physical device, such as a card or a NIC.
  struct Unit {
    std::string id;  // "driver/pool/name", by its largest device or else by its counter set.
    bool is_card = false;
    std::vector<int32_t> devices;
    int32_t first_counter = 0;
    int32_t end_counter = 0;
  };
  // A selector's results are the same on two nodes with equal `layout` and equal values of what it reads.
  struct Attribute {
    std::string name;             // Without its domain.
    uint64_t values = 0;          // A fingerprint.
    std::vector<uint64_t> texts;  // The hash of each of its values that is a text, by device.
  };

  std::vector<Device> devices;  // By driver, pool, slice and position in that.
  std::vector<Unit> units;
  std::vector<int64_t> counters;  // How much there is of each.
  std::vector<int32_t> unit_of;   // By counter.
  int32_t holdings = 0;           // How many devices have one.
  int32_t cards = 0;              // How many units are cards.
  // A fingerprint of all but the names of devices and pools and the values of attributes. It does cover which
  // devices agree on each attribute.
  uint64_t layout = 0;
  std::vector<Attribute> attributes;                       // By name.
  std::vector<std::string> pools;                          // "driver/pool".
  absl::flat_hash_map<std::string, int32_t> by_id;         // By AllocatedDevice::Id.
  std::vector<std::shared_ptr<const DeviceSlice>> slices;  // What `devices` point into.

  // A position in `devices`, or -1.
  int32_t Find(const AllocatedDevice& result) const;
  // What a result takes of the counters by itself, so without the `set_uses` of a device with a holding.
  void AddUses(int32_t device, const AllocatedDevice& result, std::vector<CounterUse>& uses) const;
  // The thousandths of its unit that a result has.
  int32_t ShareOf(int32_t device, const AllocatedDevice& result) const;
  // What it counts for in a team, given what it takes of the counters. Zero unless it is part of a card.
  int64_t TeamAmountFor(int32_t device, absl::Span<const CounterUse> uses) const;
  // From 0 to 1: how full a unit is, if `free` is left of each counter.
  float PartTaken(int32_t unit, const int64_t* free) const;
};

// So many allocations may share one device.
inline constexpr int64_t kSharesPerDevice = 1 << 20;

}  // namespace cardroom
