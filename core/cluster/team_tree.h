// Puts the teams' quotas together, and finds where they contradict each other.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "core/view/teams.h"

namespace cardroom {

using TeamQuotas = std::map<std::pair<std::string, bool>, TeamQuota>;  // By `object` and `of_koordinator`.

TeamTree BuildTeamTree(const TeamQuotas& quotas);

}  // namespace cardroom
