// What a claim or its template asks for, and the DeviceClasses that it names.
#include <algorithm>
#include <limits>
#include <set>

#include "adapters/cel/compile.h"
#include "adapters/kube/device_readers.h"

namespace cardroom::kube {
namespace {

// The API server's limits.
constexpr size_t kMaxListedInClaim = 32;  // Requests, constraints and selectors.
constexpr size_t kMaxAlternatives = 8;

// A count beyond this is as far from fitting, and sums of counts stay small.
constexpr int64_t kMaxDeviceCount = 1'000'000;

std::vector<Field> ItemsUpTo(const Field& list, size_t most) {
  std::vector<Field> items = list.Items();
  if (items.size() <= most) return items;
  list.Warn("more than the limit of " + std::to_string(most) + " entries");
  return {};
}

std::vector<DeviceSelectorPtr> ReadDeviceSelectors(const Field& list) {
  std::vector<DeviceSelectorPtr> selectors;
  for (const Field& entry : ItemsUpTo(list, kMaxListedInClaim)) {
    const Field expression = entry["cel"]["expression"];
    if (expression.Text().empty()) {
      expression.WarnExpected("a CEL expression");
    } else if (absl::StatusOr<DeviceSelectorPtr> compiled = cel::Compile(expression.Text()); compiled.ok()) {
      selectors.push_back(*std::move(compiled));
    } else {
      expression.Warn(std::string(compiled.status().message()));
    }
  }
  return selectors;
}

void ReadDeviceCount(const Field& request, DeviceAlternative& alternative) {
  if (const Field mode = request["allocationMode"]; !mode.Text().empty())
    alternative.all = mode.OneOf<bool>({{"ExactCount", false}, {"All", true}}).value_or(false);
  const Field count = request["count"];
  const int64_t stated = count.Integer(0, std::numeric_limits<int64_t>::max()).value_or(0);
  if (stated > 0 && alternative.all) count.Warn("cannot be set together with allocationMode All");
  alternative.count = static_cast<int32_t>(std::clamp<int64_t>(stated, 1, kMaxDeviceCount));
}

DeviceAlternative ReadAlternative(const Field& request, std::string name) {
  DeviceAlternative alternative{.name = std::move(name),
                                .device_class = ReadRequiredName(request["deviceClassName"]),
                                .selectors = ReadDeviceSelectors(request["selectors"])};
  ReadDeviceCount(request, alternative);
  for (const Field& amount : request["capacity"]["requests"].Members())
    alternative.capacity.push_back(
        {std::string(amount.key()), ReadDeviceAmount(amount, kMaxDeviceAmount + 1)});
  std::ranges::sort(alternative.capacity, {}, &NamedAmount::name);
  for (const Field& toleration : request["tolerations"].Items()) {
    if (toleration["effect"].Text() != "None") alternative.tolerations.push_back(ReadToleration(toleration));
  }
  if (const Field derived = request["derivedAttributes"]; !derived.Items().empty())
    derived.Warn("Cardroom does not derive attributes");
  return alternative;
}

// Adds it to `names`, which has those of the claim's earlier requests and their alternatives.
std::string ReadRequestName(const Field& request, const std::string& prefix, std::set<std::string>& names) {
  std::string name = prefix + ReadRequiredName(request["name"]);
  if (!names.insert(name).second) request["name"].Warn("an earlier request has this name");
  return name;
}

DeviceRequest ReadDeviceRequest(const Field& entry, std::set<std::string>& names) {
  const std::string name = ReadRequestName(entry, "", names);
  DeviceRequest request;
  for (const Field& choice : ItemsUpTo(entry["firstAvailable"], kMaxAlternatives))
    request.push_back(ReadAlternative(choice, ReadRequestName(choice, name + "/", names)));
  const Field exactly = entry["exactly"];
  if (exactly.present() != request.empty()) entry.Warn("expected exactly one of exactly and firstAvailable");
  if (!exactly.present()) return request;
  request.push_back(ReadAlternative(exactly, name));
  request.back().admin = exactly["adminAccess"].Bool().value_or(false);
  return request;
}

DeviceConstraint ReadDeviceConstraint(const Field& entry, const std::set<std::string>& names) {
  DeviceConstraint constraint;
  for (const Field& request : ItemsUpTo(entry["requests"], kMaxListedInClaim)) {
    constraint.requests.push_back(request.String());
    if (!names.contains(constraint.requests.back())) request.WarnExpected("the name of one of the requests");
  }
  const Field equal = entry["matchAttribute"];
  const Field distinct = entry["distinctAttribute"];
  if (equal.present() == distinct.present()) {
    entry.Warn("expected exactly one of matchAttribute and distinctAttribute");
    return constraint;
  }
  constraint.distinct = distinct.present();
  const Field& attribute = constraint.distinct ? distinct : equal;
  const std::string_view key = attribute.Text();
  const size_t slash = key.find('/');
  if (slash == std::string_view::npos)
    attribute.WarnExpected("a name with a domain, such as example.com/numa");
  constraint.domain = key.substr(0, slash);
  constraint.name = key.substr(slash + 1);
  return constraint;
}

}  // namespace

DeviceClaimSpec ReadDeviceClaimSpec(const Field& spec) {
  DeviceClaimSpec read;
  const auto problem = spec.reader().FirstWarningOf([&] {
    if (!spec.present()) spec.WarnExpected("a mapping");
    const Field devices = spec["devices"];
    std::set<std::string> names;
    for (const Field& request : ItemsUpTo(devices["requests"], kMaxListedInClaim))
      read.requests.push_back(ReadDeviceRequest(request, names));
    for (const Field& constraint : ItemsUpTo(devices["constraints"], kMaxListedInClaim))
      read.constraints.push_back(ReadDeviceConstraint(constraint, names));
  });
  if (problem) return {.problem = *problem};
  return read;
}

DeviceClass ReadDeviceClass(const Field& object) {
  const Field metadata = object["metadata"];
  DeviceClass read{.name = metadata["name"].String(),
                   .created = metadata["creationTimestamp"].Time().value_or(absl::UnixEpoch())};
  const auto problem = object.reader().FirstWarningOf([&] {
    read.selectors = ReadDeviceSelectors(object["spec"]["selectors"]);
    read.extended_resource = object["spec"]["extendedResourceName"].String();
  });
  read.problem = problem.value_or("");
  return read;
}

}  // namespace cardroom::kube
