// Two common ways to choose victims, to compare Cardroom's planner with.
//
// Both see single cards, and room that is on its way or held for a lower priority, as Cardroom does. Both
// work out victims for every node, then take the node by kube-scheduler's order: the lowest highest priority,
// the fewest victims, the lowest sum of priorities, the latest start. A gang is placed member by member, and
// evicts nobody unless all fit. Neither knows that a victim may take a gang down with it.
#pragma once

#include <vector>

#include "clients/simulate/workload.h"
#include "core/view/view.h"

namespace cardroom::simulate {

enum class Baseline : uint8_t {
  // Evict the lowest priority first, and of that the youngest, until the pod fits. Pods that free nothing
  // that is still short are passed over.
  kLowestFirst,
  // kube-scheduler's: remove all of lower priority, then give back those that still fit, the highest and
  // oldest first.
  kGiveBack,
};

struct Preemptor {
  Task task;
  int members = 1;
  int32_t priority = 0;
};

// The view must be of ClusterOf(machines).
bool FitsOnceAllLowerAreGone(const View& view, const std::vector<Machine>& machines,
                             const Preemptor& preemptor, const std::vector<NodeId>& barred);

// Empty if it does not fit even then.
std::vector<PodPtr> ChooseVictims(Baseline baseline, const View& view, const std::vector<Machine>& machines,
                                  const Preemptor& preemptor);

}  // namespace cardroom::simulate
