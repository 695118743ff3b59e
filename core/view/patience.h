// Which pods are too slow to leave. A search's patience is Settings::max_wait, or a multiple of it.
#pragma once

#include <algorithm>

#include "core/model/decision.h"
#include "core/view/request.h"

namespace cardroom {

// Where no plan lies within one patience, the next is this many times as long.
inline constexpr int kPatienceFactor = 10;

// Whether a leaving pod may still be there when the patience with it has run out. One that is due within a
// further tenth does not count, since the victims of another plan would take about as long.
inline bool Outlasts(absl::Duration patience, absl::Time leaving_since, absl::Time deadline, absl::Time now) {
  return deadline > std::max(now, std::min(leaving_since, now) + patience) + patience / 10;
}

// Whether the pod has been terminating for Settings::max_wait, and is not about to go.
inline bool IsLingering(const Pod& pod, const Settings& settings, absl::Time now) {
  return pod.deadline && pod.terminating_since + settings.max_wait <= now &&
         Outlasts(settings.max_wait, pod.terminating_since, *pod.deadline, now);
}

bool AwaitsLingeringPod(const Request& request, const Decision& plan);

// The least patience with which a search allows the plan.
absl::Duration PatienceFor(const Request& request, const Decision& plan);

inline bool ReliesOnSlowPod(const Request& request, const Decision& plan) {
  return PatienceFor(request, plan) > request.settings.max_wait;
}

}  // namespace cardroom
