// What a pod's devices count for in its team, in units of kTeamCard.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/view/card_usage.h"
#include "core/view/node_state.h"

namespace cardroom {

// Some of a card's `capacity` bytes, and a percentage of its cores.
inline int64_t TeamAmountOnCard(int64_t capacity, int64_t memory, int32_t cores) {
  return std::max(TeamAmountOf(std::min(memory, capacity), capacity),
                  TeamAmountOf(std::min(cores, 100), 100));
}

// The most that the entries of a record come to at one moment, on whichever cards. `usage` is theirs.
int64_t TeamAmountOfCards(absl::Span<const CardUse> uses, const CardUsage& usage, const Inventory& gpus);

// `whole_gpus` is as in DevicesOf.
int64_t TeamAmountOfCounted(const Pod& pod, int64_t whole_gpus, const Inventory& gpus);

struct ClaimedCards {
  int64_t amount = 0;
  std::string_view driver;  // That of the first card.
  bool shared = false;

  // Adds one pod's part of a holding that so many pods have.
  void Add(const Holding& holding, int64_t pods, const DeviceTable& table);
};

}  // namespace cardroom
