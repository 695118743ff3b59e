#include "core/what_if/drain.h"

#include <gtest/gtest.h>

#include <map>

#include "test/core/support/brute_force.h"
#include "test/core/support/random_world.h"

namespace cardroom::testing {
namespace {

std::vector<Pod> RunningPods(const World& world, const Cluster& cluster) {
  std::vector<Pod> pods;
  for (const Node& node : world.nodes) {
    for (const PodPtr& pod : cluster.store().PodsOn(node.name)) pods.push_back(*pod);
  }
  return pods;
}

void CheckFate(const DrainedPod& drained, const Cluster& after) {
  const PodPtr now = after.store().FindPod("ns", drained.pod->name);
  ASSERT_EQ(now == nullptr, drained.fate == Fate::kNotRecreated);
  if (now == nullptr) return;
  const bool remains = drained.fate == Fate::kBlocked || drained.fate == Fate::kStays;
  ASSERT_EQ(now->node, remains ? "n0" : drained.node);
  ASSERT_NE(drained.node, "n0");
  ASSERT_EQ(drained.node.empty(), drained.fate != Fate::kMoves);
}

// Unless a preemption goes beyond it, a budget loses no more than it allows, and blocks only once it has.
void CheckBudget(const Budget& budget, const Drain& drain, bool only_one) {
  int down = 0;
  bool blocks = false;
  for (const DrainedPod& drained : drain.pods) {
    if (!budget.selector.Matches(drained.pod->labels)) continue;
    down += int{drained.fate == Fate::kNoPlace || drained.fate == Fate::kNotRecreated};
    blocks = blocks || drained.fate == Fate::kBlocked;
  }
  ASSERT_LE(down, budget.allowed) << budget.name;
  ASSERT_EQ(std::ranges::count(drain.budgets, "ns/" + budget.name, &BlockingBudget::name), int{blocks});
  ASSERT_TRUE(!blocks || !only_one || down == budget.allowed) << budget.name;
}

TEST(DrainTest, EveryPodIsAccountedForAndNothingIsOverCommitted) {
  std::map<Fate, int> fates;
  for (int seed = 0; seed < Seeds(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Dice dice(seed);
    World world = RandomWorld(dice);
    AddRandomControllers(dice, world);
    Cluster cluster = world.Load();
    const Drain drain = PlanDrain(cluster, kNow, {.nodes = {"n0"}});

    ASSERT_EQ(OverCommitment(world.nodes, RunningPods(world, cluster)), "");
    for (const Pod& pod : world.pods) {
      const PodPtr now = cluster.store().FindPod("ns", pod.name);
      const bool touched = pod.node == "n0" || now == nullptr || now->node != pod.node;
      const auto listed =
          std::ranges::count(drain.pods, pod.name, [](const DrainedPod& p) { return p.pod->name; });
      ASSERT_TRUE(pod.deadline || !touched || listed == 1) << pod.name;
    }
    for (const DrainedPod& drained : drain.pods) {
      ASSERT_NO_FATAL_FAILURE(CheckFate(drained, cluster)) << drained.pod->name;
      ++fates[drained.fate];
    }
    if (std::ranges::any_of(drain.entries,
                            [](const BacklogEntry& e) { return !e.decision->victims.empty(); }))
      continue;
    for (const Budget& budget : world.budgets)
      ASSERT_NO_FATAL_FAILURE(CheckBudget(budget, drain, world.budgets.size() == 1));
  }
  for (const Fate fate : {Fate::kMoves, Fate::kNoPlace, Fate::kNotRecreated, Fate::kBlocked, Fate::kStays})
    EXPECT_GT(fates[fate], Seeds() / 50);
}

}  // namespace
}  // namespace cardroom::testing
