#include "adapters/dialects/hami/quota.h"

#include <algorithm>
#include <array>

#include "adapters/kube/views.h"

namespace cardroom::hami {
namespace {

bool HasScopes(const kube::Field& spec) {
  return !spec["scopes"].Items().empty() || spec["scopeSelector"].present();
}

bool LimitsMore(const kube::Field& spec) {
  return HasScopes(spec) ||
         std::ranges::any_of(std::array{"limits.cpu", "limits.memory", "limits.ephemeral-storage"},
                             [&](const char* name) { return spec["hard"][name].present(); });
}

// For Quota::requests. A quota with scopes counts only some pods, and is left out.
std::vector<NamedAmount> ReadRequestLimits(const kube::Field& spec) {
  constexpr std::string_view kRequests = "requests.";
  std::vector<NamedAmount> limits;
  if (HasScopes(spec)) return limits;
  for (const kube::Field& entry : spec["hard"].Members()) {
    std::string_view name = entry.key() == "count/pods" ? "pods" : entry.key();
    if (name.starts_with(kRequests) && name != "requests.storage") {
      name.remove_prefix(kRequests.size());
    } else if (name != "pods" && name != "cpu" && name != "memory" && name != "ephemeral-storage" &&
               !name.ends_with(".deviceclass.resource.k8s.io/devices")) {
      continue;
    }
    if (const std::optional<kube::Quantity> most = entry.Amount())
      limits.push_back({std::string(name), name == "cpu" ? most->milli : most->value});
  }
  return limits;
}

// An unreadable limit allows nothing.
std::optional<int64_t> ReadLimit(const std::vector<kube::Field>& hard, const std::string& resource,
                                 int64_t unit) {
  const std::string key = "limits." + resource;
  for (const kube::Field& limit : hard) {
    if (limit.key() != key || !limit.present()) continue;
    // A quota spans a cluster, so it may well exceed what one node can offer.
    constexpr int64_t kMost = int64_t{1} << 62;
    return std::min(limit.Amount().value_or(kube::Quantity{}).value, kMost / unit) * unit;
  }
  return std::nullopt;
}

}  // namespace

Quota ReadQuota(const kube::Field& object, const Options& options) {
  Quota quota{.ns = kube::NamespaceOf(object),
              .name = object["metadata"]["name"].String(),
              .requests = ReadRequestLimits(object["spec"]),
              .limits_more = LimitsMore(object["spec"])};
  const std::vector<kube::Field> hard = object["spec"]["hard"].Members();
  const auto add = [&](const std::string& family, const auto& names) {
    const CardQuota limits{family, ReadLimit(hard, names.memory_resource, names.memory_factor * kMiB),
                           ReadLimit(hard, names.cores_resource, 1)};
    if (limits.memory || limits.cores) quota.cards.push_back(limits);
  };
  add("", options);
  for (const Vendor& vendor : options.vendors) add(vendor.word, vendor);
  return quota;
}

}  // namespace cardroom::hami
