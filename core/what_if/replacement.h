// The pod that a controller creates in the place of one that was evicted.
#pragma once

#include "core/model/pod.h"

namespace cardroom {

// It is pending, and has the old pod's name and UID. `evicted.replacement` must be set.
Pod ReplacementOf(const Pod& evicted, absl::Time now);

}  // namespace cardroom
