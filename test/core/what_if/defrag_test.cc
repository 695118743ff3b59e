// Seeded random clusters, against brute force. CARDROOM_SEEDS sets how many.
#include <gtest/gtest.h>

#include "test/core/support/random_world.h"
#include "test/core/what_if/brute_force_moves.h"

namespace cardroom::testing {
namespace {

enum class Goal : uint8_t { kPod, kPodWithRules, kGang };

World WorldForMoves(int seed, Goal goal) {
  Dice dice(seed);
  World world = RandomWorld(dice);
  world.settings.hard_budgets = true;
  world.policies.clear();
  AddRandomAges(dice, world);
  AddRandomControllers(dice, world);
  PodBuilder pod = dice.Percent(50) ? PodBuilder("p0", 1000).WantingWhole(dice.Between(1, 2))
                                    : RandomPending(dice, "p0", 1000);
  pod.WithPending([](PendingSpec& spec) {
    spec.node_selector = {{{"spare", Requirement::Op::kDoesNotExist}}};
  });
  if (goal == Goal::kGang) {
    world.gangs.push_back({.key = "p", .minimum = 2});
    pod.InGang("p");
    world.pods.push_back(PodBuilder(pod).With([](Pod& second) { second.name = second.uid = "p1"; }));
  }
  world.pods.push_back(pod);
  for (Pod& each : world.pods) {
    if (goal == Goal::kPodWithRules && dice.Percent(20)) each.terms = {Term(dice.OneOf({"x", "y"}), kHost)};
  }
  return world;
}

struct Tally {
  int possible = 0;  // The brute force has moves.
  int cheapest = 0;  // And the search found ones as cheap.
  int impossible = 0;
  int proven_impossible = 0;
};

void CompareWithBruteForce(const World& world, Tally& tally) {
  Cluster cluster = world.Load();
  const PodPtr goal = cluster.store().FindPod("ns", "p0");
  const Defrag defrag = PlanDefrag(cluster, kNow, goal);
  const Decision& decision = defrag.decision;
  BruteForce victims(world);
  if (victims.Fits({}, true)) {
    ASSERT_TRUE(decision.has_plan() && defrag.moves.empty()) << Summary(decision);
    return;
  }
  BruteForceMoves brute_force(world);
  const std::optional<Cost> cheapest = brute_force.Cheapest();
  ++(cheapest ? tally.possible : tally.impossible);
  if (!decision.has_plan()) {
    ASSERT_FALSE(decision.proven_optimal && cheapest) << decision.reason();
    tally.proven_impossible += int{decision.proven_optimal};
    return;
  }
  ASSERT_EQ(brute_force.Check(defrag), "") << Summary(decision);
  ASSERT_TRUE(cheapest) << Summary(decision);
  const BruteForce::Rank best = victims.RankOf(*cheapest);
  ASSERT_GE(victims.RankOf(decision.cost), best) << Summary(decision);
  ASSERT_LE(victims.RankOf(decision.proven_optimal ? decision.cost : decision.lower_bound), best)
      << Summary(decision);
  tally.cheapest += int{victims.RankOf(decision.cost) == best};

  // It has put everything back.
  ASSERT_EQ(Summary(PlanDefrag(cluster, kNow, goal).decision), Summary(decision));
}

class DefragBruteForceTest : public ::testing::TestWithParam<Goal> {};

TEST_P(DefragBruteForceTest, MovesWorkAndAreTheCheapest) {
  Tally tally;
  for (int seed = 0; seed < Seeds(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    ASSERT_NO_FATAL_FAILURE(CompareWithBruteForce(WorldForMoves(seed, GetParam()), tally));
  }
  std::cout << tally.cheapest << " of " << tally.possible << " are the cheapest; " << tally.proven_impossible
            << " of " << tally.impossible << " are proven impossible\n";
  EXPECT_GT(tally.possible, Seeds() / 20);
  // The others would need a pod to go where the placement policy does not put it.
  EXPECT_GT(tally.cheapest, tally.possible * 9 / 10);
  EXPECT_GT(tally.proven_impossible, tally.impossible * 8 / 10);
}

INSTANTIATE_TEST_SUITE_P(Goals, DefragBruteForceTest,
                         ::testing::Values(Goal::kPod, Goal::kPodWithRules, Goal::kGang));

}  // namespace
}  // namespace cardroom::testing
