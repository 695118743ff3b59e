#include "core/usage/claim_users.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"

namespace cardroom {
namespace {

int64_t MemoryPartOf(const UnitAmount& amount, const UnitAmount& capacity) {
  return capacity.memory > 0 ? capacity.share * amount.memory / capacity.memory : amount.share;
}

void AddAmount(const UnitAmount& amount, int64_t cards, int64_t memory_part, GpuUser& user) {
  user.amount.share += amount.share;
  user.amount.memory += amount.memory;
  user.amount.cores += amount.cores;
  if (user.cards == 0) user.memory_part = memory_part;
  user.cards += cards;
}

const NamedAmount* AskedOf(const DeviceAlternative& wanted, const DeviceCapacity& capacity) {
  const auto found = std::ranges::find(wanted.capacity, capacity.key, &NamedAmount::name);
  return found == wanted.capacity.end() ? nullptr : &*found;
}

bool CouldServe(const PublishedDevice& device, const DeviceAlternative& wanted) {
  const auto has_enough = [&](const DeviceCapacity& capacity) {
    const NamedAmount* asked = AskedOf(wanted, capacity);
    return asked != nullptr && asked->amount <= capacity.amount;
  };
  const auto selects = [&](const DeviceSelectorPtr& selector) {
    return selector->Matches(device).value_or(false);
  };
  return std::ranges::count_if(device.capacity, has_enough) == std::ssize(wanted.capacity) &&
         std::ranges::all_of(wanted.selectors, selects);
}

// Equal for tables of which the same devices could serve it.
uint64_t AsSeenBy(const DeviceAlternative& wanted, const DeviceTable& table) {
  uint64_t seen = table.layout;
  for (const DeviceTable::Attribute& attribute : table.attributes) {
    const auto reads = [&](const DeviceSelectorPtr& selector) { return selector->MayRead(attribute.name); };
    if (std::ranges::any_of(wanted.selectors, reads)) seen = absl::HashOf(seen, attribute.values);
  }
  return seen;
}

}  // namespace

ClaimUsers::ClaimUsers(const NodeState& node) {
  for (const UnitState& card : ClaimableCardsOf(node)) {
    for (const UnitTenant& tenant : card.tenants) {
      if (!tenant.takes()) continue;
      const UnitAmount& amount = tenant.amount;
      if (tenant.resident == nullptr && tenant.held == nullptr) {
        without_pods_.push_back({.ns = tenant.holding->ns,
                                 .node = &node,
                                 .state = &UsageRow::running,
                                 .amount = {0, amount.share, amount.memory, amount.cores},
                                 .model = card.model});
        continue;
      }
      GpuUser& user = by_pod_[(tenant.held != nullptr ? tenant.held->pod : tenant.resident->pod).get()];
      if (user.cards == 0) user.model = card.model;
      AddAmount(amount, 1, MemoryPartOf(tenant.of_claim, card.capacity), user);
    }
  }
}

GpuUser ClaimUsers::With(const Pod& pod, GpuUser user) const {
  const auto found = by_pod_.find(&pod);
  if (found == by_pod_.end()) return user;
  const GpuUser& more = found->second;
  if (user.amount.pods == 0) user.model = more.model;
  user.amount.pods = 1;
  AddAmount({more.amount.share, more.amount.memory, more.amount.cores}, more.cards, more.memory_part, user);
  return user;
}

ClaimGauge::ClaimGauge(const View& view, const std::vector<WaitingPod>& waiting) {
  if (std::ranges::all_of(waiting, &WantedDevices::empty, &WaitingPod::devices)) return;
  for (const WaitingPod& pod : waiting) {
    for (const WantedClaim& claim : pod.devices.claims) ++pods_of_[claim.grant.uid];
  }
  pods_of_[""] = 1;  // A claim that does not exist yet is its pod's own.
  for (const NodeId id : view.index->order) {
    if (!view.nodes[id]->has_devices) continue;
    tables_.push_back(view.nodes[id]->dra.table.get());
    for (const auto& slice : tables_.back()->slices) {
      if (!slice->cards) other_drivers_.insert(slice->driver);
    }
  }
}

std::optional<ClaimGauge::Need> ClaimGauge::NeedOn(const DeviceTable& table,
                                                   const DeviceAlternative& wanted) {
  const auto serves = [&](const DeviceTable::Device& device) {
    return CouldServe(*device.published, wanted);
  };
  const auto first = std::ranges::find_if(table.devices, serves);
  if (first == table.devices.end()) return std::nullopt;
  AllocatedDevice result{.shared = true};
  for (const DeviceCapacity& capacity : first->published->capacity) {
    const NamedAmount* asked = AskedOf(wanted, capacity);
    result.consumed.push_back(
        {capacity.key, asked != nullptr ? asked->amount : capacity.by_default.value_or(capacity.amount)});
  }
  const DeviceTable::Unit& unit = table.units[first->unit];
  const UnitAmount each = AmountOf(table, static_cast<int32_t>(first - table.devices.begin()), result);
  return Need{.of_cards = unit.is_card,
              .devices = std::count_if(first, table.devices.end(), serves),
              .memory_part = MemoryPartOf(each, CapacityOf(table, unit)),
              .each = each};
}

const std::optional<ClaimGauge::Need>& ClaimGauge::NeedOf(const DeviceAlternative& wanted) {
  Key key = {wanted.selectors, {}};
  for (const NamedAmount& asked : wanted.capacity) key.second.emplace_back(asked.name, asked.amount);
  const auto [entry, added] = needs_.try_emplace(std::move(key));
  absl::flat_hash_set<uint64_t> tried;
  for (size_t i = 0; added && !entry->second && i < tables_.size(); ++i) {
    if (tried.insert(AsSeenBy(wanted, *tables_[i])).second) entry->second = NeedOn(*tables_[i], wanted);
  }
  return entry->second;
}

bool ClaimGauge::Add(const DeviceRequest& request, int64_t pods, GpuUser& user) {
  for (const DeviceAlternative& wanted : request) {
    const std::optional<Need>& need = NeedOf(wanted);
    if (!need) continue;
    if (!need->of_cards || wanted.admin) return false;
    const int64_t count = std::min<int64_t>(wanted.all ? need->devices : wanted.count, kMaxDevicesPerNode);
    const UnitAmount all = {count * need->each.share, count * need->each.memory, count * need->each.cores};
    AddAmount(all.Part(0, pods), count, need->memory_part, user);
    break;
  }
  return true;
}

GpuUser ClaimGauge::With(const WaitingPod& pod, GpuUser user) {
  if (pod.devices.empty()) return user;
  const bool names_cards = pod.pod->pending->WantsCards();
  bool wants_cards = names_cards;
  for (const WantedClaim& claim : pod.devices.claims) {
    // What is allocated counts where it is.
    for (const AllocatedDevice& device : claim.grant.devices)
      wants_cards = wants_cards || !other_drivers_.contains(device.driver);
    if (claim.allocated || !claim.spec) continue;
    for (const DeviceRequest& request : claim.spec->requests)
      wants_cards = Add(request, pods_of_.at(claim.grant.uid), user) || wants_cards;
  }
  for (const WantedResource& resource : pod.devices.resources) {
    for (const DeviceRequest& request : resource.requests) {
      // A name that a dialect reads has been counted already.
      if (!names_cards) wants_cards = Add(request, 1, user) || wants_cards;
    }
  }
  user.amount.pods = int{wants_cards};
  return user;
}

}  // namespace cardroom
