// The kinds of Dynamic Resource Allocation, and the small parts that several of them have.
#include <algorithm>
#include <array>
#include <mutex>

#include "absl/hash/hash.h"
#include "adapters/kube/device_readers.h"

namespace cardroom::kube {
namespace {

// Most claims come from a few templates, so they can share their specs. It keeps the latest of each hash.
class RecentSpecs {
 public:
  Immutable<DeviceClaimSpec> Share(DeviceClaimSpec spec) {
    const size_t slot = HashOf(spec) % specs_.size();
    const std::lock_guard lock(mutex_);
    if (!specs_[slot] || *specs_[slot] != spec) specs_[slot] = Immutable(std::move(spec));
    return specs_[slot];
  }

 private:
  static size_t HashOf(const DeviceClaimSpec& spec) {
    size_t hash = spec.constraints.size();
    for (const DeviceRequest& request : spec.requests) {
      for (const DeviceAlternative& choice : request) {
        hash = absl::HashOf(hash, choice.name, choice.device_class, choice.count, choice.selectors);
        for (const NamedAmount& capacity : choice.capacity) hash = absl::HashOf(hash, capacity.amount);
      }
    }
    return hash;
  }

  std::mutex mutex_;
  std::array<Immutable<DeviceClaimSpec>, 1024> specs_;
};

using ClaimSpecReader = std::function<Immutable<DeviceClaimSpec>(const Field& object, const Field& spec)>;

// The allocation is read first, so that not even the size of a spec can hide it.
Value DeviceClaimOf(const Field& object, const ClaimSpecReader& read_spec) {
  DeviceClaim claim = ReadDeviceClaimState(object);
  claim.spec = read_spec(object, object["spec"]);
  if (claim.allocated && claim.devices.empty() && !claim.spec->requests.empty() && claim.unserved.empty())
    claim.unserved = "its allocation has no devices";
  return DeviceObject(std::move(claim));
}

Value DeviceClaimTemplateOf(const Field& object, const ClaimSpecReader& read_spec) {
  return DeviceObject(DeviceClaimTemplate{NamespaceOf(object), object["metadata"]["name"].String(),
                                          read_spec(object, object["spec"]["spec"])});
}

KindReader ReaderWithSpec(Kind kind, Value (*read)(const Field&, const ClaimSpecReader&),
                          const ClaimSpecReader& of_v1) {
  const ClaimSpecReader of_other = [](const Field& object, const Field& /*spec*/) {
    return Immutable(DeviceClaimSpec{.problem = RefuseVersion(object)});
  };
  return {std::move(kind), [=](const Field& object, const Context&) { return read(object, of_v1); },
          [=](const Field& object, const Context&) { return read(object, of_other); }};
}

Value ReadOtherDeviceClass(const Field& object, const Context& /*context*/) {
  return DeviceObject(DeviceClass{.name = object["metadata"]["name"].String(),
                                  .extended_resource = object["spec"]["extendedResourceName"].String(),
                                  .problem = RefuseVersion(object)});
}

Kind DeviceKind(std::string name, std::string resource, bool namespaced, std::string_view version = "v1") {
  return {std::string(kDraApi).append("/").append(version), std::move(name), std::move(resource), namespaced,
          /*optional=*/true};
}

bool HasWord(std::string_view driver, std::string_view word) {
  for (size_t end = 0; end != std::string_view::npos; driver.remove_prefix(end + 1)) {
    end = driver.find_first_of(".-");
    if (driver.substr(0, end) == word) return true;
  }
  return false;
}

}  // namespace

bool IsCardDriver(const Options& options, std::string_view driver) {
  return std::ranges::any_of(options.card_drivers, [&](std::string_view pattern) {
    if (pattern.ends_with('*')) return driver.starts_with(pattern.substr(0, pattern.size() - 1));
    return driver == pattern || HasWord(driver, pattern);
  });
}

std::string ReadRequiredName(const Field& name) {
  std::string text = name.String();
  if (text.empty()) name.WarnExpected("a name");
  return text;
}

int64_t ReadDeviceAmount(const Field& amount, int64_t most) {
  if (!amount.present()) amount.WarnExpected("a quantity");
  return amount.Thousandths(most).value_or(0);
}

std::string RefuseVersion(const Field& object) {
  constexpr std::string_view kProblem = "only resource.k8s.io/v1 is read, which Kubernetes serves from 1.34";
  object["apiVersion"].Warn(kProblem);
  return object["apiVersion"].Describe(kProblem);
}

std::vector<KindReader> DeviceKinds() {
  const ClaimSpecReader shared = [recent = std::make_shared<RecentSpecs>()](const Field&, const Field& spec) {
    return recent->Share(ReadDeviceClaimSpec(spec));
  };
  std::vector<KindReader> kinds = {
      {DeviceKind("ResourceSlice", "resourceslices", /*namespaced=*/false),
       [](const Field& object, const Context& context) {
         return DeviceObject(ReadDeviceSlice(object, context));
       },
       [](const Field& object, const Context& context) {
         return DeviceObject(ReadOtherDeviceSlice(object, context));
       }},
      {DeviceKind("DeviceClass", "deviceclasses", /*namespaced=*/false),
       [](const Field& object, const Context&) { return DeviceObject(ReadDeviceClass(object)); },
       ReadOtherDeviceClass},
      ReaderWithSpec(DeviceKind("ResourceClaim", "resourceclaims", /*namespaced=*/true), DeviceClaimOf,
                     shared),
      ReaderWithSpec(DeviceKind("ResourceClaimTemplate", "resourceclaimtemplates", /*namespaced=*/true),
                     DeviceClaimTemplateOf, shared),
  };
  for (const std::string_view version : {"v1", "v1beta2", "v1alpha3"}) {
    kinds.push_back({DeviceKind("DeviceTaintRule", "devicetaintrules", /*namespaced=*/false, version),
                     [](const Field& object, const Context&) { return ReadDeviceTaintRule(object); }});
  }
  return kinds;
}

}  // namespace cardroom::kube
