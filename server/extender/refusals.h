// Sorts candidate nodes by how a pod stands with them.
#pragma once

#include <string>
#include <vector>

#include "core/fit/node_verdicts.h"
#include "server/state/question.h"

namespace cardroom::server {

inline constexpr NodeId kUnknownNode = -1;

// Nodes that are refused for one reason, as positions in the list of candidates.
struct RefusedNodes {
  std::string cause;
  std::string reason;
  bool eviction_could_help = false;
  std::vector<int32_t> positions;
  bool lacks_room = false;  // As opposed to being the wrong kind of node.
};

struct SortedNodes {
  std::vector<int32_t> fitting;
  std::vector<RefusedNodes> refused;
};

// For the request's only member, as things are now.
SortedNodes SortNodes(const Request& request, const std::vector<NodeId>& candidates);

// Why a scheduler gets none of the nodes that it offered. While room is held some are
// refused as resolvable, because that keeps the pod's nomination.
std::vector<RefusedNodes> RefuseOffer(const Answer& answer, const Question& question, const Offer& offer);

}  // namespace cardroom::server
