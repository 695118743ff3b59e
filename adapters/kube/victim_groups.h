// Jobs that die with one pod although they declare no gang, told by their pods' labels.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace cardroom::kube {

// Every member is essential, so that taking it costs the whole group, but for those in a spare role and the
// workers of an elastic torchrun job.
struct VictimGroupRule {
  std::string name;
  // Pods of one namespace that have all of these labels, with equal values, are one group.
  std::vector<std::string> labels;
  std::string role_label;
  std::vector<std::string> spare_roles;  // Values of `role_label`.

  bool operator==(const VictimGroupRule&) const = default;
};

// For Kubeflow's operators, LeaderWorkerSet, Ray and JobSet, on which Kubeflow Trainer builds.
std::vector<VictimGroupRule> DefaultVictimGroups();

// InvalidArgument names the first rule that is incomplete or has another's name.
absl::Status Validate(const std::vector<VictimGroupRule>& rules);

}  // namespace cardroom::kube
