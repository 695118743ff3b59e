#include "core/view/device_match.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/model/amounts.h"

namespace cardroom {
namespace {

std::optional<int64_t> RoundedUp(int64_t amount, const DeviceCapacity& capacity) {
  if (!capacity.valid.empty()) {
    const auto valid = std::ranges::lower_bound(capacity.valid, amount);
    return valid == capacity.valid.end() ? std::nullopt : std::optional(*valid);
  }
  if (!capacity.least) return amount;
  amount = std::max(amount, *capacity.least);
  if (capacity.step > 0)
    amount = *capacity.least + DivideUp(amount - *capacity.least, capacity.step) * capacity.step;
  return amount <= capacity.most.value_or(amount) ? std::optional(amount) : std::nullopt;
}

}  // namespace

absl::StatusOr<size_t> SelectorsPassed(const DeviceAlternative& alternative, const PublishedDevice& device) {
  size_t passed = 0;
  for (; passed < alternative.selectors.size(); ++passed) {
    const absl::StatusOr<bool> matches = alternative.selectors[passed]->Matches(device);
    if (!matches.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a selector of request ", alternative.name, " or of its class ", alternative.device_class,
          " fails on a device of ", device.driver, ": ", matches.status().message()));
    }
    if (!*matches) break;
  }
  return passed;
}

bool Selects(const DeviceAlternative& alternative, const PublishedDevice& device) {
  const absl::StatusOr<size_t> passed = SelectorsPassed(alternative, device);
  return passed.ok() && *passed == alternative.selectors.size();
}

const Taint* FindUntolerated(const DeviceAlternative& alternative, const std::vector<Taint>& taints) {
  const auto found = std::ranges::find_if(taints, [&](const Taint& taint) {
    return std::ranges::none_of(alternative.tolerations,
                                [&](const Toleration& t) { return t.Tolerates(taint); });
  });
  return found == taints.end() ? nullptr : &*found;
}

std::optional<AllocatedDevice> ResultFor(const DeviceAlternative& alternative,
                                         const DeviceTable::Device& device) {
  const PublishedDevice& published = *device.published;
  for (const NamedAmount& asked : alternative.capacity) {
    const auto capacity = std::ranges::find(published.capacity, asked.name, &DeviceCapacity::key);
    if (capacity == published.capacity.end() || asked.amount > capacity->amount) return std::nullopt;
  }
  AllocatedDevice result{.request = alternative.name,
                         .driver = device.slice->driver,
                         .pool = device.slice->pool,
                         .device = published.name,
                         .admin = alternative.admin,
                         .shared = published.shareable && !alternative.admin};
  if (!published.shareable) return result;
  for (const DeviceCapacity& capacity : published.capacity) {
    const auto asked = std::ranges::find(alternative.capacity, capacity.key, &NamedAmount::name);
    const std::optional<int64_t> amount = asked == alternative.capacity.end()
                                              ? capacity.by_default.value_or(capacity.amount)
                                              : RoundedUp(asked->amount, capacity);
    if (!amount || *amount > capacity.amount) return std::nullopt;
    if (result.shared) result.consumed.push_back({capacity.key, *amount});
  }
  std::ranges::sort(result.consumed, {}, &NamedAmount::name);
  return result;
}

CapacityLack WhyNoResult(const DeviceAlternative& alternative, const PublishedDevice& device) {
  for (const NamedAmount& asked : alternative.capacity) {
    const auto capacity = std::ranges::find(device.capacity, asked.name, &DeviceCapacity::key);
    if (capacity == device.capacity.end()) return {0, "has no capacity named " + asked.name};
    if (asked.amount > capacity->amount) {
      return {static_cast<double>(capacity->amount) / static_cast<double>(asked.amount),
              absl::StrCat("has ", AsQuantity(capacity->amount), " of ", asked.name, ", not ",
                           AsQuantity(asked.amount))};
    }
    if (device.shareable && RoundedUp(asked.amount, *capacity).value_or(kMaxDeviceAmount) > capacity->amount)
      return {1, absl::StrCat("has a requestPolicy that does not allow ", AsQuantity(asked.amount), " of ",
                              asked.name)};
  }
  return {1, "has a requestPolicy whose default is more than its capacity"};
}

}  // namespace cardroom
