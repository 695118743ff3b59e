// Filter and Score in one pass: how one pod stands with every node, as things are now.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/view/request.h"

namespace cardroom {

// A stable word for programs, such as "CARD_MEMORY".
std::string_view Name(Cause cause);

struct Verdict {
  Cause cause = Cause::kNotCandidate;
  // It would fit if the terminating pods and every pod that may be its victim were gone.
  bool eviction_could_help = false;
  // If it fits: 0 to 100, and higher is better. The NodePolicy says which nodes score higher.
  // Where they apply, PreferNoSchedule taints weigh three times as much as that and
  // preferred node affinity twice as much, as in kube-scheduler. Where the pod has wishes about other pods,
  // or they about it, the policy only decides between nodes that are liked equally.
  float score = 0;
  CardMask cards = 0;  // If it fits: the cards that it would get.
};

// Verdicts by NodeId for request.members[member], taken alone. Does not look at `refusal`.
std::vector<Verdict> JudgeNodes(const Request& request, int member = 0);

// The same without `score` and `cards`, which is quicker.
std::vector<Verdict> JudgeFit(const Request& request, int member = 0);

// A verdict in words. Equal for nodes with the same trouble: it holds no node's name and no amounts.
// It does name a pod whose cards are unknown, where that pod may be what is in the way.
std::string Describe(Cause cause, const NodeState& node);
// Whether Describe says more than the cause's own text.
bool HasDetail(Cause cause, const NodeState& node);

// Names the pods on the node whose cards are unknown; empty if there are none.
std::string DescribeDoubt(const NodeState& node);

struct NodeGroup {
  Cause cause = Cause::kFits;
  std::string reason;
  std::vector<std::string> nodes;  // By name.
  int eviction_could_help = 0;     // On how many of them.
};

// The nodes with equal descriptions, those that came closest first.
std::vector<NodeGroup> GroupNodes(const View& view, const std::vector<Verdict>& verdicts);

}  // namespace cardroom
