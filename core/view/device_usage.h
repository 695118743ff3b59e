// Who holds the DRA devices of one node.
//
// Claims hold devices, not pods. So the counters are taken by holdings, and a holding is freed only with the
// last of its users. A Room has one further counter for each holding: the number of its users, negated.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/view/device_table.h"

namespace cardroom {

// Positions in DeviceUsage::holdings.
using HoldingList = absl::InlinedVector<int32_t, 2>;

// One claim's allocation, stored or only held so far. Or the counter sets' part of a shareable device.
struct Holding {
  std::string key;                       // See HoldingKey. Empty for a device's.
  std::string ns;                        // Of its claim.
  std::string claim;                     // Empty if that does not exist yet.
  std::vector<AllocatedDevice> devices;  // Those on this node.
  std::vector<CounterUse> uses;          // By position in DeviceTable::counters, ascending.
  std::vector<int32_t> residents;        // Its users, besides holds.
  // No eviction frees it: it is reserved for a pod that is not here or for something else, or nobody would
  // deallocate it.
  bool fixed = false;
};

// For a user, of a claim's holding that is `fixed`.
std::string DescribeFixed(const Holding& holding);

// Stands for a claim, even one that does not exist yet.
inline std::string HoldingKey(const std::string& ns, const std::string& pod_uid, const ClaimGrant& grant) {
  return grant.claim.empty() || grant.ref.empty() ? ns + "//" + pod_uid + "/" + grant.ref
                                                  : ns + "/" + grant.claim;
}

// Sorts them, and adds up those of one counter.
inline void MergeUses(auto& uses) {
  std::ranges::sort(uses, {}, &CounterUse::counter);
  size_t kept = 0;
  for (const CounterUse& use : uses) {
    if (kept > 0 && uses[kept - 1].counter == use.counter) {
      uses[kept - 1].amount = std::min(uses[kept - 1].amount + use.amount, kMaxDeviceAmount + 1);
    } else {
      uses[kept++] = use;
    }
  }
  uses.resize(kept);
}

struct DeviceUsage {
  std::shared_ptr<const DeviceTable> table;  // Null if the node has no devices.
  int32_t first_counter = 0;                 // Where the table's begin in Room::counters.
  int32_t first_holding = 0;                 // Where those of the holdings do.
  std::vector<Holding> holdings;             // The first are those of DeviceTable::Device::holding.
  std::vector<HoldingList> of_residents;

  // -1 if there is none with that key and those devices.
  int32_t FindHolding(const std::string& key, const std::vector<AllocatedDevice>& devices) const;
  // The holding, and those of its devices.
  HoldingList WithDevices(int32_t holding) const;
  bool InUse(int32_t holding, const std::vector<int64_t>& counters) const {
    return counters[first_holding + holding] < 0;
  }
  // One user leaves the holding if `sign` is 1, and joins it if that is -1. `counters` are those of a Room.
  void Leave(int32_t holding, std::vector<int64_t>& counters, int sign) const;
  // Returns whether it was in use, or else had room to be. It joins either way.
  bool Join(int32_t holding, std::vector<int64_t>& counters) const;
};

}  // namespace cardroom
