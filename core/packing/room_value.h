// The tight policy: what free room is worth to the pods that are likely to come. A pod goes where it destroys
// the least worth. This is a heuristic, and only ever chooses among places that fit.
//
// In idle cards of the largest size, a node with free CPU and memory c and m and with k idle cards is worth
//
//   G * (1 - stranded(c / G) - stranded(m / G) - shut_out(c) - shut_out(m)) + together(k),
//
// where G is the sum over its cards of ValueTable::card at the card's level, times the Rate::weight of its
// kind.
//
// ValueTable::card comes from the dual of the cutting-stock problem "fit the mix into the fewest cards"
// (Gilmore and Gomory, 1961). The dual gives each size a price, and room is worth the dearest set of sizes
// that it holds. So room that only plentiful small pods fit is worth something, room that only rare ones fit
// is worth next to nothing, and every placement that is part of a best packing costs the same. The prices are
// found by iterative scaling on a smoothed problem, in a fixed number of rounds, each of which takes levels x
// sizes steps.
//
// The terms for CPU and memory follow the idea of FGD (Weng et al., "Beware of Fragmentation", USENIX ATC
// 2023): GPU beside too little CPU is as good as gone. All terms are tables, so no search loops over the mix.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/packing/workload_mix.h"
#include "core/view/view.h"

namespace cardroom {

// The tables for one size of card.
struct ValueTable {
  // Takes from `previous`, which may be null, what would come out the same.
  ValueTable(const WorkloadMix& learned, const ValueTable* previous);

  // The part of `cards` that is of use beside that much of each NodeResource resource. Negative if it is far
  // too little.
  float Usable(float cards, const std::array<float, kResourceCount>& resources) const {
    const float per_card = 1 / cards;
    float part = 1;
    for (int i = 0; i < kResourceCount; ++i) {
      const ResourceStep each(resources[i] * per_card);
      const float* at = &stranded[i][each.index];
      part -= at[0] + each.beyond * (at[1] - at[0]) + shut_out[i][ResourceStep(resources[i]).index];
    }
    return part;
  }

  // By number of idle cards on a node: what it adds that they are together. It rises as such nodes get rare.
  std::array<float, kMaxCardsPerNode + 1> Together(const IdleCards& idle) const;

  WorkloadMix mix;
  std::array<float, kIdleLevel + 1> card;  // By level, rising from 0 to 1.
  // By NodeResource and ResourceStep.
  std::array<std::array<float, kResourceSteps + 1>, kResourceCount> stranded = {};
  std::array<std::array<float, kResourceSteps>, kResourceCount> shut_out = {};
  float wide_cards_per_cpu;  // How many idle cards a thousandth of a CPU lets a pod of several cards use.
};

// Immutable once published.
struct RoomValues {
  struct Rate {
    std::shared_ptr<const ValueTable> table;
    // What such a card is worth: less if it holds less of the mix, more if it is scarce (see ScarcityFactor).
    float weight = 1;

    bool operator==(const Rate&) const = default;
  };

  // A kind that nothing was learned for is valued so that the fullest card wins.
  const Rate& Of(uint16_t kind) const { return kind < rates.size() ? rates[kind] : unlearned; }

  std::vector<Rate> rates;  // By position in View::card_kinds.
  Load largest;             // The capacity of the card with the most memory.
  Rate unlearned = Unlearned();

  static Rate Unlearned();
  bool operator==(const RoomValues&) const = default;
};

// `pressure` is the part of all demand that is tied to a kind of card, over its part of all free room.
float ScarcityFactor(float pressure);

}  // namespace cardroom
