// Finds which of a request's members belong into one domain, and what the domains are.
#pragma once

#include "core/cluster/rule_lookup.h"

namespace cardroom {

// Sets Request::gatherings and each member's `gatherings`.
RuleFindings FindGatherings(const Store& store, const Ledger& ledger, Request& request);

// For View::network. The view must have its index.
std::vector<NetworkDomain> BuildNetwork(const RuleStore& rules, const View& view);

}  // namespace cardroom
