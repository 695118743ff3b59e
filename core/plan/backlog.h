// What would happen to every pending pod.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "core/cluster/cluster.h"

namespace cardroom {

struct BacklogEntry {
  PodPtr pod;
  // Members that make up a gang's minimum share one decision; Decision::Find gives each its placement.
  DecisionPtr decision;
  std::string gang;  // "namespace/name" if the decision is a gang's.
};

// Decides for the pending GPU pods and their gangs by priority, then those of begun jobs first, then by age
// and name, and commits each plan, so that each sees the room held for those before it and their victims as
// terminating. A pod that has a reservation already reports that. Gated and terminating pods are left out.
//
// It changes `cluster`, so pass a copy of one that is in use. `visit` returns false to stop.
// `restrict` may tighten each request before it is decided.
void PlanBacklog(
    Cluster& cluster, absl::Time now, absl::FunctionRef<bool(const BacklogEntry&)> visit,
    absl::FunctionRef<void(Request&)> restrict = [](Request&) {});

}  // namespace cardroom
