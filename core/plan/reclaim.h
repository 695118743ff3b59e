// The search for a request that may reclaim its team's guarantee.
#pragma once

#include "absl/functional/function_ref.h"
#include "core/view/request.h"

namespace cardroom {

// The best plan that `search` finds for any of the ways to reclaim, within its quotas.
Decision WithinTeams(const Request& request, absl::FunctionRef<Decision(const Request&)> search);

}  // namespace cardroom
