// Takes up a reservation that an earlier process stored, trusting none of it.
#pragma once

#include "core/cluster/cluster.h"

namespace cardroom {

// Give its gang, created and expires, and its plan with each placement's pod, node, cards and awaited pods
// and each victim's pod and group. Leave out pods that are gone. Its cost, bound and proof stay as given;
// with no cost, it is that of the victims left. All else is checked again: the cards must serve the pod's
// request, and victims that still run must be allowed. kFailedPrecondition, saying why, if it no longer
// stands; then nothing has changed.
absl::StatusOr<ReservationPtr> RestoreReservation(Reservation stored, absl::Time now, Cluster& cluster);

}  // namespace cardroom
