// What would happen to every pending pod.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/cluster/cluster.h"

namespace cardroom {

struct BacklogEntry {
  PodPtr pod;
  // Members that make up a gang's minimum share one decision; Decision::Find gives each its placement.
  DecisionPtr decision;
  std::string gang;                       // "namespace/name" if the decision is a gang's.
  int32_t priority = 0;                   // The pod's, as ranked.
  std::optional<Outcome> outcome_before;  // Set by FindAffected in core/what_if.
};

struct BacklogOptions {
  std::function<void(Request&)> restrict;  // If set, it may tighten each request before it is decided.
  // If set, the UIDs of pods that do not exist yet, and that the question is about. They are planned even if
  // they want no GPU, their jobs count as complete, and planning ends once each has its answer.
  std::optional<absl::flat_hash_set<std::string>> new_pods;
  int64_t followers = 0;       // But so many more pods get their turn after the last of them.
  bool new_pods_only = false;  // No other pod has its turn before them.
};

// Decides for the pending GPU pods and their gangs by priority, then those of begun jobs first, then by age
// and name, and commits each plan, so that each sees the room held for those before it and their victims as
// terminating. A pod that has a reservation already reports that. Terminating pods are left out.
//
// It changes `cluster`, so pass a copy of one that is in use. `visit` returns false to stop.
void PlanBacklog(Cluster& cluster, absl::Time now, absl::FunctionRef<bool(const BacklogEntry&)> visit,
                 const BacklogOptions& options = {});

}  // namespace cardroom
