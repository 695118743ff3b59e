#include "test/core/support/claims.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"

namespace cardroom::testing {
namespace {

class AttributeSelector : public DeviceSelector {
 public:
  AttributeSelector(std::string name, AttributeValue value, std::string expression)
      : name_(std::move(name)), value_(std::move(value)), expression_(std::move(expression)) {
    if (const auto* text = std::get_if<std::string>(&value_)) texts_ = {*text};
  }

  const std::string& expression() const override { return expression_; }
  bool MayRead(std::string_view attribute) const override { return attribute == name_; }
  const std::vector<std::string>* TextsComparedWith(std::string_view /*attribute*/) const override {
    return texts_.empty() ? nullptr : &texts_;
  }
  absl::StatusOr<bool> Matches(const PublishedDevice& device) const override {
    const auto found = std::ranges::find(device.attributes, name_, &DeviceAttribute::name);
    if (found == device.attributes.end()) return absl::InvalidArgumentError("no such key: " + name_);
    return found->value == value_;
  }

 private:
  const std::string name_;
  const AttributeValue value_;
  const std::string expression_;
  std::vector<std::string> texts_;
};

struct Literal {
  std::string operator()(bool value) const { return value ? "true" : "false"; }
  std::string operator()(int64_t value) const { return absl::StrCat(value); }
  std::string operator()(const std::string& value) const { return "'" + value + "'"; }
  std::string operator()(const DeviceVersion& value) const { return "semver('" + value.text + "')"; }
};

template <typename Entry>
Entry& InsertSorted(std::vector<Entry>& entries, Entry entry) {
  const auto key = [](const Entry& one) { return std::tie(one.domain, one.name); };
  const auto at = std::ranges::lower_bound(entries, key(entry), {}, key);
  if (at != entries.end() && key(*at) == key(entry)) return *at = std::move(entry);
  return *entries.insert(at, std::move(entry));
}

}  // namespace

DeviceSelectorPtr AttributeIs(const std::string& name, const AttributeValue& value) {
  static auto* const known = new std::map<std::string, DeviceSelectorPtr>;
  const std::string expression = name + " == " + std::visit(Literal(), value);
  DeviceSelectorPtr& selector = (*known)[expression];
  if (selector == nullptr) selector = std::make_shared<const AttributeSelector>(name, value, expression);
  return selector;
}

DeviceSlice SliceOn(const std::string& node, const std::string& driver) {
  return {.name = node + "-" + driver,
          .driver = driver,
          .pool = node,
          .generation = 1,
          .node = node,
          .cards = driver == kGpuDriver};
}

PublishedDevice& AddDevice(DeviceSlice& slice, std::string name, std::string type) {
  PublishedDevice& device = slice.devices.emplace_back(
      PublishedDevice{.driver = slice.driver, .name = std::move(name), .node = slice.node});
  SetAttribute(device, "type", std::move(type));
  return device;
}

void SetAttribute(PublishedDevice& device, std::string name, AttributeValue value, std::string domain) {
  if (domain.empty()) domain = device.driver;
  InsertSorted(device.attributes, {std::move(domain), std::move(name), std::move(value)});
}

DeviceCapacity& AddCapacity(PublishedDevice& device, const std::string& name, int64_t amount) {
  return InsertSorted(device.capacity, {name, device.driver, name, absl::StrCat(amount / 1000), amount});
}

DeviceClass ClassOf(const std::string& type) {
  return {.name = type, .selectors = {AttributeIs("type", type)}};
}

DeviceAlternative Exactly(const std::string& device_class, int32_t count) {
  return {.name = device_class, .device_class = device_class, .count = count};
}

DeviceClaim ClaimOf(const std::string& name, DeviceClaimSpec spec) {
  return {.ns = "ns", .name = name, .uid = "claim-" + name, .spec = Immutable(std::move(spec))};
}

DeviceClaim Allocated(DeviceClaim claim, const std::string& node, std::vector<AllocatedDevice> devices,
                      std::vector<std::string> pods) {
  claim.finalizer = claim.allocated = true;
  claim.devices = std::move(devices);
  claim.nodes = {{{{.key = std::string(kNodeNameField), .values = {node}}}}};
  claim.pods = std::move(pods);
  return claim;
}

AllocatedDevice ResultFor(const std::string& request, const DeviceSlice& slice, const std::string& device) {
  return {.request = request, .driver = slice.driver, .pool = slice.pool, .device = device};
}

}  // namespace cardroom::testing
