#include "server/rpc/claimed_cards.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/numbers.h"
#include "server/rpc/claim_messages.h"
#include "server/rpc/tenant_messages.h"

namespace cardroom::server {
namespace {

constexpr int kMaxSlices = 64;

void WriteUnitAmount(const UnitAmount& amount, v1::CardAmount* out) {
  out->set_memory_bytes(amount.memory);
  out->set_cores_percent(static_cast<int32_t>(amount.cores));
  out->set_share_millis(static_cast<int32_t>(amount.share));
}

// The memory slices that a partition takes, by the names that NVIDIA's driver gives their counters.
std::optional<v1::MigInstance> InstanceOf(const PublishedDevice& device) {
  constexpr std::string_view kSlicePrefix = "memory-slice-";
  std::set<int> slices;
  for (const SetCounter& counter : device.consumes) {
    int slice = 0;
    if (counter.name.starts_with(kSlicePrefix) && counter.amount > 0 &&
        absl::SimpleAtoi(counter.name.substr(kSlicePrefix.size()), &slice) && slice >= 0 &&
        slice < kMaxSlices)
      slices.insert(slice);
  }
  if (slices.empty() || *slices.rbegin() - *slices.begin() + 1 != std::ssize(slices)) return std::nullopt;
  v1::MigInstance instance;
  instance.set_profile(std::string(ProfileOf(device)));
  instance.set_first_slice(*slices.begin());
  instance.set_slice_count(static_cast<int32_t>(slices.size()));
  return instance;
}

// 0 unless every partition lies on slices of one counter set.
int32_t SliceCountOf(const DeviceTable& table, const DeviceTable::Unit& unit) {
  int32_t count = 0;
  std::set<std::string_view> sets;
  for (const int32_t device : unit.devices) {
    const PublishedDevice& published = *table.devices[device].published;
    const std::optional<v1::MigInstance> instance = InstanceOf(published);
    if (!instance) return 0;
    count = std::max(count, instance->first_slice() + instance->slice_count());
    for (const SetCounter& counter : published.consumes) sets.insert(counter.set);
  }
  return sets.size() == 1 ? count : 0;
}

void WriteUnitTenant(const UnitTenant& tenant, v1::Tenant* out) {
  out->set_state(v1::TENANT_STATE_RUNNING);
  if (tenant.resident != nullptr) WriteTenant(*tenant.resident, out);
  if (tenant.held != nullptr) WriteTenant(*tenant.held, out);
  out->clear_doubted();  // Only the record of a dialect can be in doubt.
  const Holding& holding = *tenant.holding;
  v1::TenantClaim* claim = out->mutable_claim();
  if (!holding.claim.empty()) claim->set_name(holding.ns + "/" + holding.claim);
  claim->set_pod_count(tenant.pods);
  claim->set_fixed(holding.fixed);
  for (const AllocatedDevice* device : tenant.devices) Write(*device, claim->add_devices());
}

void WritePartitions(const DeviceTable& table, const UnitState& card, v1::Card* out) {
  out->set_slice_count(SliceCountOf(table, *card.unit));
  std::map<std::string_view, int32_t> free_profiles;  // With their shares.
  for (const int32_t position : card.unit->devices) {
    const DeviceTable::Device& device = table.devices[position];
    v1::CardPartition* partition = out->add_partitions();
    partition->set_device(device.published->name);
    partition->set_profile(std::string(ProfileOf(*device.published)));
    partition->set_memory_bytes(AmountOf(table, position).memory);
    partition->set_share_millis(device.share);
    partition->set_free(std::ranges::count(card.free_devices, position) > 0);
    if (partition->free()) free_profiles.emplace(ProfileOf(*device.published), device.share);
  }
  std::vector<std::pair<std::string_view, int32_t>> sorted(free_profiles.begin(), free_profiles.end());
  std::ranges::stable_sort(sorted, {}, [](const auto& profile) { return profile.second; });
  for (const auto& [profile, share] : sorted) out->add_free_profiles(std::string(profile));
}

void WriteClaimableCard(const DeviceTable& table, const UnitState& card, v1::Card* out) {
  out->set_id(card.unit->id);
  out->set_index(card.index);
  out->set_model(Utf8(std::string(card.model)));
  out->set_driver(std::string(card.driver));
  out->set_family(out->driver());
  out->set_problem(Utf8(card.problem));
  out->set_over_committed(card.over_committed);
  WriteUnitAmount(card.capacity, out->mutable_capacity());
  WriteUnitAmount(card.used, out->mutable_used());
  WriteUnitAmount(card.terminating, out->mutable_terminating());
  WriteUnitAmount(card.held, out->mutable_held());
  WriteUnitAmount(card.free, out->mutable_free());
  if (card.partitioned()) WritePartitions(table, card, out);
  for (const UnitTenant& tenant : card.tenants) {
    v1::Tenant* written = out->add_tenants();
    WriteUnitTenant(tenant, written);
    WriteUnitAmount(tenant.amount, written->mutable_amount());
    for (const AllocatedDevice* device : tenant.devices) {
      if (out->slice_count() > 0 && !device->admin)
        *written->add_instances() = *InstanceOf(*table.devices[table.Find(*device)].published);
    }
  }
}

void AddOtherDevice(const UnitState& unit, v1::NodeCards* out) {
  if (out->other_devices().empty() || out->other_devices().rbegin()->driver() != unit.driver)
    out->add_other_devices()->set_driver(std::string(unit.driver));
  v1::OtherDevices& others = *out->mutable_other_devices()->rbegin();
  others.set_device_count(others.device_count() + 1);
  others.set_used_count(others.used_count() + int{unit.in_use});
  others.set_idle_count(others.idle_count() + int{unit.idle()});
  others.set_unusable_count(others.unusable_count() + int{!unit.usable});
  for (const UnitTenant& tenant : unit.tenants) WriteUnitTenant(tenant, others.add_tenants());
}

}  // namespace

void WriteUnits(const NodeState& node, v1::NodeCards* out) {
  for (const UnitState& unit : UnitsOf(node)) {
    if (unit.is_card()) {
      WriteClaimableCard(*node.dra.table, unit, out->add_cards());
    } else {
      AddOtherDevice(unit, out);
    }
  }
}

void CountUnit(const UnitState& card, v1::CardTotals& totals) {
  totals.set_card_count(totals.card_count() + 1);
  totals.set_idle_count(totals.idle_count() + int{card.idle()});
  totals.set_used_count(totals.used_count() + int{card.in_use});
  totals.set_terminating_count(totals.terminating_count() + int{card.any_terminating});
  totals.set_held_count(totals.held_count() + int{card.any_held});
  totals.set_over_committed_count(totals.over_committed_count() + int{card.over_committed});
  totals.set_unusable_count(totals.unusable_count() + int{!card.usable});
  totals.set_memory_bytes(totals.memory_bytes() + card.capacity.memory);
  totals.set_used_memory_bytes(totals.used_memory_bytes() + card.used.memory);
  totals.set_terminating_memory_bytes(totals.terminating_memory_bytes() + card.terminating.memory);
  totals.set_held_memory_bytes(totals.held_memory_bytes() + card.held.memory);
}

}  // namespace cardroom::server
