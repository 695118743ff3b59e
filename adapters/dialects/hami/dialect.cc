#include "adapters/dialects/hami/dialect.h"

#include <algorithm>

#include "adapters/dialects/hami/formats.h"
#include "adapters/kube/text.h"

namespace cardroom::hami {
namespace {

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
  explicit HamiDialect(Options options) : options_(std::move(options)), lock_(options_.node_lock_timeout) {}

  DialectId id() const override { return &kTraits; }

  bool OwnsResource(std::string_view name) const override {
    return name == options_.count_resource || name == options_.memory_resource ||
           name == options_.memory_percentage_resource || name == options_.cores_resource ||
           name == options_.priority_resource || !ForeignDevices(name).empty();
  }

  std::vector<std::string> ResourceNames() const override {
    std::vector<std::string> names = ForeignResourceNames();
    names.insert(names.end(),
                 {options_.count_resource, options_.memory_resource, options_.memory_percentage_resource,
                  options_.cores_resource, options_.priority_resource});
    return names;
  }

  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    return hami::ReadNode(node, options_);
  }
  kube::RequestReading ReadRequest(const kube::PodView& pod) const override {
    return hami::ReadRequest(pod, options_);
  }
  std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod) const override {
    return hami::ReadRecord(pod, options_);
  }
  kube::Record WriteRecord(const kube::Allocation& allocation) const override {
    return hami::WriteRecord(allocation);
  }
  bool RecordUnread(const kube::PodView& pod) const override { return hami::RecordUnread(pod); }
  const kube::NodeLock* node_lock() const override { return &lock_; }

  std::vector<kube::Kind> kinds() const override {
    return {{.api_version = "v1", .name = "ResourceQuota", .resource = "resourcequotas", .namespaced = true}};
  }

  kube::Value ReadObject(const kube::Kind& /*kind*/, const kube::Field& object) const override {
    const kube::Field hard = object["spec"]["hard"];
    return Quota{.ns = kube::NamespaceOf(object),
                 .name = object["metadata"]["name"].String(),
                 .memory = ReadLimit(hard, options_.memory_resource, options_.memory_factor * kMiB),
                 .cores = ReadLimit(hard, options_.cores_resource, 1)};
  }

 private:
  const Options options_;
  const Lock lock_;
};

}  // namespace

std::shared_ptr<const kube::Dialect> MakeDialect(Options options) {
  return std::make_shared<HamiDialect>(std::move(options));
}

}  // namespace cardroom::hami
