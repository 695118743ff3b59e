// ResourceSlices, and the rules that taint their devices.
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <set>
#include <tuple>

#include "adapters/kube/device_readers.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

// The domain and the name.
std::pair<std::string, std::string> Qualified(std::string_view key, const std::string& driver) {
  const size_t slash = key.find('/');
  if (slash == std::string_view::npos) return {driver, std::string(key)};
  return {std::string(key.substr(0, slash)), std::string(key.substr(slash + 1))};
}

constexpr auto kByQualifiedName = [](const auto& entry) { return std::tie(entry.domain, entry.name); };

DeviceVersion ReadDeviceVersion(const Field& version) {
  static const re2::LazyRE2 kSemantic = {
      R"((?:0|[1-9]\d*)(?:\.(?:0|[1-9]\d*)){2}(?:-[-.0-9A-Za-z]+)?(?:\+[-.0-9A-Za-z]+)?)"};
  DeviceVersion read{version.String()};
  if (!RE2::FullMatch(read.text, *kSemantic)) version.WarnExpected("a version such as 1.2.3");
  return read;
}

decltype(DeviceAttribute::value) ReadAttributeValue(const Field& attribute) {
  const std::vector<Field> forms = attribute.Members();
  const std::string_view form = forms.size() == 1 && forms.front().present() ? forms.front().key() : "";
  if (form == "string") return forms.front().String();
  if (form == "int") return forms.front().Int64().value_or(0);
  if (form == "bool") return forms.front().Bool().value_or(false);
  if (form == "version") return ReadDeviceVersion(forms.front());
  if (form == "strings" || form == "ints" || form == "bools" || form == "versions") {
    forms.front().Warn("Cardroom does not read attributes that are lists");
  } else {
    attribute.Warn("expected exactly one of string, int, bool and version");
  }
  return false;
}

// Of "name" and "driver/name", the second counts.
std::vector<DeviceAttribute> ReadAttributes(const Field& mapping, const std::string& driver) {
  std::vector<Field> entries = mapping.Members();
  std::ranges::stable_partition(
      entries, [](const Field& entry) { return entry.key().find('/') != std::string_view::npos; });
  std::vector<DeviceAttribute> attributes;
  attributes.reserve(entries.size());
  for (const Field& entry : entries) {
    auto [domain, name] = Qualified(entry.key(), driver);
    attributes.push_back({std::move(domain), std::move(name), ReadAttributeValue(entry)});
  }
  std::ranges::stable_sort(attributes, {}, kByQualifiedName);
  attributes.erase(std::ranges::unique(attributes, {}, kByQualifiedName).begin(), attributes.end());
  return attributes;
}

void ReadRequestPolicy(const Field& policy, DeviceCapacity& capacity) {
  if (!policy.present()) return;
  capacity.by_default = policy["default"].Thousandths(kMaxDeviceAmount + 1);
  for (const Field& value : policy["validValues"].Items())
    capacity.valid.push_back(ReadDeviceAmount(value, kMaxDeviceAmount + 1));
  std::ranges::sort(capacity.valid);
  const Field range = policy["validRange"];
  if (!range.present()) return;
  if (!capacity.valid.empty()) range.Warn("cannot be set together with validValues");
  capacity.least = ReadDeviceAmount(range["min"], kMaxDeviceAmount + 1);
  capacity.most = range["max"].Thousandths(kMaxDeviceAmount);
  capacity.step = range["step"].Thousandths(kMaxDeviceAmount + 1).value_or(0);
}

std::vector<DeviceCapacity> ReadCapacities(const Field& mapping, const std::string& driver) {
  const std::vector<Field> entries = mapping.Members();
  std::vector<DeviceCapacity> capacities;
  capacities.reserve(entries.size());
  for (const Field& entry : entries) {
    auto [domain, name] = Qualified(entry.key(), driver);
    const Field value = entry["value"];
    capacities.push_back({.key = std::string(entry.key()),
                          .domain = std::move(domain),
                          .name = std::move(name),
                          .text = std::string(Trim(value.Text())),
                          .amount = ReadDeviceAmount(value, kMaxDeviceAmount)});
    ReadRequestPolicy(entry["requestPolicy"], capacities.back());
  }
  std::ranges::stable_sort(capacities, {}, kByQualifiedName);
  return capacities;
}

// From `sharedCounters` or `consumesCounters`, which name a set under different keys.
std::vector<SetCounter> ReadSetCounters(const Field& list, std::string_view set_key, int64_t most) {
  std::vector<SetCounter> counters;
  std::set<std::string> seen;
  for (const Field& entry : list.Items()) {
    const std::string set = ReadRequiredName(entry[set_key]);
    if (!seen.insert(set).second) entry[set_key].Warn("an earlier entry has this name");
    for (const Field& counter : entry["counters"].Members())
      counters.push_back({set, std::string(counter.key()), ReadDeviceAmount(counter["value"], most)});
    // They bind the set's other devices too.
    if (const Field groups = entry["compatibilityGroups"]; !groups.Items().empty())
      groups.Warn("Cardroom does not allocate devices that have compatibility groups");
  }
  std::ranges::sort(counters, {},
                    [](const SetCounter& counter) { return std::tie(counter.set, counter.name); });
  counters.shrink_to_fit();
  return counters;
}

// The ways in which a slice or a device says where it is.
int CountNodeChoices(const Field& object) {
  return int{!object["nodeName"].Text().empty()} + int{object["nodeSelector"].present()} +
         int{object["allNodes"].Bool().value_or(false)};
}

std::string WhyUnserved(const Field& device, bool local) {
  static constexpr auto kNodeResources =
      std::to_array<std::string_view>({"nodeAllocatableResources", "nodeAllocatableResourceMappings"});
  if (!local) return "is not local to one node";
  if (!device["bindingConditions"].Items().empty()) return "has binding conditions";
  return device.FirstOf(kNodeResources).present() ? "takes some of its node's CPU or memory" : "";
}

// Later releases may add effects, which count as None. In a hand-written object such a word is rather a slip,
// and counts as NoSchedule, as an unreadable one does.
std::optional<Taint> ReadDeviceTaint(const Field& object, const Field& taint) {
  const std::string_view effect = taint["effect"].Text();
  if (!effect.empty() && effect != "NoSchedule" && effect != "NoExecute") {
    if (effect == "None" || IsServed(object)) return std::nullopt;
    taint["effect"].WarnExpected("one of NoSchedule, NoExecute, None");
  }
  return Taint{taint["key"].String(), taint["value"].String(),
               effect == "NoExecute" ? TaintEffect::kNoExecute : TaintEffect::kNoSchedule};
}

PublishedDevice ReadPublishedDevice(const Field& object, const Field& entry, const DeviceSlice& slice,
                                    bool has_own_node) {
  PublishedDevice device{
      .driver = slice.driver,
      .name = ReadRequiredName(entry["name"]),
      .node = has_own_node ? entry["nodeName"].String() : slice.node,
      .attributes = ReadAttributes(entry["attributes"], slice.driver),
      .capacity = ReadCapacities(entry["capacity"], slice.driver),
      .shareable = entry["allowMultipleAllocations"].Bool().value_or(false),
      .consumes = ReadSetCounters(entry["consumesCounters"], "counterSet", kMaxDeviceAmount + 1)};
  if (CountNodeChoices(entry) != int{has_own_node}) {
    entry.Warn(has_own_node ? "expected exactly one of nodeName, nodeSelector and allNodes"
                            : "it may name its nodes only under perDeviceNodeSelection");
  }
  if (entry["basic"].present()) entry["basic"].Warn("is no field of resource.k8s.io/v1; move its members up");
  for (const Field& field : entry["taints"].Items()) {
    if (std::optional<Taint> taint = ReadDeviceTaint(object, field))
      device.taints.push_back(*std::move(taint));
  }
  device.unserved = WhyUnserved(entry, !device.node.empty());
  return device;
}

void ReadPool(const Field& object, const Context& context, DeviceSlice& slice) {
  const Field spec = object["spec"];
  const Field pool = spec["pool"];
  slice.name = object["metadata"]["name"].String();
  slice.driver = ReadRequiredName(spec["driver"]);
  slice.pool = ReadRequiredName(pool["name"]);
  slice.generation = pool["generation"].Int64().value_or(0);
  slice.slice_count = pool["resourceSliceCount"].Integer(1, kMaxAmount).value_or(1);
  slice.node = spec["nodeName"].String();
  slice.cards = IsCardDriver(context.options, slice.driver);
}

void ReadSliceContents(const Field& object, DeviceSlice& slice) {
  const Field spec = object["spec"];
  const bool per_device = spec["perDeviceNodeSelection"].Bool().value_or(false);
  if (CountNodeChoices(spec) + int{per_device} != 1)
    spec.Warn("expected exactly one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection");
  slice.counters = ReadSetCounters(spec["sharedCounters"], "name", kMaxDeviceAmount);
  const std::vector<Field> entries = spec["devices"].Items();
  slice.devices.reserve(entries.size());
  std::set<std::string_view> names;
  for (const Field& entry : entries) {
    slice.devices.push_back(ReadPublishedDevice(object, entry, slice, per_device));
    if (!names.insert(slice.devices.back().name).second)
      entry["name"].Warn("an earlier device has this name");
  }
}

}  // namespace

DeviceSlice ReadDeviceSlice(const Field& object, const Context& context) {
  DeviceSlice slice;
  const auto problem = object.reader().FirstWarningOf([&] {
    ReadPool(object, context, slice);
    ReadSliceContents(object, slice);
  });
  slice.problem = problem.value_or("");
  return slice;
}

DeviceSlice ReadOtherDeviceSlice(const Field& object, const Context& context) {
  DeviceSlice slice{.problem = RefuseVersion(object)};
  ReadPool(object, context, slice);
  return slice;
}

// A part of the selector that is not understood matches every device.
Value ReadDeviceTaintRule(const Field& object) {
  std::string rule = object["metadata"]["name"].String();
  const Field selector = object["spec"]["deviceSelector"];
  std::optional<Taint> taint = ReadDeviceTaint(object, object["spec"]["taint"]);
  // One that taints nothing still replaces its earlier self, so it is kept, for the devices of no driver.
  if (!taint || !selector.present()) return DeviceObject(DeviceTaintRule{std::move(rule), ""});
  const auto read = [&](std::string_view key) {
    const std::string_view name = selector[key].Text();
    return name.empty() ? std::nullopt : std::optional<std::string>(name);
  };
  // Only 1.34 has these two.
  if (read("deviceClassName") || !selector["selectors"].Items().empty())
    selector.Warn(
        "deviceClassName and selectors are not read, so the taint counts on all that the rest selects");
  return DeviceObject(
      DeviceTaintRule{std::move(rule), read("driver"), read("pool"), read("device"), *std::move(taint)});
}

}  // namespace cardroom::kube
