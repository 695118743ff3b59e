// Seeded clusters of teams, in which every victim comes back.
#include <gtest/gtest.h>

#include <deque>

#include "absl/strings/str_cat.h"
#include "core/plan/planner.h"
#include "test/core/support/random_teams.h"

namespace cardroom::testing {
namespace {

// Plans are carried out at once. A victim is created again as it was, and its gang with it.
class Rematch {
 public:
  explicit Rematch(int seed) : dice_(seed), world_(RandomWorld(dice_)) {
    AddRandomControllers(dice_, world_);
    std::erase_if(world_.nodes, [](const Node& node) { return node.name.starts_with("s"); });
    std::erase_if(world_.pods, [](const Pod& pod) { return pod.deadline.has_value(); });
    world_.pods.push_back(RandomPending(dice_, "p", 0));
    AddRandomTeams(dice_, world_);
    const int32_t priority = *world_.pods.back().priority;
    world_.pods.pop_back();
    for (int i = 0; i < 6; ++i) {
      waiting_.push_back(RandomPending(dice_, absl::StrCat("p", i), priority + dice_.OneOf({0, 0, 0, 1}))
                             .InTeam(dice_.OneOf({"a", "a", "b", "c"})));
    }
  }

  // False if it does not come to rest.
  bool Run() {
    constexpr int kMostTurns = 200;
    for (int turn = 0; turn < kMostTurns && !waiting_.empty(); ++turn) {
      const Pod pod = waiting_.front();
      waiting_.pop_front();
      if (const Decision decision = DecideFor(pod); decision.has_plan()) CarryOut(decision);
    }
    return waiting_.empty();
  }

  int reclaims() const { return reclaims_; }

 private:
  Decision DecideFor(const Pod& pod) const {
    std::vector<PodPtr> siblings;
    for (const Pod& other : waiting_) siblings.push_back(std::make_shared<const Pod>(other));
    return Decide(world_.Load().RequestFor(std::make_shared<const Pod>(pod), kNow, siblings));
  }

  void CarryOut(const Decision& decision) {
    const ViewPtr before = world_.Load().Publish(kNow);
    reclaims_ += int{!decision.reclaims_for.empty()};
    for (const Placement& placement : decision.placements) {
      std::erase_if(waiting_, [&](const Pod& pod) { return pod.uid == placement.pod->uid; });
      world_.pods.push_back(Bound(placement));
      world_.pods.back().replacement = placement.pod->pending;
    }
    for (const Victim& victim : decision.victims) {
      std::erase_if(world_.pods, [&](const Pod& pod) { return pod.uid == victim.pod->uid; });
      if (victim.pod->replacement == nullptr) continue;
      Pod& again = waiting_.emplace_front(*victim.pod);
      again.node.clear();
      again.gpu = {};
      again.pending = again.replacement;
    }
    for (const Victim& victim : decision.victims) ExpectNoRevenge(victim, decision);
    ExpectWithinQuotas(*before, *world_.Load().Publish(kNow), decision);
  }

  // By the shares that the pods really got.
  static void ExpectWithinQuotas(const View& before, const View& after, const Decision& decision) {
    const TeamTree& tree = *after.teams;
    const int32_t own = tree.TeamOf(*decision.placements.front().pod);
    const int32_t vendor = tree.FindVendor("nvidia.com");
    for (int32_t id = 0; id < std::ssize(tree.teams); ++id) {
      const Team& team = tree.teams[id];
      const int64_t had = (*before.team_use)[tree.Account(id, vendor)].running;
      const int64_t has = (*after.team_use)[tree.Account(id, vendor)].running;
      const auto joins = [&](const Placement& p) { return tree.Contains(id, tree.TeamOf(*p.pod)); };
      EXPECT_LE(has, std::max(had, team.max[vendor].value_or(has))) << team.name;
      EXPECT_TRUE(std::ranges::any_of(decision.placements, joins) ||
                  has + kTeamRounding >= std::min(had, team.min[vendor]))
          << team.name;
      EXPECT_TRUE(id != own || decision.reclaims_for.empty() || has <= team.min[vendor]) << team.name;
    }
  }

  void ExpectNoRevenge(const Victim& victim, const Decision& decision) const {
    const auto again = std::ranges::find(waiting_, victim.pod->uid, &Pod::uid);
    if (again == waiting_.end()) return;
    for (const Victim& next : DecideFor(*again).victims)
      EXPECT_EQ(decision.Find(next.pod->uid), nullptr) << again->name << " evicts " << next.pod->name;
  }

  Dice dice_;
  World world_;
  std::deque<Pod> waiting_;
  int reclaims_ = 0;
};

TEST(PingPongTest, AVictimsReplacementNeverEvictsItsEvictorAndTheClusterComesToRest) {
  int reclaims = 0;
  for (int seed = 0; seed < Seeds() / 2 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Rematch rematch(seed);
    EXPECT_TRUE(rematch.Run());
    reclaims += rematch.reclaims();
  }
  EXPECT_GT(reclaims, Seeds() / 8);
}

}  // namespace
}  // namespace cardroom::testing
