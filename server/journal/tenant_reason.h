// A decision's reason as the owner of its pod may read it.
#pragma once

#include <string>
#include <string_view>

#include "core/model/decision.h"

namespace cardroom::server {

// As Plan::reason, without the names, the number or the cost of pods outside `ns`.
std::string ReasonForTenant(const Plan& plan, std::string_view ns);
// The same, once room is held for the plan.
std::string ReasonForHolder(Plan plan, std::string_view ns);

}  // namespace cardroom::server
