#include "core/view/patience.h"

namespace cardroom {
namespace {

template <typename Test>
bool AnyAwaited(const Decision& plan, Test test) {
  return std::ranges::any_of(plan.placements, [&](const Placement& placement) {
    return std::ranges::any_of(placement.awaited, test) ||
           std::ranges::any_of(placement.awaited_elsewhere, test);
  });
}

}  // namespace

bool AwaitsLingeringPod(const Request& request, const Decision& plan) {
  return AnyAwaited(plan,
                    [&](const PodPtr& pod) { return IsLingering(*pod, request.settings, request.now); });
}

absl::Duration PatienceFor(const Request& request, const Decision& plan) {
  absl::Duration patience = request.settings.max_wait;
  if (plan.victims.empty() && !AwaitsLingeringPod(request, plan)) return patience;
  const auto slow = [&](const Victim& victim) { return victim.pod->grace_period > patience; };
  const auto outlasts = [&](const PodPtr& pod) {
    return Outlasts(patience, pod->terminating_since, pod->deadline.value_or(request.now + pod->grace_period),
                    request.now);
  };
  while (std::ranges::any_of(plan.victims, slow) || AnyAwaited(plan, outlasts)) patience *= kPatienceFactor;
  return patience;
}

}  // namespace cardroom
