#include "core/usage/device_units.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <tuple>

namespace cardroom {
namespace {

// What one more request could get of the device. `counters` are those of a Room.
std::optional<UnitAmount> FreeOfDevice(const DeviceUsage& dra, int32_t position,
                                       const std::vector<int64_t>& counters) {
  const DeviceTable::Device& device = dra.table->devices[position];
  const int64_t* free = &counters[dra.first_counter];
  const bool sets_taken = device.holding >= 0 && dra.InUse(device.holding, counters);
  const auto has_room = [&](const CounterUse& use) { return use.amount <= free[use.counter]; };
  if (free[device.counter] <= 0 || !(sets_taken || std::ranges::all_of(device.set_uses, has_room)))
    return std::nullopt;
  if (free[device.counter] == dra.table->counters[device.counter]) return AmountOf(*dra.table, position);
  AllocatedDevice rest{.shared = true};
  int64_t share = device.share;
  int32_t counter = device.counter;
  for (const DeviceCapacity& capacity : device.published->capacity) {
    const int64_t left = std::max<int64_t>(free[++counter], 0);
    rest.consumed.push_back({capacity.key, left});
    if (capacity.amount > 0) share = std::min(share, device.share * left / capacity.amount);
  }
  UnitAmount amount = AmountOf(*dra.table, position, rest);
  // As for other cards, free room is measured by its memory where that is known.
  const int64_t memory = AmountOf(*dra.table, position).memory;
  amount.share = memory > 0 ? device.share * amount.memory / memory : share;
  return amount;
}

void MeasureFree(const NodeState& node, UnitState& state) {
  const DeviceUsage& dra = node.dra;
  const DeviceTable& table = *dra.table;
  for (const int32_t device : state.unit->devices) {
    if (!ProblemOf(table.devices[device]).empty()) continue;
    const std::optional<UnitAmount> free = FreeOfDevice(dra, device, node.now.counters);
    if (!free) continue;
    state.free_devices.push_back(device);
    if (state.free_devices.size() == 1 || free->share > state.largest_free.share) state.largest_free = *free;
  }
  state.free = state.largest_free;
  if (state.free_devices.size() < 2) return;

  std::vector<int32_t> largest_first = state.free_devices;
  std::ranges::stable_sort(largest_first, std::greater(), [&](int32_t i) { return table.devices[i].share; });
  std::vector<int64_t> counters = node.now.counters;
  state.free = {};
  for (const int32_t position : largest_first) {
    const std::optional<UnitAmount> free = FreeOfDevice(dra, position, counters);
    if (!free) continue;
    state.free += *free;
    const DeviceTable::Device& device = table.devices[position];
    if (device.holding >= 0 && dra.InUse(device.holding, counters)) continue;
    for (const CounterUse& use : device.set_uses) counters[dra.first_counter + use.counter] -= use.amount;
  }
}

// Whether a claim has its devices, as opposed to being promised them.
bool IsAllocated(const Holding& holding) { return holding.fixed || !holding.residents.empty(); }

// `claim` has the claim's part of one unit.
void AddTenants(const NodeState& node, UnitTenant claim, const std::vector<const HeldRoom*>& holds,
                std::vector<UnitTenant>& tenants) {
  const std::vector<int32_t>& residents = claim.holding->residents;
  const auto is_pod = [&](int32_t i) { return node.residents[i].pod->kind != PodKind::kRemnant; };
  const int64_t pods = std::ranges::count_if(residents, is_pod);
  claim.pods = static_cast<int32_t>(pods + std::ssize(holds));
  int64_t part = 0;
  for (const int32_t i : residents) {
    if (pods > 0 && !is_pod(i)) continue;
    UnitTenant& tenant = tenants.emplace_back(claim);
    tenant.resident = &node.residents[i];
    tenant.amount = claim.of_claim.Part(part++, pods > 0 ? pods : std::ssize(residents));
  }
  if (residents.empty() && claim.holding->fixed) tenants.emplace_back(claim).amount = claim.of_claim;
  for (const HeldRoom* held : holds) {
    UnitTenant& tenant = tenants.emplace_back(claim);
    tenant.held = held;
    if (!IsAllocated(*claim.holding)) tenant.amount = claim.of_claim.Part(part++, std::ssize(holds));
  }
}

void AddClaim(const NodeState& node, int32_t position, std::vector<UnitState>& units) {
  const DeviceTable& table = *node.dra.table;
  const Holding& holding = node.dra.holdings[position];
  std::vector<const HeldRoom*> holds;
  for (const HeldRoom& held : node.holds) {
    if (std::ranges::count(held.holdings, position) > 0) holds.push_back(&held);
  }
  std::map<int32_t, UnitTenant> by_unit;
  for (const AllocatedDevice& result : holding.devices) {
    const int32_t device = table.Find(result);
    UnitTenant& claim = by_unit[table.devices[device].unit];
    claim.holding = &holding;
    claim.devices.push_back(&result);
    claim.of_claim += AmountOf(table, device, result);
  }
  for (const auto& [unit, claim] : by_unit) AddTenants(node, claim, holds, units[unit].tenants);
}

void SumTenants(UnitState& state) {
  std::ranges::stable_sort(state.tenants, {}, [](const UnitTenant& tenant) {
    return std::tuple(tenant.held != nullptr, tenant.resident != nullptr, tenant.resident, tenant.held);
  });
  for (const UnitTenant& tenant : state.tenants) {
    if (!tenant.takes()) continue;
    (tenant.held != nullptr ? state.held : state.used) += tenant.amount;
    (tenant.held != nullptr ? state.any_held : state.in_use) = true;
    if (tenant.resident == nullptr || !tenant.resident->leaving) continue;
    state.terminating += tenant.amount;
    state.any_terminating = true;
  }
}

// The shares of the partitions that fill a card may add up to more than all of it.
void LimitFreeShare(UnitState& state) {
  const int64_t taken = state.used.share + std::max<int64_t>(state.held.share - state.terminating.share, 0);
  state.free.share = std::max(std::min(state.free.share, 1000 - taken), state.largest_free.share);
}

void MarkOverCommitted(const DeviceUsage& dra, std::vector<UnitState>& units) {
  std::vector<int64_t> left = dra.table->counters;
  for (const Holding& holding : dra.holdings) {
    if (!IsAllocated(holding)) continue;
    for (const CounterUse& use : holding.uses) {
      left[use.counter] = std::max<int64_t>(left[use.counter] - use.amount, -1);
      if (left[use.counter] < 0) units[dra.table->unit_of[use.counter]].over_committed = true;
    }
  }
}

}  // namespace

std::vector<UnitState> UnitsOf(const NodeState& node) {
  if (!node.has_devices) return {};
  const DeviceTable& table = *node.dra.table;
  std::vector<UnitState> units;
  units.reserve(table.units.size());
  for (const DeviceTable::Unit& unit : table.units) {
    const DeviceTable::Device& largest = table.devices[LargestOf(table, unit)];
    const std::string& driver = largest.slice->driver;
    const auto has_problem = [&](int32_t device) { return !ProblemOf(table.devices[device]).empty(); };
    const bool closed = std::ranges::all_of(unit.devices, has_problem);
    units.push_back({.unit = &unit,
                     .driver = driver,
                     .model = ModelOf(*largest.published),
                     .index = !units.empty() && units.back().driver == driver ? units.back().index + 1 : 0,
                     .problem = closed ? ProblemOf(largest) : "",
                     .usable = !closed && node.TakesGpuPods(),
                     .capacity = CapacityOf(table, unit)});
    MeasureFree(node, units.back());
  }
  for (int32_t i = table.holdings; i < std::ssize(node.dra.holdings); ++i) AddClaim(node, i, units);
  std::ranges::for_each(units, SumTenants);
  std::ranges::for_each(units, LimitFreeShare);
  MarkOverCommitted(node.dra, units);
  return units;
}

std::vector<UnitState> ClaimableCardsOf(const NodeState& node) {
  if (!HasClaimableCards(node)) return {};
  std::vector<UnitState> cards = UnitsOf(node);
  std::erase_if(cards, std::not_fn(&UnitState::is_card));
  return cards;
}

}  // namespace cardroom
