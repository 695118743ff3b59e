// PodDisruptionBudget and PriorityClass.
#include <algorithm>
#include <limits>

#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"

namespace cardroom::kube {

Budget ReadBudget(const Field& object) {
  Budget budget{.ns = NamespaceOf(object), .name = object["metadata"]["name"].String()};
  const auto bad_selector = object.reader().FirstWarningOf(
      [&] { budget.selector = ReadLabelSelector(object["spec"]["selector"]); });
  if (bad_selector) {
    budget.selector = {};
    return budget;
  }
  // Only since policy/v1 does an empty selector mean every pod.
  if (budget.selector.requirements.empty() && object["apiVersion"].Text() == "policy/v1beta1") {
    budget.selector.matches_nothing = true;
  }
  const Field status = object["status"];
  budget.healthy = std::max(status["currentHealthy"].Int32().value_or(0), 0);
  const int32_t desired = status["desiredHealthy"].Int32().value_or(0);
  budget.frees_unready = object["spec"]["unhealthyPodEvictionPolicy"].Text() == "AlwaysAllow" ||
                         (desired > 0 && budget.healthy >= desired);
  for (const Field& pod : status["disruptedPods"].Members()) budget.disrupted_pods.emplace_back(pod.key());
  const std::optional<int64_t> observed = status["observedGeneration"].Integer(0, kTooMuch);
  const bool stale = observed && observed < object["metadata"]["generation"].Integer(0, kTooMuch);
  if (!stale) budget.allowed = std::max(status["disruptionsAllowed"].Int32().value_or(0), 0);
  return budget;
}

PriorityClass ReadPriorityClass(const Field& object) {
  PriorityClass result{.name = object["metadata"]["name"].String(),
                       .global_default = object["globalDefault"].Bool().value_or(false)};
  const auto problem = object.reader().FirstWarningOf([&] {
    result.value = object["value"].Int32().value_or(0);
    result.never_preempts = NeverPreempts(object["preemptionPolicy"]);
  });
  // Pods that rank by an unreadable class neither evict nor are evicted.
  if (problem)
    result = {.name = result.name, .value = std::numeric_limits<int32_t>::max(), .never_preempts = true};
  return result;
}

bool NeverPreempts(const Field& policy) {
  if (policy.Text().empty()) return false;
  return policy.OneOf<bool>({{"PreemptLowerPriority", false}, {"Never", true}}).value_or(true);
}

}  // namespace cardroom::kube
