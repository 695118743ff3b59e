// A reservation as it is stored in the cluster, so that it outlasts the server.
//
// Each pod of the reservation carries its own part, as JSON in the message of a condition in its status,
// which a tenant cannot write. The victims are dealt out among the parts, so that none grows with the gang.
// A tenant can read it, so it knows the pods of other namespaces by their UIDs alone.
#pragma once

#include <string>
#include <vector>

#include "server/state/state.h"

namespace cardroom::server {

// One record for each hold, in order.
std::vector<std::string> WriteHoldRecords(const Reservation& reservation, const Grounds& grounds);

// Takes up the reservations that the pending pods carry, oldest first, if they still stand. A record that
// is unreadable, of another version or without its gang's other parts is dropped. Either is journalled.
void RestoreHolds(WritableState& state);

}  // namespace cardroom::server
