// The node that comes closest to holding a pod, and what it lacks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/fit/node_verdicts.h"

namespace cardroom {

struct NearestMiss {
  std::string node;
  std::string text;  // Such as "needs 8000 MiB; the roomiest card has 6000".
};

// For request.members[member], whose `verdicts` these are. Nothing if it fits, or if there is no node. A node
// that lacks only room comes closest. Of the others, the one with the fewest things in the way does.
std::optional<NearestMiss> FindNearestMiss(const Request& request, int member,
                                           const std::vector<Verdict>& verdicts);

}  // namespace cardroom
