// Checks the plans whose victims have not gone yet against the teams as they stand.
#pragma once

#include <optional>
#include <string>

#include "core/cluster/ledger.h"
#include "core/view/view.h"

namespace cardroom {

struct LapsedPlan {
  ReservationId id = 0;
  std::string reason;
};
// The newest reservation whose evictions are still to be made, and which the teams no longer allow.
std::optional<LapsedPlan> FindLapsedPlan(const View& view, const Ledger& ledger);

}  // namespace cardroom
