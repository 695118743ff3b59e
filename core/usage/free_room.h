// What is left of the cards: what is idle, what is stranded, and the largest request that would fit.
//
// Free room is stranded if nine in ten of the cluster's GPU pods could not use it, for lack of one thing:
// memory, cores, a slot or a MIG placement on the card, or further cards, CPU, memory or a pod slot on its
// node.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/usage/usage.h"

namespace cardroom {

// Free memory of cards.
struct FreeAmount {
  int64_t share = 0;  // Thousandths of a card.
  int64_t memory = 0;
};

struct LargestFit {
  const NodeState* node = nullptr;
  int64_t cards = 0;
  Load each;
};

struct ModelRoom {
  int64_t cards = 0;
  int64_t idle = 0;
  int64_t unusable = 0;
  int64_t nodes = 0;
  int64_t free_nodes = 0;
  FreeAmount partly_free;
  std::map<Cause, FreeAmount> stranded;
  LargestFit whole_cards;
  LargestFit part_of_card;
};

struct StrandedCard {
  const NodeState* node = nullptr;
  int32_t index = -1;  // Card::index, or -1 for counted devices.
  Cause cause = Cause::kFits;
  FreeAmount amount;
  std::string_view unit;  // DeviceTable::Unit::id, for a card that a DRA driver publishes.
};

struct FreeRoom {
  std::map<std::string_view, ModelRoom> models;
  std::vector<StrandedCard> stranded;  // By node.
};

// For a card whose parts come only in fixed sizes: the largest of those within so much memory, or 0.
using FixedSize = absl::FunctionRef<std::optional<int64_t>(const Card& card, int64_t memory)>;

// Of the nodes that `nodes` matches. The result points into `view`.
FreeRoom FindFreeRoom(const View& view, const Selector& nodes, const std::vector<GpuUser>& users,
                      FixedSize fixed_size);

// Such as "its node has too little CPU left".
std::string_view DescribeStranding(Cause cause);

}  // namespace cardroom
