// The pod that a controller creates in the place of one that was evicted.
#pragma once

#include "core/model/pod.h"

namespace cardroom {

// Whether it is known to. Others, such as Argo's and Spark's, may let a pod that is evicted fail its work.
bool ReplacesItsPods(const Controller& controller);

// It is pending, and has the old pod's name and UID. `evicted.replacement` must be set.
Pod ReplacementOf(const Pod& evicted, absl::Time now);

}  // namespace cardroom
