// Affinity, spread, volumes and domains, for the brute force.
#pragma once

#include "test/core/support/brute_force_quotas.h"

namespace cardroom::testing {

// With `at_once`, the one placed pod starts now, so a terminating pod still satisfies its affinity.
bool RulesHold(const World& world, const Outlook& outlook, bool at_once);

}  // namespace cardroom::testing
