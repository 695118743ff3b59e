// The ElasticQuota object, with the annotations that koord-scheduler keeps on it.
#include "adapters/dialects/koordinator/formats.h"

namespace cardroom::koordinator {
namespace {

// An unreadable limit allows nothing.
std::vector<NamedAmount> ReadLimits(const kube::Field& list) {
  std::vector<NamedAmount> limits;
  for (const auto& [name, amount] : kube::ReadAmounts(list, 0)) limits.push_back({std::string(name), amount});
  return limits;
}

void ReadAnnotation(const kube::Field& annotation, absl::FunctionRef<void(const kube::Field&)> read) {
  if (annotation.Text().empty()) return;
  if (const auto problem = annotation.ReadJson(read)) annotation.Warn(*problem);
}

}  // namespace

ElasticQuota ReadElasticQuota(const kube::Field& object) {
  ElasticQuota quota{.ns = kube::NamespaceOf(object),
                     .name = object["metadata"]["name"].String(),
                     .max = ReadLimits(object["spec"]["max"]),
                     .min = ReadLimits(object["spec"]["min"])};
  const kube::Field annotations = object["metadata"]["annotations"];
  ReadAnnotation(annotations["quota.scheduling.koordinator.sh/namespaces"],
                 [&](const kube::Field& list) { quota.namespaces = list.Strings(); });
  ReadAnnotation(annotations["quota.scheduling.koordinator.sh/runtime"],
                 [&](const kube::Field& list) { quota.runtime = ReadLimits(list); });
  return quota;
}

}  // namespace cardroom::koordinator
