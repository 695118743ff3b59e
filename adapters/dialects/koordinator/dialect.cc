#include "adapters/dialects/koordinator/dialect.h"

#include <algorithm>

#include "adapters/dialects/koordinator/formats.h"

namespace cardroom::koordinator {
namespace {

class KoordinatorDialect : public kube::Dialect {
 public:
  DialectId id() const override { return &kTraits; }

  bool OwnsResource(std::string_view name) const override { return !CurrentName(name).empty(); }

  std::vector<std::string> ResourceNames() const override {
    std::vector<std::string> names = {std::string(kWholeGpu), std::string(kShared)};
    for (const auto& [name, old_name] : kRenamed)
      names.insert(names.end(), {std::string(name), std::string(old_name)});
    return names;
  }

  // What a node is while no Device object lists cards for it. Koordinator's totals in the allocatable outlive
  // that object and say nothing of cards. They never multiply nvidia.com/gpu, so they yield to that count.
  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    const kube::Amounts own = OwnAmounts(node.allocatable);
    const bool totals = std::ranges::any_of(std::array{kGpu, kCore, kMemory, kRatio},
                                            [&](std::string_view name) { return own.contains(name); });
    using Evidence = kube::NodeReading::Evidence;
    return {
        .evidence = totals ? Evidence::kForeign : Evidence::kNone,
        .inventory = {.dialect = id(), .unusable = "GPUs are not ready: no Device object lists its cards"}};
  }

  kube::RequestReading ReadRequest(const kube::PodView& pod) const override {
    return koordinator::ReadRequest(pod);
  }
  std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod) const override {
    return koordinator::ReadRecord(pod.annotations);
  }
  kube::Record WriteRecord(const kube::Allocation& allocation) const override {
    return koordinator::WriteRecord(allocation);
  }

  bool has_devices_object() const override { return true; }

  std::vector<kube::Kind> kinds() const override {
    const std::string api = "scheduling.koordinator.sh/v1alpha1";
    return {{.api_version = api, .name = "Device", .resource = "devices", .optional = true},
            {.api_version = api, .name = "Reservation", .resource = "reservations", .optional = true},
            {.api_version = "scheduling.sigs.k8s.io/v1alpha1",
             .name = "ElasticQuota",
             .resource = "elasticquotas",
             .namespaced = true,
             .optional = true}};
  }

  kube::Value ReadObject(const kube::Kind& kind, const kube::Field& object) const override {
    if (kind.name == "Device") return ReadDevice(object);
    if (kind.name == "ElasticQuota") return ReadElasticQuota(object);
    return ReadReservation(object);
  }
};

}  // namespace

std::shared_ptr<const kube::Dialect> MakeDialect() { return std::make_shared<KoordinatorDialect>(); }

}  // namespace cardroom::koordinator
