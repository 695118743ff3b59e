// How far a request stays within its team's guarantee, which is how far it may reclaim.
//
// What a pod takes may depend on its node, as where it asks for an amount of memory and the cards differ. So
// it may stay within a guarantee on some nodes only.
#pragma once

#include <vector>

#include "core/view/request.h"

namespace cardroom {

// The requests whose plans together are all that the teams allow. The first has the rights that hold wherever
// its members go. Each later one reclaims further, and has what is left of the guarantees among its quotas.
std::vector<Request> WaysToReclaim(const Request& request);

// Where a node has cards of several sizes, a member counts as on the smallest that it may get. These are the
// sizes above such a smallest card, ascending, to be tried as TeamStanding::least_card_memory.
std::vector<int64_t> LargerCardSizes(const Request& request);

// The request with the widest rights that some plan of it may have. For saying why, and for checking victims.
Request WithWidestReclaim(const Request& request);

// Whether the request may take room and still be within its team's guarantee.
bool WithinGuarantee(const Request& request);

}  // namespace cardroom
