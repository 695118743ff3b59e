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

absl::StatusOr<bool> Selects(const DeviceAlternative& alternative, const PublishedDevice& device) {
  for (const DeviceSelectorPtr& selector : alternative.selectors) {
    const absl::StatusOr<bool> matches = selector->Matches(device);
    if (!matches.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "a selector of request ", alternative.name, " or of its class ", alternative.device_class,
          " fails on a device of ", device.driver, ": ", matches.status().message()));
    }
    if (!*matches) return false;
  }
  return true;
}

bool Tolerates(const DeviceAlternative& alternative, const std::vector<Taint>& taints) {
  return std::ranges::all_of(taints, [&](const Taint& taint) {
    return std::ranges::any_of(alternative.tolerations,
                               [&](const Toleration& t) { return t.Tolerates(taint); });
  });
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

}  // namespace cardroom
