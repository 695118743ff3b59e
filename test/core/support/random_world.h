// Small seeded clusters that are nearly full, for checking against brute force.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "test/core/support/world.h"

namespace cardroom::testing {

// How many a property test tries: CARDROOM_SEEDS, or else 1,000.
int Seeds();

class Dice {
 public:
  explicit Dice(uint64_t seed) : random_(seed) {}

  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool Percent(int chance) { return Between(1, 100) <= chance; }
  template <typename T>
  T OneOf(std::initializer_list<T> values) {
    return values.begin()[Between(0, static_cast<int>(values.size()) - 1)];
  }

 private:
  std::mt19937_64 random_;
};

// Shared and plain nodes, some short of CPU, memory or pod slots, and some that are copies of each other.
// Their pods are on one or several cards or none, under budgets, in rigid, elastic and linked gangs and in
// jobs, protected or terminating. Nothing is over-committed, and nothing is pending.
World RandomWorld(Dice& dice);

// Gives the running pods ages from none to beyond the cap, checkpoints and ReplicaSets, and varies their
// prices.
void AddRandomAges(Dice& dice, World& world);

// Gives the nodes an allocatable count, which some are short of. Some rest or are on probation, and some pods
// had an init container with more cards than they have now.
void AddRandomKubelets(Dice& dice, World& world);

// What tenants do: long grace periods, budgets that overlap, unready and pending pods, and one-way links.
void AddRandomTenants(Dice& dice, World& world);

// Moves some running pods to another namespace, and gives the pending ones a ResourceQuota, a queue, an
// ElasticQuota or several, each close to what is in use. Call it last.
void AddRandomQuotas(Dice& dice, World& world);

// Gives most running pods a controller and a replacement that asks for what they hold, and adds small nodes
// with the label "spare" that have room for a few.
void AddRandomControllers(Dice& dice, World& world);

// A pending pod: whole GPUs, or several containers of every kind, on several cards.
PodBuilder RandomPending(Dice& dice, const std::string& name, int32_t priority);

// Adds a pending gang, or two linked ones, with unlike members, roles and members above the minimum.
void AddRandomGang(Dice& dice, World& world);

}  // namespace cardroom::testing
