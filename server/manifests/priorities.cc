#include "server/manifests/priorities.h"

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"

namespace cardroom::server {

absl::StatusOr<PriorityClass> FindPriorityClass(const std::string& name, const Made& naming,
                                                const Store& store) {
  if (name.empty()) {
    PriorityClass lowest;
    for (const auto& [known, candidate] : store.priority_classes) {
      if (candidate.global_default && (!lowest.global_default || candidate.value < lowest.value))
        lowest = candidate;
    }
    return lowest;
  }
  if (const auto found = store.priority_classes.find(name); found != store.priority_classes.end())
    return found->second;
  if (name == "system-cluster-critical") return PriorityClass{name, 2'000'000'000};
  if (name == "system-node-critical") return PriorityClass{name, 2'000'001'000};
  return naming.Error("spec.priorityClassName: neither the cluster nor the files have a PriorityClass " +
                      documents::Quoted(name));
}

absl::Status ResolvePriority(Made& pod, Trial& trial) {
  const std::string named = manifests::TextAt(pod.body, {"spec", "priorityClassName"});
  CARDROOM_ASSIGN(found, FindPriorityClass(named, pod, trial.cluster.store()));
  Json& spec = pod.body["spec"];
  if (!spec["priority"].is_null() && spec["priority"] != found.value) {
    if (!named.empty())
      return pod.Error(absl::StrCat("spec.priority: differs from the value of its class, ", found.value));
    trial.remarks.warnings.push_back(pod.Located(
        "spec.priority: the plan uses it, but an API server refuses it; name a class in priorityClassName"));
    return absl::OkStatus();
  }
  const char* policy = found.never_preempts ? "Never" : "PreemptLowerPriority";
  if (!spec["preemptionPolicy"].is_null() && !found.name.empty() && spec["preemptionPolicy"] != policy)
    return pod.Error(absl::StrCat("spec.preemptionPolicy: differs from that of its class, ", policy));
  if (spec["preemptionPolicy"].is_null()) spec["preemptionPolicy"] = policy;
  spec["priority"] = found.value;
  spec["priorityClassName"] = found.name;
  return absl::OkStatus();
}

}  // namespace cardroom::server
