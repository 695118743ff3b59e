// What members need of their quotas, and what can be had of those without a victim.
#pragma once

#include <vector>

#include "core/decision.h"
#include "core/sketch.h"

namespace cardroom {

// What one such member takes on that node. A percentage counts as of the largest card that it may use there.
QuotaAmounts QuotaNeedOn(const Request& request, const Ask& ask, const NodeState& node);

// What is left of each quota at that horizon.
QuotaAmounts QuotaRoomAt(const Search& search, Horizon horizon);

// What `need` lacks of `room`. Empty if nothing. A quota that is exceeded does not bar what needs none of it.
QuotaAmounts Shortfall(const QuotaAmounts& need, const QuotaAmounts& room);

// Makes the plan wait for the pods, and take over the holds, whose quota it needs, and notes what it relies
// on. Returns the position of a limit that it would still exceed, if there is one; the plan is of no use
// then.
std::optional<size_t> ClaimQuota(const Search& search, Decision& plan);

// Volcano places members one by one, and evicts only what each needs of its queue at that moment. This orders
// the seatings so that what is left of the queue goes to those whose victims give the least back.
void OrderForQueue(const Search& search, Sketch& sketch);

}  // namespace cardroom
