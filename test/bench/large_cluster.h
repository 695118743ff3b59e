// Large seeded clusters for benchmarks.
#pragma once

#include "test/core/support/random_world.h"

namespace cardroom::testing {

inline constexpr int64_t kLargeCardMib = 81920;

struct ClusterShape {
  int nodes = 0;
  bool full = true;     // Else each card is filled to a random level.
  bool gangs = false;   // A third of the GPU pods are in gangs of 2 to 16 on nearby nodes; a third of those
                        // are elastic.
  bool budgets = true;  // A tenth of the pods are under one of 200 budgets, which allow 0 to 2 evictions.
  uint64_t seed = 1;
};

// Nodes of 8 cards of 80 GiB and 96 CPUs with about 20 pods each: 18 on cards, of 4 GiB up to whole cards and
// some on two, and 2 with no GPU. Priorities are 0, 10, 50, 100 and 1000.
World LargeCluster(const ClusterShape& shape);

// A pod that asks for one of the sizes that the cluster's own pods have, on one, two or four cards.
PodBuilder TypicalPending(Dice& dice, int32_t priority);

}  // namespace cardroom::testing
