#include "core/cluster/table_builder.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "core/model/amounts.h"
#include "core/model/mig_size.h"
#include "core/view/device_usage.h"

namespace cardroom {
namespace {

using CounterName = std::pair<std::string_view, std::string_view>;  // Its set, and its name in that.

// The current slices of one pool.
struct Pool {
  std::vector<DeviceSlicePtr> slices;
  std::map<CounterName, int64_t> counters;
  std::set<std::string_view> sets_beyond;  // Those that a device of no node, or of another, draws on.
  std::string problem;
};

Pool ReadPool(std::vector<DeviceSlicePtr> slices, const std::string& node) {
  Pool pool{.slices = std::move(slices)};
  const auto fail = [&](const auto&... words) {
    if (pool.problem.empty()) pool.problem = absl::StrCat(words...);
  };
  for (const DeviceSlicePtr& slice : pool.slices) {
    if (!slice->problem.empty()) fail("is in a pool with a malformed slice: ", slice->problem);
    if (slice->slice_count != std::ssize(pool.slices)) fail("is in a pool that lacks some of its slices");
    for (const SetCounter& counter : slice->counters) {
      if (!pool.counters.try_emplace({counter.set, counter.name}, counter.amount).second)
        fail("is in a pool that has the counter set ", counter.set, " twice");
    }
  }
  std::set<std::string_view> names;
  for (const DeviceSlicePtr& slice : pool.slices) {
    for (const PublishedDevice& device : slice->devices) {
      if (!names.insert(device.name).second) fail("is in a pool that has the device ", device.name, " twice");
      for (const SetCounter& use : device.consumes) {
        if (device.node != node) pool.sets_beyond.insert(use.set);
        if (!pool.counters.contains({use.set, use.name}))
          fail("is in a pool that lacks the counter ", use.name, " of ", use.set);
      }
    }
  }
  return pool;
}

DeviceTable::Device DeviceIn(const Pool& pool, const DeviceSlice& slice, const PublishedDevice& published,
                             const DeviceStore& store) {
  DeviceTable::Device device{.published = &published,
                             .slice = &slice,
                             .taints = published.taints,
                             .problem = pool.problem.empty() ? published.unserved : pool.problem,
                             .pool_ready = pool.problem.empty()};
  const auto beyond = [&](const SetCounter& use) { return pool.sets_beyond.contains(use.set); };
  if (device.problem.empty() && std::ranges::any_of(published.consumes, beyond))
    device.problem = "shares counters with devices beyond its node";
  for (const auto& [name, rule] : store.taint_rules) {
    if (rule.driver.value_or(slice.driver) == slice.driver && rule.pool.value_or(slice.pool) == slice.pool &&
        rule.device.value_or(published.name) == published.name)
      device.taints.push_back(rule.taint);
  }
  return device;
}

// The devices from `first` on, in groups that are connected by counter sets.
std::vector<std::vector<int32_t>> GroupBySets(const DeviceTable& table, int32_t first) {
  std::vector<int32_t> leader(table.devices.size());
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](int32_t device) {
    while (leader[device] != device) device = leader[device] = leader[leader[device]];
    return device;
  };
  std::map<std::string_view, int32_t> first_user;
  for (int32_t device = first; device < std::ssize(leader); ++device) {
    for (const SetCounter& use : table.devices[device].published->consumes) {
      const int32_t a = find(first_user.try_emplace(use.set, device).first->second);
      const int32_t b = find(device);
      leader[std::max(a, b)] = std::min(a, b);
    }
  }
  std::map<int32_t, std::vector<int32_t>> by_leader;
  for (int32_t device = first; device < std::ssize(leader); ++device)
    by_leader[find(device)].push_back(device);
  std::vector<std::vector<int32_t>> groups;
  for (auto& [lead, devices] : by_leader) groups.push_back(std::move(devices));
  return groups;
}

int32_t AddCounter(int64_t amount, DeviceTable& table) {
  table.counters.push_back(amount);
  table.unit_of.push_back(static_cast<int32_t>(table.units.size()));
  return static_cast<int32_t>(table.counters.size()) - 1;
}

void RaiseShare(int64_t part, int64_t whole, DeviceTable::Device& device) {
  device.share = std::max(device.share, static_cast<int32_t>(DivideUp(1000 * part, whole)));
  device.team_amount = std::max(device.team_amount, static_cast<int32_t>(TeamAmountOf(part, whole)));
}

// Sets the devices' `set_uses`, `share` and `team_amount`.
void AddSetCounters(const Pool& pool, const std::vector<int32_t>& devices, DeviceTable& table) {
  std::map<CounterName, int32_t> positions;
  for (const int32_t i : devices) {
    DeviceTable::Device& device = table.devices[i];
    if (device.published->consumes.empty()) {
      // It may be a MIG instance that was created in advance.
      const auto [part, whole] = PartByProfile(TextAttributeOf(*device.published, "productName"),
                                               TextAttributeOf(*device.published, "profile"));
      RaiseShare(part, whole, device);
    }
    for (const SetCounter& use : device.published->consumes) {
      const auto listed = pool.counters.find({use.set, use.name});
      if (use.amount <= 0 || listed == pool.counters.end()) continue;
      const int64_t total = listed->second;
      const auto [position, added] = positions.try_emplace(listed->first);
      if (added) position->second = AddCounter(total, table);
      device.set_uses.push_back({position->second, use.amount});
      // A counter of one, such as a memory slice, says where a partition lies and not how large it is.
      if (total > 1000) RaiseShare(std::min(use.amount, total), total, device);
    }
    MergeUses(device.set_uses);
  }
  const auto places = std::ranges::count_if(
      positions, [&](const auto& position) { return table.counters[position.second] <= 1000; });
  for (const int32_t i : devices) {
    DeviceTable::Device& device = table.devices[i];
    if (device.share == 0 && places > 0) RaiseShare(std::ssize(device.set_uses), places, device);
  }
}

void AddUnit(const Pool& pool, std::vector<int32_t> devices, DeviceTable& table) {
  DeviceTable::Unit unit{.first_counter = static_cast<int32_t>(table.counters.size())};
  AddSetCounters(pool, devices, table);
  for (const int32_t i : devices) {
    DeviceTable::Device& device = table.devices[i];
    device.unit = static_cast<int32_t>(table.units.size());
    device.counter = AddCounter(device.published->shareable ? kSharesPerDevice : 1, table);
    if (!device.published->shareable) continue;
    for (const DeviceCapacity& capacity : device.published->capacity) AddCounter(capacity.amount, table);
    if (!device.set_uses.empty()) device.holding = table.holdings++;
  }
  const DeviceTable::Device& largest =
      table.devices[std::ranges::max(devices, {}, [&](int32_t i) { return table.devices[i].share; })];
  const PublishedDevice& named = *largest.published;
  unit.id =
      absl::StrCat(PoolOf(*largest.slice), "/",
                   largest.share < 1000 && !named.consumes.empty() ? named.consumes.front().set : named.name);
  unit.is_card = largest.slice->cards;
  unit.devices = std::move(devices);
  unit.end_counter = static_cast<int32_t>(table.counters.size());
  table.cards += int{unit.is_card};
  table.units.push_back(std::move(unit));
}

void AddPool(const Pool& pool, const std::string& node, const DeviceStore& store, DeviceTable& table) {
  const auto first = static_cast<int32_t>(table.devices.size());
  for (const DeviceSlicePtr& slice : pool.slices) {
    table.slices.push_back(slice);
    for (const PublishedDevice& published : slice->devices) {
      if (published.node != node) continue;
      table.by_id.try_emplace(absl::StrCat(PoolOf(*slice), "/", published.name), table.devices.size());
      table.devices.push_back(DeviceIn(pool, *slice, published, store));
    }
  }
  for (std::vector<int32_t>& devices : GroupBySets(table, first)) AddUnit(pool, std::move(devices), table);
}

uint64_t FingerprintOf(const DeviceAttribute& attribute) {
  const auto* text = std::get_if<std::string>(&attribute.value);
  const auto* version = std::get_if<DeviceVersion>(&attribute.value);
  const auto* number = std::get_if<int64_t>(&attribute.value);
  const auto* flag = std::get_if<bool>(&attribute.value);
  return absl::HashOf(attribute.domain, attribute.name, attribute.value.index(),
                      text != nullptr      ? *text
                      : version != nullptr ? version->text
                                           : std::to_string(number != nullptr ? *number : int{*flag}));
}

void TakeFingerprints(DeviceTable& table) {
  uint64_t layout = absl::HashOf(table.counters);
  const auto add = [&](const auto&... parts) { layout = absl::HashOf(layout, parts...); };
  absl::flat_hash_map<uint64_t, size_t> first_with_value;
  std::map<std::string_view, DeviceTable::Attribute> attributes;
  for (size_t i = 0; i < table.devices.size(); ++i) {
    const DeviceTable::Device& device = table.devices[i];
    const PublishedDevice& published = *device.published;
    add(published.driver, published.shareable, device.problem, device.unit, device.counter,
        device.slice->cards, device.share);
    for (const Taint& taint : device.taints) add(taint.key, taint.value, taint.effect);
    for (const CounterUse& use : device.set_uses) add(use.counter, use.amount);
    for (const DeviceCapacity& c : published.capacity)
      add(c.key, c.text, c.amount, c.by_default, c.valid, c.least, c.most, c.step);
    for (const DeviceAttribute& attribute : published.attributes) {
      const uint64_t value = FingerprintOf(attribute);
      add(attribute.domain, attribute.name, attribute.value.index(),
          first_with_value.try_emplace(value, i).first->second);
      DeviceTable::Attribute& all = attributes[attribute.name];
      all.values = absl::HashOf(all.values, value);
      if (const auto* text = std::get_if<std::string>(&attribute.value))
        all.texts.push_back(absl::HashOf(*text));
    }
  }
  table.layout = layout;
  for (auto& [name, attribute] : attributes) {
    attribute.name = name;
    table.attributes.push_back(std::move(attribute));
  }
}

}  // namespace

std::shared_ptr<const DeviceTable> BuildDeviceTable(const std::string& node, const DeviceStore& store) {
  DeviceTable table;
  for (const std::string& pool : store.PoolsOn(node)) {
    table.pools.push_back(pool);
    AddPool(ReadPool(store.CurrentSlicesOf(pool), node), node, store, table);
  }
  if (table.devices.empty()) return nullptr;
  if (std::ssize(table.devices) > kMaxDevicesPerNode) {
    for (DeviceTable::Device& device : table.devices) {
      device.problem = absl::StrCat("is on a node with more than ", kMaxDevicesPerNode, " devices");
      device.pool_ready = false;
    }
  }
  TakeFingerprints(table);
  return std::make_shared<const DeviceTable>(std::move(table));
}

}  // namespace cardroom
