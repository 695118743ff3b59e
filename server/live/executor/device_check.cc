#include "server/live/executor/device_check.h"

#include <algorithm>
#include <set>

namespace cardroom::server {
namespace {

// What allocations leave of a node's counters.
class CounterTally {
 public:
  explicit CounterTally(const DeviceTable& table)
      : table_(table), left_(table.counters), in_use_(table.devices.size()) {}

  // Once for each allocation. `holder` is the UID of its claim, or for extended resources that of the pod.
  void Take(const std::string& holder, const std::vector<AllocatedDevice>& results) {
    std::multiset<std::string> ids;
    for (const AllocatedDevice& result : results) ids.insert(result.Id());
    if (!taken_.emplace(holder, std::move(ids)).second) return;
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
  std::set<std::pair<std::string, std::multiset<std::string>>> taken_;
};

bool IsGranted(const DeviceClaim& claim, const Placement& placement) {
  if (claim.extended && claim.owner == placement.pod->uid) return true;
  return std::ranges::count(placement.claims, claim.uid, &ClaimGrant::uid) > 0;
}

// All but the placement's own.
void TakeClaims(const DeviceTable& table, const Placement& placement, const DeviceStore& store,
                CounterTally& tally) {
  for (const std::string& pool : table.pools) {
    for (const DeviceClaimPtr& claim : store.ClaimsIn(pool)) {
      if (!IsGranted(*claim, placement))
        tally.Take(claim->extended ? claim->owner : claim->uid, claim->devices);
    }
  }
}

void TakeGrants(const Pod& pod, const std::vector<ClaimGrant>& grants, CounterTally& tally) {
  for (const ClaimGrant& grant : grants) tally.Take(grant.ref.empty() ? pod.uid : grant.uid, grant.devices);
}

}  // namespace

absl::Status CheckDevices(const Placement& placement, const Cluster& cluster,
                          const std::vector<Placement>& writing) {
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
  TakeClaims(table, placement, cluster.store().dra, tally);
  // The watch of claims may have yet to show these.
  for (const PodPtr& pod : cluster.store().PodsOn(placement.node)) {
    if (pod->granted) TakeGrants(*pod, *pod->granted, tally);
  }
  for (const ReservationPtr& reservation : cluster.ledger().ReservationsOn(placement.node)) {
    for (const Hold& hold : reservation->holds) {
      if (hold.state == HoldState::kBinding) TakeGrants(*hold.placement.pod, hold.placement.claims, tally);
    }
  }
  for (const Placement& other : writing) TakeGrants(*other.pod, other.claims, tally);
  TakeGrants(*placement.pod, placement.claims, tally);
  for (const ClaimGrant& grant : placement.claims) {
    for (const AllocatedDevice& result : grant.devices) {
      if (tally.IsOverdrawn(result))
        return absl::FailedPreconditionError("another claim has taken its room on device " + result.Id());
    }
  }
  return absl::OkStatus();
}

}  // namespace cardroom::server
