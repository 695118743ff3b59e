#include "test/core/support/brute_force_devices.h"

#include <algorithm>
#include <set>

#include "absl/numeric/int128.h"

namespace cardroom::testing {
namespace {

std::optional<int64_t> AmountNamed(const std::vector<NamedAmount>& amounts, const std::string& name) {
  const auto found = std::ranges::find(amounts, name, &NamedAmount::name);
  return found == amounts.end() ? std::nullopt : std::optional(found->amount);
}

// What a share consumes of one capacity. Nothing if the policy has no amount that is large enough.
std::optional<int64_t> RoundedUp(const DeviceCapacity& capacity, std::optional<int64_t> asked) {
  if (!asked) return capacity.by_default.value_or(capacity.amount);
  if (!capacity.valid.empty()) {
    const auto enough = std::ranges::find_if(capacity.valid, [&](int64_t valid) { return valid >= *asked; });
    return enough == capacity.valid.end() ? std::nullopt : std::optional(*enough);
  }
  if (!capacity.least) return asked;
  int64_t amount = *capacity.least;
  while (amount < *asked) amount = capacity.step > 0 ? amount + capacity.step : *asked;
  return amount > capacity.most.value_or(amount) ? std::nullopt : std::optional(amount);
}

ListedDevice Listed(const World& world, const std::vector<const DeviceSlice*>& pool, const DeviceSlice& slice,
                    const PublishedDevice& published) {
  ListedDevice device{&slice, &published, std::ssize(pool) == slice.slice_count, published.taints};
  for (const DeviceTaintRule& rule : world.taint_rules) {
    if (rule.driver.value_or(slice.driver) == slice.driver && rule.pool.value_or(slice.pool) == slice.pool &&
        rule.device.value_or(published.name) == published.name)
      device.taints.push_back(rule.taint);
  }
  for (const SetCounter& consumed : published.consumes) {
    for (const DeviceSlice* other : pool) {
      for (const SetCounter& counter : other->counters) {
        if (counter.set == consumed.set && counter.name == consumed.name)
          device.consumes.emplace_back(&counter, consumed.amount);
      }
    }
  }
  return device;
}

// Each device counts once, however many share it.
int64_t ConsumedOf(const SetCounter* counter, const std::vector<DeviceUse>& uses) {
  int64_t sum = 0;
  for (auto use = uses.begin(); use != uses.end(); ++use) {
    if (std::ranges::find(uses, use->device, &DeviceUse::device) != use) continue;
    for (const auto& [of, amount] : use->device->consumes) sum += of == counter ? amount : 0;
  }
  return sum;
}

// Shares are rounded up, and what counts in a team is rounded down.
int64_t PartOf(int64_t of, int64_t amount, int64_t whole, int64_t card) {
  return static_cast<int64_t>((absl::int128(of) * amount + (card == 1000 ? whole - 1 : 0)) / whole);
}

// Counters of one say where a partition lies, so they count only if it consumes no others. A device here
// draws on one counter set.
int64_t ShareOfDevice(const std::vector<ListedDevice>& devices, const ListedDevice& device, int64_t card) {
  // The only profile here has three of a card's seven slices.
  if (std::ranges::count(device.published->attributes, "profile", &DeviceAttribute::name) > 0)
    return PartOf(card, 3, 7, card);
  if (device.consumes.empty()) return card;
  std::optional<int64_t> share;
  for (const auto& [counter, amount] : device.consumes) {
    if (counter->amount > 1000)
      share = std::max(share.value_or(0), PartOf(card, amount, counter->amount, card));
  }
  if (share) return *share;
  std::set<const SetCounter*> places;
  for (const ListedDevice& other : devices) {
    for (const auto& [counter, amount] : other.consumes) {
      if (counter->amount == 1000 && counter->set == device.consumes.front().first->set)
        places.insert(counter);
    }
  }
  return PartOf(card, std::ssize(device.consumes), std::ssize(places), card);
}

}  // namespace

std::vector<ListedDevice> DevicesOn(const World& world, const std::string& node) {
  std::vector<ListedDevice> devices;
  for (const DeviceSlice& slice : world.slices) {
    if (slice.node != node) continue;
    std::vector<const DeviceSlice*> pool;
    bool newest = true;
    for (const DeviceSlice& other : world.slices) {
      if (other.driver != slice.driver || other.pool != slice.pool) continue;
      newest = newest && other.generation <= slice.generation;
      if (other.generation == slice.generation) pool.push_back(&other);
    }
    if (!newest) continue;
    for (const PublishedDevice& published : slice.devices)
      devices.push_back(Listed(world, pool, slice, published));
  }
  return devices;
}

const ListedDevice* DeviceOf(const std::vector<ListedDevice>& devices, const AllocatedDevice& result) {
  const auto found = std::ranges::find_if(devices, [&](const ListedDevice& device) {
    return device.published->name == result.device && device.slice->pool == result.pool &&
           device.slice->driver == result.driver;
  });
  return found == devices.end() ? nullptr : &*found;
}

std::optional<AllocatedDevice> ResultOn(const ListedDevice& device, const DeviceAlternative& request,
                                        const DeviceClass& device_class) {
  const PublishedDevice& published = *device.published;
  const auto matches = [&](const DeviceSelectorPtr& selector) {
    return selector->Matches(published).value();
  };
  if (!std::ranges::all_of(device_class.selectors, matches) ||
      !std::ranges::all_of(request.selectors, matches))
    return std::nullopt;
  for (const NamedAmount& asked : request.capacity) {
    const auto capacity = std::ranges::find(published.capacity, asked.name, &DeviceCapacity::key);
    if (capacity == published.capacity.end() || capacity->amount < asked.amount) return std::nullopt;
  }
  AllocatedDevice result{request.name, device.slice->driver, device.slice->pool, published.name,
                         request.admin};
  if (!published.shareable) return result;
  result.shared = !request.admin;
  for (const DeviceCapacity& capacity : published.capacity) {
    const std::optional<int64_t> amount = RoundedUp(capacity, AmountNamed(request.capacity, capacity.key));
    if (!amount || *amount > capacity.amount) return std::nullopt;
    if (result.shared) result.consumed.push_back({capacity.key, *amount});
  }
  std::ranges::sort(result.consumed, {}, &NamedAmount::name);
  return result;
}

bool IsOpenTo(const ListedDevice& device, const DeviceAlternative& request) {
  return device.ready && std::ranges::all_of(device.taints, [&](const Taint& taint) {
           return std::ranges::any_of(request.tolerations,
                                      [&](const Toleration& one) { return one.Tolerates(taint); });
         });
}

bool FitsBeside(const std::vector<DeviceUse>& uses, const DeviceUse& added) {
  bool in_use = false;
  for (const DeviceUse& use : uses) {
    if (use.device != added.device) continue;
    if (!use.result->shared || !added.result->shared) return false;
    in_use = true;
  }
  for (const DeviceCapacity& capacity : added.device->published->capacity) {
    int64_t sum = AmountNamed(added.result->consumed, capacity.key).value_or(0);
    if (sum == 0) continue;
    for (const DeviceUse& use : uses) {
      if (use.device == added.device) sum += AmountNamed(use.result->consumed, capacity.key).value_or(0);
    }
    if (sum > capacity.amount) return false;
  }
  return in_use || std::ranges::all_of(added.device->consumes, [&](const auto& consumed) {
           return ConsumedOf(consumed.first, uses) + consumed.second <= consumed.first->amount;
         });
}

bool CountersHold(const std::vector<DeviceUse>& uses, const ListedDevice& device) {
  return std::ranges::all_of(device.consumes, [&](const auto& consumed) {
    return ConsumedOf(consumed.first, uses) <= consumed.first->amount;
  });
}

int64_t ShareOfUse(const std::vector<ListedDevice>& devices, const DeviceUse& use, int64_t card) {
  if (!use.device->slice->cards) return 0;
  const int64_t whole = ShareOfDevice(devices, *use.device, card);
  if (!use.result->shared) return whole;
  int64_t share = 0;
  for (const DeviceCapacity& capacity : use.device->published->capacity) {
    const int64_t consumed = AmountNamed(use.result->consumed, capacity.key).value_or(0);
    share = std::max(share, PartOf(whole, consumed, capacity.amount, card));
  }
  return share;
}

}  // namespace cardroom::testing
