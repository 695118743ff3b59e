// Clusters too large for brute force, built around a plan that is known to exist.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "core/plan/planner.h"
#include "test/core/support/brute_force.h"
#include "test/core/support/random_world.h"

namespace cardroom::testing {
namespace {

constexpr int kCards = 4;
constexpr int kCardMib = 16000;
constexpr int kGroups = 12;
constexpr int kApps = 5;

struct Limits {
  const char* name = "";
  bool max_victims = false;
  bool hard_budgets = false;
  int kinds_of_cpus = 1;  // Among the members, which also have four sizes.
  int slack = 0;          // The percent of the freed room that no member needs.
};

// Full nodes, and a gang that fits once some chosen pods have gone. The limits allow no more than those.
class Planter {
 public:
  Planter(int seed, const Limits& limits)
      : dice_(seed), limits_(limits), doomed_groups_(kGroups), use_(kApps) {
    for (int group = 0; group < kGroups; ++group) doomed_groups_[group] = dice_.Percent(25);
    for (int nodes = dice_.Between(4, 20); nodes > 0; --nodes) AddNode();
    for (int group = 0; group < kGroups; ++group)
      world_.gangs.push_back({.key = absl::StrCat("v", group), .minimum = 99});
    world_.gangs.push_back({.key = "job", .minimum = members_});
    for (int app = 0; app < kApps; ++app) world_.budgets.push_back(BudgetFor(absl::StrCat(app), use_[app]));
    world_.settings.hard_budgets = limits.hard_budgets;
    if (limits.max_victims) world_.policies.push_back({.name = "few", .rules = {.max_victims = victims_}});
  }

  const World& world() const { return world_; }
  int members() const { return members_; }

 private:
  void AddNode() {
    world_.nodes.push_back(SharedNode(absl::StrCat("n", world_.nodes.size()), kCards));
    const int chance = dice_.OneOf({0, 30, 70});
    for (int card = 0; card < kCards; ++card) {
      int freed = 0;
      for (int left = kCardMib, mib = 0; left > 0; left -= mib) {
        mib = std::min(left, dice_.OneOf({4000, 8000, 8000, 16000, 16000}));
        if (AddRunning(card, mib, chance)) freed += mib;
      }
      while (freed >= 4000) {
        const int mib = std::min(dice_.OneOf({4000, 5000, 8000, 16000}), freed / 4000 * 4000);
        freed -= mib;
        if (dice_.Percent(limits_.slack)) continue;
        world_.pods.push_back(PodBuilder(absl::StrCat("p", members_++), 100)
                                  .Wanting(mib)
                                  .Cpus(dice_.Between(1, limits_.kinds_of_cpus))
                                  .InGang("job"));
      }
    }
  }

  // Returns whether it is a victim of the planted plan.
  bool AddRunning(int card, int mib, int chance) {
    PodBuilder pod(absl::StrCat("r", world_.pods.size()), dice_.OneOf({10, 20, 30}));
    pod.On(world_.nodes.back().name).Holding(card, mib);
    pod.With([&](Pod& p) { p.started = kNow - absl::Minutes(dice_.Between(0, 2000)); });
    bool doomed = dice_.Percent(chance);
    if (dice_.Percent(40)) {
      const int group = dice_.Between(0, kGroups - 1);
      pod.InGang(absl::StrCat("v", group));
      doomed = doomed_groups_[group];
    }
    if (dice_.Percent(90)) {
      const int app = dice_.Between(0, kApps - 1);
      pod.App(absl::StrCat(app));
      use_[app] += int{doomed};
    }
    victims_ += int{doomed};
    world_.pods.push_back(pod);
    return doomed;
  }

  Dice dice_;
  const Limits limits_;
  std::vector<bool> doomed_groups_;
  std::vector<int> use_;  // By budget.
  int victims_ = 0;
  int members_ = 0;
  World world_;
};

class PlantedPlanTest : public ::testing::TestWithParam<Limits> {};
INSTANTIATE_TEST_SUITE_P(With, PlantedPlanTest,
                         ::testing::Values(Limits{"MaxVictims", true}, Limits{"HardBudgets", false, true},
                                           Limits{"Both", true, true},
                                           Limits{"ManyKindsOfMembers", true, true, 6, 10}),
                         [](const auto& limits) { return limits.param.name; });

TEST_P(PlantedPlanTest, APlanIsFound) {
  std::vector<int> missed;
  int missed_without_solver = 0;
  for (int seed = 0; seed < 12 && !HasFailure(); ++seed) {
    const Planter planter(seed, GetParam());
    if (planter.members() == 0) continue;
    Cluster cluster = planter.world().Load();
    Request request = cluster.RequestFor(cluster.store().FindPod("ns", "p0"), kNow);
    const Decision decision = Decide(request);
    SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", decision.reason()));
    if (!decision.has_plan()) {
      EXPECT_FALSE(decision.proven_optimal);
      missed.push_back(seed);
      continue;
    }
    const BruteForce brute(planter.world());
    BruteForce::Names victims;
    for (const Victim& victim : decision.victims) victims.insert(victim.pod->name);
    EXPECT_EQ(brute.Check(decision), "");
    EXPECT_TRUE(brute.Allowed(victims));
    request.settings.solver_steps = 0;
    missed_without_solver += int{!Decide(request).has_plan()};
  }
  EXPECT_THAT(missed, ::testing::IsEmpty());
  EXPECT_GT(missed_without_solver, 0) << "these clusters no longer need the solver";
}

}  // namespace
}  // namespace cardroom::testing
