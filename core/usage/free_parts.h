// The pieces from which FindFreeRoom sums up a node's free room.
#pragma once

#include <string_view>
#include <vector>

#include "core/usage/device_units.h"
#include "core/usage/free_room.h"

namespace cardroom {

// Nine in ten GPU pods need at least this much of each thing.
struct SmallRequest {
  int64_t memory_part = 0;
  int64_t cores = 0;
  int64_t cards = 1;
  int64_t cpu = 0;
  int64_t node_memory = 0;
};

// What is free of one card, or of the counted devices of one name.
struct FreePart {
  std::string_view model;
  int position = -1;  // The card's, unless a DRA driver publishes it.
  int64_t idle = 0;   // How many whole cards or devices it is.
  Load free;
  FreeAmount amount;
  Cause lack = Cause::kFits;  // On the card itself.
  bool takes_a_pod = true;
  int64_t parts_at_once = 0;  // Of devices that are parts of cards: the most that one container can have.
  const UnitState* unit = nullptr;  // The card, if a DRA driver publishes it.
};

// Adds those of a usable card that a DRA driver publishes.
void AddFreeParts(const DeviceTable& table, const UnitState& card, const SmallRequest& small,
                  std::vector<FreePart>& parts);

}  // namespace cardroom
