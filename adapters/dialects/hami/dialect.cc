#include "adapters/dialects/hami/dialect.h"

#include <algorithm>
#include <set>

#include "adapters/dialects/hami/mig.h"
#include "adapters/dialects/hami/quota.h"
#include "adapters/dialects/hami/records.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"
#include "core/model/gpu.h"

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

class NvidiaDialect : public kube::Dialect {
 public:
  explicit NvidiaDialect(const Options& options)
      : Dialect(&kTraits, ResourceNamesOf(options)), options_(options), lock_(options.node_lock_timeout) {}

  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    return hami::ReadNode(node, options_);
  }
  kube::RequestReading ReadRequest(const kube::PodView& pod) const override {
    return hami::ReadRequest(pod, options_);
  }

  std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod) const override {
    std::optional<kube::RecordReading> record = keys_.Read(pod, [&] { return ReadRequest(pod); });
    if (const kube::Field instances = pod.annotations[kMigAllocations]; record && instances.present()) {
      std::vector<CardUse> none;
      record->jams_plugin =
          !ReadInstances(instances, record->cards && !record->cards->empty() ? *record->cards : none);
    }
    return record;
  }

  bool RecordUnread(const kube::PodView& pod) const override { return keys_.Unread(pod); }

  kube::Record WriteRecord(const kube::Allocation& allocation) const override {
    kube::Record record = keys_.Write(allocation, [](const CardUse& use) {
      kube::DeviceEntry entry = kube::NvidiaEntry(use, kMiB);
      if (use.instance) entry.cores = RecordedCores(*use.instance);
      return entry;
    });
    if (std::string instances = WriteInstances(allocation.cards); !instances.empty())
      record.annotations.emplace(kMigAllocations, std::move(instances));
    return record;
  }

  // Every vendor's plugin has this one.
  const kube::NodeLock* node_lock() const override { return &lock_; }

  std::vector<kube::Kind> kinds() const override {
    return {{.api_version = "v1", .name = "ResourceQuota", .resource = "resourcequotas", .namespaced = true}};
  }

  kube::Value ReadObject(const kube::Kind& /*kind*/, const kube::Field& object) const override {
    return ReadQuota(object, options_);
  }

 private:
  const Options options_;
  const Lock lock_;
  const RecordKeys keys_{"vgpu"};
};

class VendorDialect : public kube::Dialect {
 public:
  explicit VendorDialect(const Vendor& vendor)
      : Dialect(&kTraits, ResourceNamesOf(vendor), vendor.word), vendor_(vendor), keys_(vendor.record) {}

  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    return hami::ReadNode(node, vendor_);
  }
  kube::RequestReading ReadRequest(const kube::PodView& pod) const override {
    return hami::ReadRequest(pod, vendor_);
  }

  std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod) const override {
    std::optional<kube::RecordReading> record = keys_.Read(pod, [&] { return ReadRequest(pod); });
    if (!record || !record->cards || vendor_.sharing != Sharing::kComputeUnits) return record;
    // The record counts the card's units, and the percentage that they came from is in the pod's spec.
    const std::vector<ContainerRequest> asked = ReadRequest(pod).request.value_or(GpuRequest{}).containers;
    for (CardUse& use : *record->cards) {
      const auto container = std::ranges::find(asked, use.position, &ContainerRequest::position);
      use.cores = container == asked.end() ? 100 : container->cores;
    }
    return record;
  }

  bool RecordUnread(const kube::PodView& pod) const override { return keys_.Unread(pod); }

  kube::Record WriteRecord(const kube::Allocation& allocation) const override {
    kube::Record record = keys_.Write(
        allocation, [&](const CardUse& use) { return VendorEntry(vendor_, allocation.inventory, use); });
    if (vendor_.chip) AddChipRecord(vendor_, allocation, record);
    return record;
  }

 private:
  const Vendor vendor_;
  const RecordKeys keys_;
};

}  // namespace

std::vector<std::string_view> ResourceNamesOf(const Options& options) {
  return {options.count_resource, options.memory_resource, options.memory_percentage_resource,
          options.cores_resource, options.priority_resource};
}

std::vector<std::string_view> ResourceNamesOf(const Vendor& vendor) {
  std::vector<std::string_view> names = {vendor.count_resource, vendor.memory_resource,
                                         vendor.cores_resource};
  std::erase(names, "");
  return names;
}

absl::Status Validate(const Options& options) {
  const std::vector<std::string_view> listed = ResourceNamesOf(options);
  const std::set<std::string_view> names(listed.begin(), listed.end());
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

std::vector<std::shared_ptr<const kube::Dialect>> MakeDialects(const Options& options) {
  std::vector<std::shared_ptr<const kube::Dialect>> dialects = {std::make_shared<NvidiaDialect>(options)};
  for (const Vendor& vendor : options.vendors) {
    // The settings for NVIDIA's cards may have been given a vendor's names.
    if (vendor.count_resource != options.count_resource)
      dialects.push_back(std::make_shared<VendorDialect>(vendor));
  }
  return dialects;
}

}  // namespace cardroom::hami
