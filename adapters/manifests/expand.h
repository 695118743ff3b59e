// Expands workloads to the pods and groups that their controllers would create. It needs no cluster.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "adapters/manifests/workload.h"

namespace cardroom::manifests {

inline constexpr int64_t kMaxNewPods = 10'000;
inline constexpr int64_t kMaxNewPodBytes = int64_t{64} << 20;  // Of all, as JSON.
inline constexpr size_t kMaxTemplates = 100;                   // In one list of a workload.

struct Surroundings {
  const std::vector<Object>& runtimes;
  const std::vector<std::string>& volcano_schedulers;
};

struct Expansion;

struct WorkloadKind {
  std::string_view group;
  std::string_view name;
  std::string_view members;  // Beside those of every object, as for ParseMembers.
  void (*expand)(Expansion&);
};

const std::vector<WorkloadKind>& WorkloadKinds();

// The objects are the workloads that ReadFiles gave, and must outlive the result. No pod is made before the
// limits above are known to hold.
absl::StatusOr<std::vector<Workload>> Expand(const std::vector<Object>& objects,
                                             const Surroundings& surroundings);

}  // namespace cardroom::manifests
