// What the search makes of a node's kubelet: its sums, its rests, its line, and pods that it has not
// finished.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/plan/explain.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::HasSubstr;
using P = PodBuilder;

class KubeletTest : public Scene {
 protected:
  Node Resting(std::string name, absl::Duration more) const {
    Node node = SharedNode(std::move(name), 1);
    node.rest = {.until = now_ + more, .cause = "no healthy devices"};
    return node;
  }

  static Node InTurns(std::string name, int cards) {
    Node node = SharedNode(std::move(name), cards);
    node.gpus.one_at_a_time = true;
    return node;
  }

  static Pod Awaited(P pod) {
    return pod.With([](Pod& p) { p.hand_off.awaited = true; });
  }

  ReservationPtr HoldOf(const std::string& uid) {
    cluster_.Publish(now_);
    return cluster_.ledger().FindByPod(uid);
  }

  P a_ = P("a", 10).On("n").Holding(0, 16000);
  P p_ = P("P", 100).Wanting(16000);
};

TEST_F(KubeletTest, TheAllocatableCanNeedAVictimOnAnotherCard) {
  Add(WithAllocatable(SharedNode("n", 2), 2), P("a", 10).On("n").Holding(0, 1000),
      P("b", 20).On("n").Holding(0, 1000));
  EXPECT_EQ(Plan(p_), "PREEMPT n:g1 victims a");
  const Explanation explanation = Explain(RequestFor(P("low", 0).Wanting(1000)), 0);
  EXPECT_EQ(explanation.groups.at(0).cause, Cause::kAllocatable);
  EXPECT_THAT(explanation.nearest_miss.value_or(NearestMiss{}).text,
              HasSubstr("needs 1 of the allocatable nvidia.com/gpu"));
}

TEST_F(KubeletTest, HoldsCountAgainstTheAllocatableAndEndWhenItFalls) {
  Add(WithAllocatable(SharedNode("n", 2), 1));
  Reserve(p_);
  EXPECT_EQ(Plan(P("Q", 100).Wanting(1000)), "UNSCHEDULABLE");
  Add(WithAllocatable(SharedNode("n", 2), 0));
  EXPECT_EQ(HoldOf("P"), nullptr);
}

TEST_F(KubeletTest, AnEndedInitContainerKeepsItsSlotsButNotItsCards) {
  Node node = SharedNode("n", 2);
  for (Card& card : node.gpus.cards) card.slots = 2;
  Add(WithAllocatable(node, 4), P("a", 100).On("n").Holding(0, 1000).AfterInitWith(2));
  EXPECT_EQ(Plan(P("whole", 0).WantingWhole(1)), "PLACE n:g1");
  Add(P("b", 100).On("n").Holding(0, 1000).AfterInitWith(2));
  EXPECT_EQ(Plan(P("whole", 0).WantingWhole(1)), "UNSCHEDULABLE");
}

TEST_F(KubeletTest, ARestEndsByItselfAndEvictionWaitsForAProbe) {
  Add(Resting("n", absl::Seconds(20)), P("a", 10).On("n").Holding(0, 8000));
  const P small = P("small", 0).Wanting(1000);
  EXPECT_THAT(Ask(small).reason(), HasSubstr("because its kubelet rejected a GPU pod: no healthy devices"));
  EXPECT_EQ(Plan(p_), "UNSCHEDULABLE");
  EXPECT_EQ(Plan(P("no-gpu", 0).Cpus(1)), "PLACE n");
  EXPECT_EQ(cluster_.NextDeadline(), now_ + absl::Seconds(20));
  now_ += absl::Seconds(20);
  EXPECT_EQ(Plan(small), "PLACE n:g0");
  EXPECT_THAT(Ask(p_).reason(), HasSubstr("on probation"));
  now_ += Rest::kProbeTime;
  EXPECT_EQ(Plan(p_), "PREEMPT n:g0 victims a");
}

TEST_F(KubeletTest, ARestCallsOffEvictionsThatHaveNotBegun) {
  Add(SharedNode("n", 1), a_);
  Reserve(p_);
  Add(Resting("n", absl::Seconds(20)));
  EXPECT_EQ(HoldOf("P"), nullptr);
  EXPECT_TRUE(DueEvictions(cluster_).empty());
}

TEST_F(KubeletTest, RoomThatEvictionsHavePaidForOutlastsARest) {
  Add(SharedNode("n", 1), a_);
  Reserve(p_);
  Add(a_.Terminating(), Resting("n", absl::Seconds(20)));
  cluster_.RemovePod("ns", "a");
  ASSERT_NE(HoldOf("P"), nullptr);
  EXPECT_FALSE(HoldOf("P")->ready());
  now_ += absl::Seconds(20);
  ASSERT_NE(HoldOf("P"), nullptr);
  EXPECT_TRUE(HoldOf("P")->ready());
}

TEST_F(KubeletTest, ThatRoomDoesNotExpireDuringALongRest) {
  Add(SharedNode("n", 1), a_);
  Reserve(p_);
  Add(a_.Terminating(), Resting("n", absl::Minutes(5)));
  cluster_.RemovePod("ns", "a");
  cluster_.Publish(now_);
  now_ += absl::Minutes(5);
  ASSERT_NE(HoldOf("P"), nullptr);
  EXPECT_TRUE(HoldOf("P")->ready());
}

TEST_F(KubeletTest, ARemnantIsWaitedForAndItsNamesakeDoesNotReplaceIt) {
  Add(SharedNode("n", 1), SharedNode("other", 1), a_, P("b", 10).On("other").Holding(0, 16000));
  cluster_.RemovePod("ns", "a");
  cluster_.AddRemnant(a_, now_ + absl::Seconds(3));
  Add(P("a", 10).Wanting(16000).With([](Pod& pod) { pod.uid = "second"; }));
  EXPECT_EQ(Plan(p_), "WAIT n:g0");
  EXPECT_FALSE(Reserve(p_)->ready());
  now_ += absl::Seconds(3);
  EXPECT_TRUE(HoldOf("P")->ready());
  EXPECT_EQ(cluster_.store().FindPodByUid("a"), nullptr);
}

TEST_F(KubeletTest, OfNodesThatPackAlikeTheOneWithoutALineWins) {
  const P whole = P("P", 0).WantingWhole(1);
  Add(InTurns("fuller", 4), InTurns("emptier", 4), InTurns("idle", 4),
      P("c", 0).On("emptier").Holding(0, 16000), P("a", 0).On("fuller").Holding(0, 16000),
      P("b", 0).On("fuller").Holding(1, 16000));
  EXPECT_EQ(Plan(whole), "PLACE fuller:g2");
  Add(Awaited(P("b", 0).On("fuller").Holding(1, 16000)));
  EXPECT_EQ(Plan(whole), "PLACE emptier:g1");
  Add(Awaited(P("a", 0).On("fuller").Holding(0, 16000)), Awaited(P("c", 0).On("emptier").Holding(0, 16000)));
  EXPECT_EQ(Plan(whole), "PLACE emptier:g1") << "the shorter line wins, and an idle node stays idle";
}

}  // namespace
}  // namespace cardroom::testing
