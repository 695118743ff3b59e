// Why a pod is pending, for people.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fit/node_verdicts.h"
#include "core/model/decision.h"
#include "core/plan/nearest_miss.h"
#include "core/view/request.h"

namespace cardroom {

struct NotedPod {
  PodPtr pod;
  std::string reason;
};

struct Explanation {
  Decision decision;
  std::vector<NodeGroup> groups;            // The nodes that came closest first.
  std::optional<NearestMiss> nearest_miss;  // Unless it fits now.
  // The cheapest plan that spares at least one of the decision's victims (of the first 16).
  std::optional<Decision> runner_up;
  std::string decided_by;  // Such as "highest victim priority: 10 against 50".
  // Pods that cannot be victims, or only beyond a budget, on the nodes that lack nothing but room. By name.
  std::vector<NotedPod> protected_pods;
  // Possible victims whose checkpoint time does not count. By name.
  std::vector<NotedPod> ignored_checkpoints;
};

// The decision is for the whole request; the nodes are judged for request.members[member].
// With `nodes_only`, nothing after the nearest miss is filled in.
Explanation Explain(const Request& request, int member = 0, bool nodes_only = false);

}  // namespace cardroom
