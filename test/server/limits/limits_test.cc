// The line for the eviction cap, the list of plans, and a cluster beyond the limit of nodes.
#include <simdjson.h>

#include "server/live/watch/feed.h"
#include "test/server/support/fixture.h"

namespace cardroom::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class CapLineTest : public ServerTest {
 protected:
  // With a cap of two, "large" needs two victims and waits, since "first" has just had one.
  void StandInLine() {
    Start("preemption: {maxEvictionsPerMinute: 2}");
    Apply(HamiNode("n1", 3));
    Add({{"a", 8000, 10, "n1", 0},
         {"x", 8000, 500, "n1", 0},
         {"b", 8000, 20, "n1", 1},
         {"c", 8000, 20, "n1", 1},
         {"d", 8000, 15, "n1", 2},
         {"y", 8000, 500, "n1", 2},
         {"first", 8000, 100},
         {"large", 16000, 100},
         {"small", 8000, 100}});
    EXPECT_THAT(VictimsOf(Reserve("first").decision()), ElementsAre("a"));
    Delete("a");
    EXPECT_TRUE(Bind("first", "n1").ok());
    EXPECT_THAT(Reserve("large").decision().reason(), HasSubstr("waits for its turn"));
  }

  void Pass(int seconds) {
    for (; seconds > 0; seconds -= 5) {
      Advance(absl::Seconds(5));
      ReservationCount();
    }
  }
};

TEST_F(CapLineTest, ALargePlanKeepsItsPlaceThoughItsCallerAsksSeldom) {
  StandInLine();
  Pass(90);
  EXPECT_THAT(Reserve("small").decision().reason(), HasSubstr("waits for its turn"));
  EXPECT_THAT(VictimsOf(Reserve("large").decision()), ElementsAre("b", "c"));
}

TEST_F(CapLineTest, APlanThatLetsItsTurnPassHoldsNobodyUp) {
  StandInLine();
  Pass(135);
  EXPECT_THAT(VictimsOf(Reserve("small").decision()), ElementsAre("d"));
}

TEST_F(CapLineTest, NorDoesOneWhosePodIsGone) {
  StandInLine();
  Delete("large");
  Pass(5);
  EXPECT_THAT(VictimsOf(Reserve("small").decision()), ElementsAre("d"));
}

class PlanListTest : public ServerTest {
 protected:
  std::vector<v1::Plan> Plans() {
    const v1::ListPlansResponse listed = Must(api().ListPlans());
    return {listed.plans().begin(), listed.plans().end()};
  }
  absl::Status Approve(const v1::Plan& plan) {
    v1::ApprovePlanRequest request;
    request.set_plan_id(plan.id());
    return api().ApprovePlan(request).status();
  }
  std::vector<Names> Victims() {
    std::vector<Names> victims;
    for (const v1::Plan& plan : Plans()) victims.push_back(VictimsOf(plan.decision()));
    return victims;
  }
};

TEST_F(PlanListTest, PlansAreCompatibleInWhateverOrderTheirPodsAsk) {
  Apply(HamiNode("n1", 3) + kApprovalPolicy);
  Add({{"a", 16000, 10, "n1", 0}, {"b", 16000, 11, "n1", 1}, {"c", 16000, 12, "n1", 2}});
  Add({{"p", 16000, 100}, {"q", 16000, 100}, {"r", 16000, 100}, {"s", 16000, 100}});
  for (const char* pod : {"s", "r", "q", "p"}) Reserve(pod);
  EXPECT_THAT(Victims(), ElementsAre(Names{"a"}, Names{"b"}, Names{"c"}));
  EXPECT_THAT(Reserve("s").decision().reason(), HasSubstr("part of another plan"));
}

TEST_F(PlanListTest, APodThatFitsInWhatAnotherPlanFreesListsNoneUnlessThatIsRejected) {
  Apply(HamiNode("n1", 2) + kApprovalPolicy);
  Add({{"a", 16000, 10, "n1", 0}, {"b", 16000, 11, "n1", 1}, {"p", 8000, 100}, {"q", 8000, 100}});
  for (const char* pod : {"p", "q"}) Reserve(pod);
  ASSERT_THAT(Victims(), ElementsAre(Names{"a"}));
  v1::RejectPlanRequest rejection;
  rejection.set_plan_id(Plans()[0].id());
  Must(api().RejectPlan(rejection));
  EXPECT_THAT(Reserve("q").plan_id(), testing::Not(IsEmpty()));
}

TEST_F(PlanListTest, PodsThatShareWhatAPlanFreesListOneForEachVictim) {
  Apply(HamiNode("n1", 3) + kApprovalPolicy);
  Add({{"a", 16000, 10, "n1", 0}, {"b", 16000, 11, "n1", 1}, {"c", 16000, 12, "n1", 2}});
  Add({{"p0", 8000, 100}, {"p1", 8000, 100}, {"p2", 8000, 100}, {"p3", 8000, 100}});
  for (const char* pod : {"p3", "p0", "p2", "p1"}) Reserve(pod);
  ASSERT_THAT(Victims(), ElementsAre(Names{"a"}, Names{"b"}));
  for (const v1::Plan& plan : Plans()) EXPECT_TRUE(Approve(plan).ok());
  for (const char* pod : {"p1", "p3"}) EXPECT_EQ(Reserve(pod).decision().outcome(), v1::OUTCOME_WAIT);
}

TEST_F(PlanListTest, APodKeepsToItsPlanWhenThatOfALowerPriorityIsApprovedFirst) {
  Apply(HamiNode("n1", 2) + kApprovalPolicy);
  Add({{"a", 16000, 10, "n1", 0}, {"b", 16000, 11, "n1", 1}, {"high", 16000, 200}, {"low", 16000, 100}});
  for (const char* pod : {"high", "low"}) Reserve(pod);
  const std::vector<v1::Plan> plans = Plans();
  ASSERT_THAT(Victims(), ElementsAre(Names{"a"}, Names{"b"}));
  EXPECT_TRUE(Approve(plans[1]).ok());
  EXPECT_EQ(Reserve("high").plan_id(), plans[0].id());
  EXPECT_TRUE(Approve(plans[0]).ok());
  EXPECT_EQ(ReservationCount(), 2);
  EXPECT_THAT(Victims(), IsEmpty());
}

TEST_F(PlanListTest, APlanThatTheCapHoldsUpStaysListed) {
  Start("preemption: {maxEvictionsPerMinute: 1}");
  Apply(HamiNode("n1", 2) + kApprovalPolicy);
  Add({{"a", 16000, 10, "n1", 0}, {"b", 16000, 11, "n1", 1}, {"p", 16000, 100}, {"q", 16000, 100}});
  for (const char* pod : {"p", "q"}) Reserve(pod);
  const std::vector<v1::Plan> plans = Plans();
  EXPECT_TRUE(Approve(plans.at(0)).ok());
  EXPECT_THAT(Approve(plans.at(1)).ToString(), HasSubstr("stands, but cannot be carried out yet"));
  EXPECT_THAT(Victims(), ElementsAre(Names{"b"}));
}

TEST(FeedTest, RecoversOnceTheClusterIsWithinTheLimitAgain) {
  Engine engine({}, *dialects::MakeConverter());
  Feed feed(engine, {});
  const kubeapi::Resource nodes{.version = "v1", .plural = "nodes", .kind = "Node"};
  simdjson::dom::parser parser;
  const auto node = [&](int number) {
    return parser.parse(R"({"metadata": {"name": "n)" + std::to_string(number) + R"("}})").value();
  };
  for (int number = 0; number < 50'002; ++number) feed.OnUpsert(nodes, node(number));
  feed.OnBatchEnd(nodes);
  EXPECT_TRUE(feed.overflowed());
  feed.OnDelete(nodes, node(50'001));
  feed.OnBatchEnd(nodes);
  EXPECT_TRUE(feed.overflowed());
  feed.OnDelete(nodes, node(0));
  feed.OnBatchEnd(nodes);
  EXPECT_FALSE(feed.overflowed());
  EXPECT_TRUE(engine.view()->FindNode("n50000"));
}

}  // namespace
}  // namespace cardroom::server
