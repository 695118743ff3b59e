// Looks up the ResourceClaims and DeviceClasses that the members of a request name.
#pragma once

#include "core/cluster/rule_lookup.h"
#include "core/view/request.h"

namespace cardroom {

// Sets each member's `devices`. A member whose claims cannot be allocated gets an entry in `refusals`.
RuleLookup LookUpDevices(absl::Span<Member> members, const Store& store, const Ledger& ledger);

// Keeps the members that share a claim which is not allocated yet on one node.
void GatherSharers(Request& request);

// Whether the members' claims, and the classes of those, are still as the request has them.
bool DevicesStand(const Request& request, const Store& store, const Ledger& ledger);

}  // namespace cardroom
