#include "core/cluster/suppose.h"

#include <gtest/gtest.h>

#include "core/plan/planner.h"
#include "test/core/support/brute_force.h"
#include "test/core/support/random_world.h"

namespace cardroom::testing {
namespace {

struct Plans {
  std::vector<Request> requests;
  std::vector<DecisionPtr> decisions;
};

// Each supposes those before it.
Plans IndependentPlans(Dice& dice, Cluster& cluster) {
  Plans plans;
  for (int i = 0; i < 4; ++i) {
    const auto pod = std::make_shared<const Pod>(RandomPending(dice, "p" + std::to_string(i), 100));
    Request request = Suppose(cluster.RequestFor(pod, kNow), plans.decisions);
    auto plan = std::make_shared<const Decision>(Decide(request));
    if (!plan->has_plan() ||
        std::ranges::any_of(plans.decisions, [&](const auto& d) { return DependsOn(*plan, *d); }))
      continue;
    plans.requests.push_back(std::move(request));
    plans.decisions.push_back(std::move(plan));
  }
  return plans;
}

TEST(SupposeTest, AnyOfThePlansCanBeCarriedOutAloneAndAllTogether) {
  int with_several = 0;
  for (int seed = 0; seed < 500 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    World world = RandomWorld(dice);
    world.policies.clear();
    Cluster cluster = world.Load();
    const Plans plans = IndependentPlans(dice, cluster);
    BruteForce::Names victims;
    std::vector<Pod> after = world.pods;
    for (size_t i = 0; i < plans.decisions.size(); ++i) {
      const Decision& plan = *plans.decisions[i];
      EXPECT_TRUE(Cluster(cluster).Commit(plans.requests[i], plan, kNow).ok());
      for (const Victim& victim : plan.victims) EXPECT_TRUE(victims.insert(victim.pod->name).second);
      for (const PodPtr& gone : plan.placements[0].awaited)
        std::erase_if(after, [&](const Pod& pod) { return pod.uid == gone->uid; });
      after.push_back(Bound(plan.placements[0]));
    }
    EXPECT_EQ(OverCommitment(world.nodes, after), "");
    world.pods.push_back(RandomPending(dice, "p", 100));
    EXPECT_TRUE(BruteForce(world).Allowed(victims));
    with_several +=
        int{std::ranges::count_if(plans.decisions, [](const auto& d) { return !d->victims.empty(); }) > 1};
  }
  EXPECT_GT(with_several, 50);
}

}  // namespace
}  // namespace cardroom::testing
