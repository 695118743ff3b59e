#include "core/usage/free_parts.h"

#include <algorithm>

namespace cardroom {
namespace {

// What nobody has of a partitioned card, and no free partition covers.
FreeAmount UncoveredOf(const DeviceTable& table, const UnitState& card) {
  const int64_t taken = card.used.share + std::max<int64_t>(card.held.share - card.terminating.share, 0);
  const int64_t share = 1000 - taken - card.free.share;
  int32_t smallest = 1000;
  for (const int32_t device : card.unit->devices) smallest = std::min(smallest, table.devices[device].share);
  // The shares of partitions that fill a card need not add up to exactly all of it.
  if (2 * share < smallest) return {};
  return {share, card.capacity.memory * share / 1000};
}

Cause LackOnSharedCard(const UnitState& card, const SmallRequest& small) {
  const bool has_cores = card.used.cores + card.held.cores > 0;
  if (has_cores && card.free.cores < small.cores) return Cause::kCardCores;
  return card.free.share < small.memory_part ? Cause::kCardMemory : Cause::kFits;
}

}  // namespace

void AddFreeParts(const DeviceTable& table, const UnitState& card, const SmallRequest& small,
                  std::vector<FreePart>& parts) {
  FreePart part{.model = card.model,
                .idle = int{card.vacant()},
                .free = {card.largest_free.memory, static_cast<int32_t>(card.largest_free.cores), 1},
                .amount = {card.free.share, card.free.memory},
                .unit = &card};
  if (card.vacant()) {
    part.amount = {card.capacity.share, card.capacity.memory};
    return parts.push_back(part);
  }
  if (!card.partitioned()) part.lack = LackOnSharedCard(card, small);
  if (part.amount.share > 0) parts.push_back(part);
  if (const FreeAmount rest = card.partitioned() ? UncoveredOf(table, card) : FreeAmount{}; rest.share > 0) {
    parts.push_back({.model = card.model,
                     .amount = rest,
                     .lack = Cause::kCardSlices,
                     .takes_a_pod = false,
                     .unit = &card});
  }
}

}  // namespace cardroom
