// The life of a reservation.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/fit/node_verdicts.h"
#include "core/plan/backlog.h"
#include "core/plan/validate_plan.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using P = PodBuilder;

// One card, all of it held by a.
class HoldsTest : public Scene {
 protected:
  HoldsTest() { Add(SharedNode("n", 1), a_); }

  std::vector<std::string> Due() {
    cluster_.Publish(now_);
    std::vector<std::string> names;
    for (const Claim& claim : DueEvictions(cluster_))
      names.push_back(claim.victim.pod->name + " for " + claim.preemptor->name);
    return names;
  }

  P a_ = P("a", 10).On("n").Holding(0, 16000);
  P p_ = P("P", 100).Wanting(16000);
};

TEST_F(HoldsTest, FreedRoomIsHeldUntilThePodBinds) {
  Reserve(p_);
  EXPECT_THAT(Due(), ElementsAre("a for P"));
  EXPECT_EQ(cluster_.BeginBind("P", "n", now_).status().code(), absl::StatusCode::kFailedPrecondition);
  Add(a_.Terminating());
  EXPECT_THAT(Due(), IsEmpty());
  EXPECT_EQ(HoldOf("P"), "waiting");
  cluster_.RemovePod("ns", "a", "a");
  EXPECT_EQ(HoldOf("P"), "ready");
  EXPECT_EQ(Plan(P("a2", 10).Wanting(1000)), "UNSCHEDULABLE");
  EXPECT_EQ(JudgeNodes(cluster_.RequestForOne(std::make_shared<const Pod>(p_), now_))[0].cause, Cause::kFits);

  const absl::StatusOr<Placement> placement = cluster_.BeginBind("P", "n", now_);
  ASSERT_TRUE(placement.ok());
  now_ += absl::Hours(1);
  EXPECT_EQ(Plan(P("higher", 500).Wanting(1000)), "UNSCHEDULABLE")
      << "a binding hold neither expires nor is taken over";
  Add(Bound(*placement));
  EXPECT_EQ(HoldOf("P"), "none");
  std::vector<ReservationEvent::Kind> kinds;
  for (const ReservationEvent& event : cluster_.TakeEvents()) kinds.push_back(event.kind);
  EXPECT_THAT(kinds, ElementsAre(ReservationEvent::Kind::kReady, ReservationEvent::Kind::kBound));
}

TEST_F(HoldsTest, AHoldExpiresTwoMinutesAfterTheLastDeadline) {
  Reserve(p_);
  Add(a_.Terminating(absl::Seconds(100)));
  cluster_.Publish(now_);
  now_ += absl::Seconds(219);
  EXPECT_EQ(HoldOf("P"), "waiting");
  now_ += absl::Seconds(1);
  EXPECT_EQ(HoldOf("P"), "none");
}

TEST_F(HoldsTest, AHoldThatCannotBeUsedEndsAtOnceAndSparesItsVictims) {
  const auto changed = [&](const std::function<void(Node&)>& edit) {
    return [=, this] {
      Node node = SharedNode("n", 1);
      edit(node);
      Add(node);
    };
  };
  const std::vector<std::function<void()>> mishaps = {
      changed([](Node& node) { node.gpus.cards[0].healthy = false; }),
      changed([](Node& node) { node.gpus.cards[0].id = "other"; }),
      changed([](Node& node) { node.cordoned = true; }),
      changed([](Node& node) { node.taints = {{.key = "down"}}; }),
      [&] { cluster_.RemoveNode("n"); },
      [&] { cluster_.RemovePod("ns", "P", "P"); },
      [&] { Add(P(p_).With([](Pod& pod) { pod.uid = "recreated"; })); },
      [&] { Add(P("stranger", 0).On("n").Cpus(256)); },
  };
  for (size_t i = 0; i < mishaps.size(); ++i) {
    cluster_ = Cluster();
    Add(SharedNode("n", 1), a_, p_.Cpus(1));
    Reserve(p_);
    mishaps[i]();
    EXPECT_EQ(HoldOf("P"), "none") << i;
    EXPECT_THAT(Due(), IsEmpty()) << i;
  }
}

TEST_F(HoldsTest, AHigherPodTakesAHoldOverWithItsVictims) {
  Reserve(p_);
  EXPECT_EQ(Plan(P("equal", 100).Wanting(16000)), "UNSCHEDULABLE");
  const P higher = P("Q", 200).Wanting(16000);
  Add(SharedNode("n2", 1), P("t", 0).On("n2").Holding(0, 16000).Terminating(absl::Hours(1)));
  EXPECT_EQ(Plan(higher), "WAIT n2:g0") << "only if nothing else fits without eviction";
  Add(P("t", 0).On("n2").Holding(0, 16000));
  EXPECT_EQ(Reserve(higher)->plan->outcome, Outcome::kWait);
  EXPECT_EQ(HoldOf("P"), "none");
  EXPECT_THAT(Due(), ElementsAre("a for Q"));
}

TEST_F(HoldsTest, TwoPodsShareOneVictimsRoom) {
  Reserve(P("P", 100).Wanting(8000));
  EXPECT_EQ(Reserve(P("Q", 100).Wanting(8000))->plan->outcome, Outcome::kWait);
  EXPECT_EQ(Plan(P("R", 100).Wanting(8000)), "UNSCHEDULABLE");
  cluster_.RemovePod("ns", "P", "P");
  EXPECT_EQ(HoldOf("Q"), "none") << "its room was to come from an eviction that is now called off";
}

TEST_F(HoldsTest, AWaitingHoldTakesRoomThatComesFreeSooner) {
  Add(P("a", 10).On("n").Holding(0, 8000).Terminating(), P("b", 200).On("n").Holding(0, 8000));
  Reserve(P("P", 100).Wanting(8000));
  cluster_.RemovePod("ns", "b");
  EXPECT_EQ(HoldOf("P"), "ready");
}

TEST_F(HoldsTest, ACommitOnAChangedNodeIsRefused) {
  const Request request = RequestFor(p_);
  const Decision decision = Decide(request);
  Add(SharedNode("unrelated", 0), a_);
  EXPECT_TRUE(Cluster(cluster_).Commit(request, decision, now_).ok());
  Add(P("newcomer", 0).On("n"));
  EXPECT_EQ(cluster_.Commit(request, decision, now_).status().code(), absl::StatusCode::kAborted);
}

TEST_F(HoldsTest, AnAllowanceIsSpentOnceAndReturnsWithTheStatus) {
  Add(SharedNode("n", 3), BudgetFor("web", 1), a_.App("web"), P("b", 10).On("n").Holding(1, 16000).App("web"),
      P("c", 20).On("n").Holding(2, 16000));
  Reserve(p_);
  const P second = P("Q", 100).Wanting(16000);
  EXPECT_EQ(Plan(second), "PREEMPT n:g2 victims c");
  Add(a_.Terminating());
  EXPECT_EQ(Plan(second), "PREEMPT n:g2 victims c") << "the status does not show the eviction yet";
  Budget shown = BudgetFor("web", 0);
  --shown.healthy;
  Add(shown, BudgetFor("web", 1));
  EXPECT_EQ(Plan(second), "PREEMPT n:g1 victims b");
}

TEST_F(HoldsTest, AVictimGangGoesWholeOnceItsEvictionHasBegun) {
  Add(SharedNode("n2", 0), GangSpec{.key = "v", .minimum = 2}, a_.InGang("v"),
      P("b", 10).On("n2").InGang("v"));
  cluster_.Release(Reserve(p_)->id, "");
  EXPECT_THAT(Due(), IsEmpty());
  Reserve(p_);
  cluster_.MarkEvicted("a");
  cluster_.EvictionFailed("a", "refused");
  EXPECT_THAT(Due(), IsEmpty());
  const ReservationId id = Reserve(p_)->id;
  cluster_.MarkEvicted("a");
  cluster_.Release(id, "");
  EXPECT_THAT(Due(), ElementsAre("b for P"));
}

TEST_F(HoldsTest, AStoredHoldIsCheckedWhenItIsTakenUp) {
  const Cluster before = cluster_;
  const Reservation stored = *Reserve(p_);
  const auto restore = [&](const std::function<void()>& change) {
    cluster_ = before;
    change();
    return RestoreReservation(stored, now_, cluster_).ok();
  };
  EXPECT_TRUE(restore([] {}));
  EXPECT_THAT(Due(), ElementsAre("a for P"));
  EXPECT_TRUE(restore([&] { cluster_.RemovePod("ns", "a"); }));
  EXPECT_EQ(HoldOf("P"), "ready");
  EXPECT_FALSE(restore([&] { Add(P("a", 100).On("n").Holding(0, 16000)); }));
  EXPECT_FALSE(restore([&] { Add(P("x", 500).On("n").Holding(0, 1000)); }));
  EXPECT_THAT(Due(), IsEmpty());
  EXPECT_FALSE(restore([&] { now_ += absl::Hours(1); }));
}

TEST_F(HoldsTest, TheBacklogGoesByPriorityAndEachSeesTheHoldsBefore) {
  Add(P("low", 50).Wanting(8000), P("high", 100).Wanting(8000), P("late", 20).Wanting(8000),
      P("cpu", 500).Cpus(1));
  std::vector<std::string> lines;
  PlanBacklog(cluster_, now_, [&](const BacklogEntry& entry) {
    lines.push_back(entry.pod->name + " " + Summary(*entry.decision));
    return true;
  });
  EXPECT_THAT(lines, ElementsAre("high PREEMPT n:g0 victims a", "low WAIT n:g0", "late UNSCHEDULABLE"));
}

}  // namespace
}  // namespace cardroom::testing
