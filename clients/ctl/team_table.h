// The teams of a usage, for people.
#pragma once

#include "clients/ctl/commands.h"

namespace cardroom::ctl {

// The tree with a row for each vendor, and then the broken quotas. Nothing if there are no teams.
void PrintTeams(const Context& context, const v1::GetUsageResponse& usage);

}  // namespace cardroom::ctl
