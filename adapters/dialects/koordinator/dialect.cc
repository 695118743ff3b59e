#include "adapters/dialects/koordinator/dialect.h"

#include <algorithm>

#include "adapters/dialects/koordinator/formats.h"

namespace cardroom::koordinator {
namespace {

std::vector<std::string_view> AllNames() {
  std::vector<std::string_view> names = {kWholeGpu, kShared};
  for (const auto& [name, old_name] : kRenamed) names.insert(names.end(), {name, old_name});
  return names;
}

// An unreadable limit allows nothing.
std::vector<NamedAmount> ReadLimits(const Field& list) {
  std::vector<NamedAmount> limits;
  for (const auto& [name, amount] : kube::ReadAmounts(list, 0)) limits.push_back({std::string(name), amount});
  return limits;
}

// With the annotations that koord-scheduler keeps on it.
ElasticQuota ReadElasticQuota(const Field& object) {
  ElasticQuota quota{.ns = kube::NamespaceOf(object),
                     .name = object["metadata"]["name"].String(),
                     .max = ReadLimits(object["spec"]["max"]),
                     .min = ReadLimits(object["spec"]["min"])};
  const Field annotations = object["metadata"]["annotations"];
  if (const Field namespaces = annotations["quota.scheduling.koordinator.sh/namespaces"];
      !namespaces.Text().empty())
    namespaces.ReadJsonOrWarn([&](const Field& list) { quota.namespaces = list.Strings(); });
  if (const Field runtime = annotations["quota.scheduling.koordinator.sh/runtime"]; !runtime.Text().empty())
    runtime.ReadJsonOrWarn([&](const Field& list) { quota.runtime = ReadLimits(list); });
  return quota;
}

class KoordinatorDialect : public kube::Dialect {
 public:
  KoordinatorDialect() : Dialect(&kTraits, AllNames()) {}

  // What a node is while no Device object lists cards for it. Koordinator's totals in the allocatable outlive
  // that object and say nothing of cards. They never multiply nvidia.com/gpu, so they yield to that count.
  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    const Amounts own = OwnAmounts(node.allocatable);
    const bool totals = std::ranges::any_of(std::array{kGpu, kCore, kMemory, kRatio},
                                            [&](std::string_view name) { return own.contains(name); });
    using Evidence = kube::NodeReading::Evidence;
    return {
        .evidence = totals ? Evidence::kTrace : Evidence::kNone,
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

  kube::Value ReadObject(const kube::Kind& kind, const Field& object) const override {
    if (kind.name == "Device") return ReadDevice(object);
    if (kind.name == "ElasticQuota") return ReadElasticQuota(object);
    return ReadReservation(object);
  }
};

}  // namespace

std::shared_ptr<const kube::Dialect> MakeDialect() { return std::make_shared<KoordinatorDialect>(); }

}  // namespace cardroom::koordinator
