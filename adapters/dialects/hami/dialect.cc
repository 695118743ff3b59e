#include "adapters/dialects/hami/dialect.h"

#include <algorithm>
#include <array>
#include <set>

#include "adapters/kube/device_string.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"
#include "core/model/gpu.h"

namespace cardroom::hami {
namespace {

// A pod's allocation, as HAMi's device plugin reads it.
constexpr std::string_view kAllocated = "hami.io/vgpu-devices-allocated";
constexpr std::string_view kToAllocate = "hami.io/vgpu-devices-to-allocate";
constexpr std::string_view kNode = "hami.io/vgpu-node";

// The devices that HAMi serves and Cardroom does not.
constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kByPrefix = {{
    {"nvidia.com/mig-", "MIG instances"},
    {"amd.com/gpu", "AMD devices"},
    {"aws.amazon.com/neuron", "AWS Neuron devices"},
    {"birentech.com/", "Biren devices"},
    {"cambricon.com/", "Cambricon devices"},
    {"enflame.com/", "Enflame devices"},
    {"huawei.com/Ascend", "Ascend devices"},
    {"hygon.com/dcu", "Hygon devices"},
    {"iluvatar.ai/", "Iluvatar devices"},
    {"kunlunxin.com/", "Kunlunxin devices"},
    {"metax-tech.com/", "MetaX devices"},
    {"mthreads.com/", "Moore Threads devices"},
    {"vastaitech.com/", "Vastai devices"},
}};

std::vector<std::string_view> ForeignPrefixes() {
  std::vector<std::string_view> prefixes;
  for (const auto& [prefix, devices] : kByPrefix) prefixes.push_back(prefix);
  return prefixes;
}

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
    } else if (name != "pods" && name != "cpu" && name != "memory" && name != "ephemeral-storage") {
      continue;
    }
    if (const std::optional<kube::Quantity> most = entry.Amount())
      limits.push_back({std::string(name), name == "cpu" ? most->milli : most->value});
  }
  return limits;
}

// `2026-03-09T14:05:07Z,namespace,name`, or from v2.3 the time alone.
class Lock : public kube::NodeLock {
 public:
  explicit Lock(absl::Duration timeout) : timeout_(timeout) {}

  std::string_view annotation() const override { return kLockAnnotation; }
  absl::Duration timeout() const override { return timeout_; }

  std::string Format(const Holder& holder) const override {
    return kube::FormatTime(holder.since) + "," + holder.ns + "," + holder.name;
  }

  std::optional<Holder> Parse(std::string_view value) const override {
    const std::vector<std::string_view> parts = kube::Split(value, ',');
    const std::optional<absl::Time> since = kube::ParseTime(parts.front());
    if (since && parts.size() == 1) return Holder{.since = *since};
    if (since && parts.size() == 3) return Holder{*since, std::string(parts[1]), std::string(parts[2])};
    return std::nullopt;
  }

 private:
  absl::Duration timeout_;
};

// An unreadable limit allows nothing.
std::optional<int64_t> ReadLimit(const kube::Field& hard, const std::string& resource, int64_t unit) {
  for (const kube::Field& limit : hard.Members()) {
    if (limit.key() != "limits." + resource || !limit.present()) continue;
    // A quota spans a cluster, so it may well exceed what one node can offer.
    constexpr int64_t kMost = int64_t{1} << 62;
    return std::min(limit.Amount().value_or(kube::Quantity{}).value, kMost / unit) * unit;
  }
  return std::nullopt;
}

class HamiDialect : public kube::Dialect {
 public:
  explicit HamiDialect(const Options& options)
      : Dialect(&kTraits,
                {options.count_resource, options.memory_resource, options.memory_percentage_resource,
                 options.cores_resource, options.priority_resource},
                ForeignPrefixes()),
        options_(options),
        lock_(options.node_lock_timeout) {}

  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    return hami::ReadNode(node, options_);
  }
  kube::RequestReading ReadRequest(const kube::PodView& pod) const override {
    return hami::ReadRequest(pod, options_);
  }

  std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod) const override {
    const kube::Field annotation = pod.annotations[kAllocated];
    if (!annotation.present()) {
      // The plugin empties this one as it starts containers, so it shows HAMi's hand but not the cards.
      if (!pod.annotations[kToAllocate].present()) return std::nullopt;
      return kube::RecordReading{std::vector<CardUse>()};
    }
    return kube::ReadDeviceString(annotation, kMiB, pod, ReadRequest(pod));
  }

  bool RecordUnread(const kube::PodView& pod) const override {
    return kube::NamesAnyCard(pod.annotations[kToAllocate]);
  }

  kube::Record WriteRecord(const kube::Allocation& allocation) const override {
    constexpr size_t kMaxLabelValue = 63;
    std::string devices;
    for (const std::string& slot : kube::DeviceSlots(allocation, kMiB)) devices += slot + ";";
    const std::string node(allocation.node);
    const std::string now = std::to_string(absl::ToUnixSeconds(allocation.now));
    kube::Record record{.annotations = {{std::string(kAllocated), devices},
                                        {std::string(kToAllocate), devices},
                                        {std::string(kNode), node},
                                        {"hami.io/vgpu-time", now},
                                        {"hami.io/bind-phase", "allocating"},
                                        {"hami.io/bind-time", now}}};
    // Only HAMi's monitor needs the label, and the API server would refuse a longer one.
    if (node.size() <= kMaxLabelValue) record.labels.emplace(kNode, node);
    return record;
  }

  const kube::NodeLock* node_lock() const override { return &lock_; }

  std::vector<kube::Kind> kinds() const override {
    return {{.api_version = "v1", .name = "ResourceQuota", .resource = "resourcequotas", .namespaced = true}};
  }

  kube::Value ReadObject(const kube::Kind& /*kind*/, const kube::Field& object) const override {
    const kube::Field hard = object["spec"]["hard"];
    return Quota{.ns = kube::NamespaceOf(object),
                 .name = object["metadata"]["name"].String(),
                 .memory = ReadLimit(hard, options_.memory_resource, options_.memory_factor * kMiB),
                 .cores = ReadLimit(hard, options_.cores_resource, 1),
                 .requests = ReadRequestLimits(object["spec"]),
                 .limits_more = LimitsMore(object["spec"])};
  }

 private:
  const Options options_;
  const Lock lock_;
};

}  // namespace

std::string_view ForeignDevices(std::string_view resource) {
  for (const auto& [prefix, devices] : kByPrefix) {
    if (resource.starts_with(prefix)) return devices;
  }
  return {};
}

absl::Status Validate(const Options& options) {
  const std::set<std::string> names = {options.count_resource, options.memory_resource,
                                       options.memory_percentage_resource, options.cores_resource,
                                       options.priority_resource};
  if (names.size() != 5 || names.contains("")) {
    return absl::InvalidArgumentError("HAMi's five resource names must differ, and none may be empty");
  }
  struct Range {
    const char* name;
    int64_t value, min, max;
  };
  for (const Range& range : {Range{"default number of cards", options.default_cards, 0, kMaxCardsPerNode},
                             Range{"default memory", options.default_memory_mib, 0, kMaxCardMemory / kMiB},
                             Range{"default cores", options.default_cores, 0, 100},
                             Range{"memory factor", options.memory_factor, 1, kMaxCardMemory / kMiB}}) {
    if (range.value < range.min || range.value > range.max) {
      return absl::InvalidArgumentError(std::string("HAMi's ") + range.name + " must be from " +
                                        std::to_string(range.min) + " to " + std::to_string(range.max));
    }
  }
  if (options.node_lock_timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError("HAMi's node lock timeout must be positive");
  }
  return absl::OkStatus();
}

std::shared_ptr<const kube::Dialect> MakeDialect(const Options& options) {
  return std::make_shared<HamiDialect>(options);
}

}  // namespace cardroom::hami
