// Cards that state no memory.
#pragma once

#include "cardroom/v1/cluster.pb.h"

namespace cardroom::report {

// Such a card, as Biren's, is listed with 1 MiB for each slot, which is no amount to show to a person.
inline bool HasOnlySlots(const v1::Card& card) {
  return !card.family().empty() && card.driver().empty() &&
         card.capacity().memory_bytes() == int64_t{card.capacity().slot_count()} << 20;
}

}  // namespace cardroom::report
