#include "server/live/executor/device_check.h"

#include <algorithm>

namespace cardroom::server {
namespace {

// What allocations leave of a node's counters.
class CounterTally {
 public:
  explicit CounterTally(const DeviceTable& table)
      : table_(table), left_(table.counters), in_use_(table.devices.size()) {}

  void Take(const std::vector<AllocatedDevice>& results) {
    for (const AllocatedDevice& result : results) {
      const int32_t device = table_.Find(result);
      if (device < 0 || result.admin) continue;
      for (const CounterUse& use : UsesOf(device, result, !in_use_[device])) left_[use.counter] -= use.amount;
      in_use_[device] = true;
    }
  }

  bool IsOverdrawn(const AllocatedDevice& result) const {
    const int32_t device = table_.Find(result);
    if (device < 0 || result.admin) return false;
    return std::ranges::any_of(UsesOf(device, result, /*first=*/true),
                               [&](const CounterUse& use) { return left_[use.counter] < 0; });
  }

 private:
  // The first share of a device also takes its part of the counter sets.
  std::vector<CounterUse> UsesOf(int32_t device, const AllocatedDevice& result, bool first) const {
    const DeviceTable::Device& own = table_.devices[device];
    std::vector<CounterUse> uses;
    if (first && own.holding >= 0) uses = own.set_uses;
    table_.AddUses(device, result, uses);
    return uses;
  }

  const DeviceTable& table_;
  std::vector<int64_t> left_;
  std::vector<bool> in_use_;
};

bool IsGranted(const DeviceClaim& claim, const Placement& placement) {
  if (claim.extended && claim.owner == placement.pod->uid) return true;
  return std::ranges::count(placement.claims, claim.uid, &ClaimGrant::uid) > 0;
}

}  // namespace

absl::Status CheckDevices(const Placement& placement, const Cluster& cluster) {
  for (const DeviceClaimRef& ref : placement.pod->device_claims) {
    const auto grant = std::ranges::find(placement.claims, ref.name, &ClaimGrant::ref);
    // Two entries may name one claim.
    if (grant != placement.claims.end()
            ? !grant->claim.empty()
            : std::ranges::count(placement.claims, ref.claim, &ClaimGrant::claim) > 0)
      continue;
    return absl::FailedPreconditionError("no devices are held for its claim " + ref.name);
  }
  const View& view = *cluster.view();
  const std::optional<NodeId> id = view.FindNode(placement.node);
  if (!id || !view.nodes[*id]->dra.table) return absl::OkStatus();
  const DeviceTable& table = *view.nodes[*id]->dra.table;
  CounterTally tally(table);
  absl::flat_hash_set<std::string> counted;
  for (const std::string& pool : table.pools) {
    for (const DeviceClaimPtr& claim : cluster.store().dra.ClaimsIn(pool)) {
      if (!IsGranted(*claim, placement) && counted.insert(claim->Key()).second) tally.Take(claim->devices);
    }
  }
  for (const ClaimGrant& grant : placement.claims) {
    if (counted.insert(grant.uid).second) tally.Take(grant.devices);
  }
  for (const ClaimGrant& grant : placement.claims) {
    for (const AllocatedDevice& result : grant.devices) {
      if (tally.IsOverdrawn(result))
        return absl::FailedPreconditionError("another claim has taken its room on device " + result.Id());
    }
  }
  return absl::OkStatus();
}

}  // namespace cardroom::server
