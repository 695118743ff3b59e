// Reserve as a scheduler's extender calls it, and plans that wait for a person.
#include "test/server/support/fixture.h"

namespace cardroom::server {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class OfferTest : public ServerTest {
 protected:
  static std::string NodeOf(const v1::ReserveResponse& reply) {
    return reply.decision().placements().empty() ? "" : reply.decision().placements(0).node();
  }

  static Names Range(int from, int to) {
    Names names;
    for (int i = from; i < to; ++i) names.push_back("n" + std::to_string(i));
    return names;
  }

  // 300 nodes, each taken by a pod of priority 20, but for n250, whose pod is the cheapest.
  void FillLargeCluster() {
    std::string text;
    for (const std::string& node : Range(0, 300)) {
      text += HamiNode(node) + PodText{"on-" + node, 16000, node == "n250" ? 10 : 20, node}.Json();
    }
    Apply(text);
  }
};

TEST_F(OfferTest, APodWithoutAGpuIsLeftToItsScheduler) {
  Apply(HamiNode("n1"));
  EXPECT_TRUE(Offer({"web", 0}, {"n1"}).no_gpu());
  EXPECT_EQ(ReservationCount(), 0);
}

TEST_F(OfferTest, RoomOnAnOfferedNodeIsPreferred) {
  Apply(HamiNode("half") + HamiNode("empty"));
  Add({{"a", 8000, 0, "half"}});
  const v1::ReserveResponse reply = Offer({"p", 4000}, {"empty"});
  EXPECT_EQ(reply.passed_node(), "empty");
  EXPECT_THAT(reply.refused(), IsEmpty());
}

TEST_F(OfferTest, RoomOnANodeThatWasNotOfferedBeatsEviction) {
  Apply(HamiNode("full") + HamiNode("free"));
  Add({{"a", 16000, 10, "full"}});
  PodText p{"p", 16000, 100};
  const v1::ReserveResponse reply = Offer(p, {"full", "unknown"});
  EXPECT_EQ(NodeOf(reply), "free");
  EXPECT_EQ(reply.passed_node(), "");
  ASSERT_EQ(reply.refused_size(), 1);
  EXPECT_THAT(reply.refused(0).positions(), ElementsAre(0, 1));
  EXPECT_TRUE(reply.refused(0).eviction_could_help()) << "the scheduler would clear the nomination";
  p.nominated = "free";
  EXPECT_EQ(Offer(p, {"free"}).passed_node(), "free");
}

TEST_F(OfferTest, ANodeThatIsDeclinedAfterNominationIsRuledOutButNotAtOnce) {
  Apply(HamiNode("full") + HamiNode("free"));
  Add({{"a", 16000, 10, "full"}});
  PodText p{"p", 16000, 100};
  EXPECT_EQ(NodeOf(Offer(p, {"full"})), "free");
  Advance(absl::Seconds(10));
  EXPECT_EQ(NodeOf(Offer(p, {"full"})), "free") << "the scheduler has not seen the nomination";
  p.nominated = "free";
  Advance(absl::Seconds(10));
  EXPECT_EQ(NodeOf(Offer(p, {"full"})), "free") << "the scheduler may be behind";
  Advance(absl::Seconds(2));
  EXPECT_THAT(VictimsOf(Offer(p, {"full"}).decision()), ElementsAre("a"));
}

TEST_F(OfferTest, TheNominatedNodeAloneIsNoGroundForAPlanUnlessItIsAllThereIs) {
  Apply(HamiNode("full") + HamiNode("free"));
  Add({{"a", 16000, 10, "full"}});
  const PodText p{.name = "p", .priority = 100, .volume = "data", .nominated = "full"};
  EXPECT_EQ(Offer(p, {"full"}).reservation_id(), 0);
  EXPECT_EQ(Offer(p, {"full", "free"}).passed_node(), "free");

  const PodText q{.name = "q", .priority = 100, .volume = "data", .nominated = "full"};
  EXPECT_EQ(Offer(q, {"full"}).reservation_id(), 0);
  EXPECT_THAT(VictimsOf(Offer(q, {"full"}).decision()), ElementsAre("a"));
}

TEST_F(OfferTest, WithAnInlineDiskOnlyPassedNodesCountForRoomAndForEviction) {
  Apply(HamiNode("zone-a") + HamiNode("cheap") + HamiNode("free"));
  Add({{"a", 16000, 20, "zone-a"}, {"b", 16000, 10, "cheap"}});
  const v1::ReserveResponse reply = Offer({.name = "p", .priority = 100, .volume = "data"}, {"zone-a"});
  EXPECT_THAT(VictimsOf(reply.decision()), ElementsAre("a"));
}

TEST_F(OfferTest, ANodePassedInPreemptionCountsOnlyWithTheSchedulersVictims) {
  Apply(HamiNode("n1", 2));
  Add({{"a", 16000, 10, "n1"}, {"b", 16000, 20, "n1", 1}});
  for (const auto& [volume, victim] : {std::pair("", "a"), {"data", "b"}}) {
    v1::ReserveRequest request;
    request.mutable_pod()->set_json(
        PodText{.name = victim + std::string("-p"), .priority = 100, .volume = volume}.Json());
    request.set_allow_preemption(true);
    v1::PreemptOffer::Node* node = request.mutable_preempt_offer()->add_nodes();
    node->set_name("n1");
    node->add_victim_uids("uid-b");
    const v1::ReserveResponse reply = Must(api().Reserve(request));
    EXPECT_THAT(VictimsOf(reply.decision()), ElementsAre(victim));
    v1::ReleaseRequest release;
    release.set_reservation_id(reply.reservation_id());
    Must(api().Release(release));
  }
}

TEST_F(OfferTest, SamplesAreAddedUpBeforeAnybodyIsEvicted) {
  FillLargeCluster();
  const PodText p{.name = "p", .priority = 100, .volume = "data"};
  for (const int from : {0, 100, 200, 50, 150}) {
    const v1::ReserveResponse reply = Offer(p, Range(from, from + 100));
    EXPECT_EQ(reply.reservation_id(), 0);
    EXPECT_THAT(reply.refused(0).reason(), HasSubstr("only a sample"));
  }
  EXPECT_THAT(VictimsOf(Offer(p, Range(10, 110)).decision()), ElementsAre("on-n250"));
}

TEST_F(OfferTest, ALargeOfferThatComesTwiceIsNoSample) {
  FillLargeCluster();
  const PodText p{.name = "p", .priority = 100, .volume = "data"};
  EXPECT_EQ(Offer(p, Range(0, 200)).reservation_id(), 0);
  EXPECT_THAT(VictimsOf(Offer(p, Range(0, 200)).decision()), ElementsAre("on-n0"));
}

TEST_F(OfferTest, AWaitingPodMovesToRoomThatComesFreeElsewhere) {
  Apply(HamiNode("n1") + HamiNode("n2"));
  Add({{"t", 16000, 10, "n1", 0, true}, {"x", 16000, 200, "n2"}});
  const PodText p{"p", 16000, 100};
  EXPECT_EQ(Offer(p, {"n1", "n2"}).decision().outcome(), v1::OUTCOME_WAIT);
  Delete("x");
  EXPECT_EQ(Offer(p, {"n1", "n2"}).passed_node(), "n2");
  EXPECT_EQ(ReservationCount(), 1);
}

TEST_F(OfferTest, NoMemberPassesUntilTheWholeGangHasRoom) {
  Apply(HamiNode("n1") + HamiNode("n2"));
  const std::vector<PodText> gang = {{.name = "m0", .priority = 100, .gang_of = 2},
                                     {.name = "m1", .priority = 100, .gang_of = 2}};
  Add(gang);
  Add({{"a", 16000, 10, "n1"}});
  for (const PodText& member : gang) EXPECT_EQ(Offer(member, {"n1", "n2"}).passed_node(), "");
  Delete("a");
  const Names passed = {Offer(gang[0], {"n1", "n2"}).passed_node(),
                        Offer(gang[1], {"n1", "n2"}).passed_node()};
  EXPECT_THAT(passed, testing::UnorderedElementsAre("n1", "n2"));
  EXPECT_EQ(Events(v1::EVENT_KIND_RESERVED).size(), 1);
}

TEST_F(OfferTest, AMemberBorrowsAnOfferOnlyFromASiblingWithEqualConstraints) {
  for (const std::string second_volume : {"shared", "own"}) {
    Start();
    Apply(HamiNode("n1") + HamiNode("n2") + HamiNode("far"));
    const PodText m0{.name = "m0", .priority = 100, .gang_of = 2, .volume = "shared"};
    const PodText m1{.name = "m1", .priority = 100, .gang_of = 2, .volume = second_volume};
    Add({m0, m1, {"a", 16000, 10, "n1"}, {"b", 16000, 10, "n2"}});
    const v1::ReserveResponse first = Offer(m0, {"n1", "n2"});
    EXPECT_EQ(first.reservation_id() != 0, second_volume == "shared");
    if (second_volume == "own") {
      EXPECT_THAT(first.decision().reason(), HasSubstr("offered no nodes for default/m1"));
    }
    EXPECT_EQ(Offer(m1, {"n1", "n2"}).decision().cost().victim_count(), 2);
  }
}

class PlanTest : public ServerTest {
 protected:
  void SetUp() override {
    Start();
    Fill();
  }

  void Fill() {
    Apply(HamiNode("n1", 2) + kApprovalPolicy);
    Add({{"a", 16000, 10, "n1"}, {"b", 16000, 20, "n1", 1}, {"p", 16000, 100}});
  }

  absl::StatusOr<v1::ApprovePlanResponse> Approve(const std::string& id) {
    v1::ApprovePlanRequest request;
    request.set_plan_id(id);
    return api().ApprovePlan(request);
  }

  v1::Plan OnlyPlan() {
    const v1::ListPlansResponse listed = Must(api().ListPlans());
    EXPECT_EQ(listed.plans_size(), 1);
    return listed.plans().empty() ? v1::Plan() : listed.plans(0);
  }
};

TEST_F(PlanTest, NothingIsHeldUntilThePlanIsApproved) {
  const v1::ReserveResponse asked = Reserve("p");
  EXPECT_EQ(Reserve("p").plan_id(), asked.plan_id());
  EXPECT_THAT(asked.decision().reason(), HasSubstr(asked.plan_id() + " awaits approval"));
  EXPECT_EQ(ReservationCount(), 0);
  EXPECT_THAT(VictimsOf(OnlyPlan().decision()), ElementsAre("a"));
  EXPECT_EQ(Events(v1::EVENT_KIND_PROPOSED).size(), 1);

  const v1::ApprovePlanResponse approved = Must(Approve(asked.plan_id()));
  EXPECT_THAT(VictimsOf(approved.decision()), ElementsAre("a"));
  EXPECT_EQ(Reserve("p").reservation_id(), approved.reservation_id());
  EXPECT_THAT(Must(api().ListPlans()).plans(), IsEmpty());
  EXPECT_THAT(Approve(asked.plan_id()), FailsWith(kNotFound, "no plan"));
}

TEST_F(PlanTest, AnApprovalCoversOnlyTheVictimsShown) {
  const std::string shown = Reserve("p").plan_id();
  Delete("a");
  Add({{"a2", 16000, 10, "n1"}});
  EXPECT_THAT(Approve(shown), FailsWith(kAborted, "no longer stands"));
  EXPECT_EQ(ReservationCount(), 0);
  EXPECT_THAT(VictimsOf(Must(Approve(OnlyPlan().id())).decision()), ElementsAre("a2"));
}

TEST_F(PlanTest, ARejectionLastsUntilTheVictimsChangeOrThePodGoes) {
  v1::RejectPlanRequest request;
  request.set_plan_id(Reserve("p").plan_id());
  request.set_reason("not today");
  Must(api().RejectPlan(request));
  EXPECT_THAT(Reserve("p").decision().reason(), HasSubstr("rejected: not today"));
  EXPECT_EQ(OnlyPlan().state(), v1::PLAN_STATE_REJECTED);
  Add({{"a", 16000, 200, "n1"}});
  Reserve("p");
  EXPECT_EQ(OnlyPlan().state(), v1::PLAN_STATE_AWAITING_APPROVAL);
  Delete("p");
  EXPECT_THAT(Must(api().ListPlans()).plans(), IsEmpty());
}

// "young" is the cheaper victim for another 30 s. "old" is half its size, and has the most work at risk.
class AgingPlanTest : public PlanTest {
 protected:
  void SetUp() override {
    Start("preemption: {maxWorkAtRisk: 20m}");
    Apply(HamiNode("n1", 2));
    Add({{.name = "young", .priority = 10, .node = "n1", .checkpoint = "2025-12-31T23:57:30Z"},
         {"old", 8000, 10, "n1", 1},
         {"p", 16000, 100}});
  }
};

TEST_F(AgingPlanTest, APlanThatNobodyReliesOnFollowsTheClock) {
  const auto request = About<v1::SelectVictimsRequest>("p");
  EXPECT_THAT(VictimsOf(Must(api().SelectVictims(request)).decision()), ElementsAre("young"));
  Advance(absl::Minutes(1));
  EXPECT_THAT(VictimsOf(Must(api().SelectVictims(request)).decision()), ElementsAre("old"));
}

TEST_F(AgingPlanTest, AHeldPlanStays) {
  const v1::ReserveResponse held = Reserve("p");
  Advance(absl::Minutes(1));
  const v1::ReserveResponse later = Reserve("p");
  EXPECT_EQ(later.reservation_id(), held.reservation_id());
  EXPECT_THAT(VictimsOf(later.decision()), ElementsAre("young"));
}

TEST_F(AgingPlanTest, AListedPlanStaysAndShowsItsPresentCost) {
  Apply(kApprovalPolicy);
  const std::string id = Reserve("p").plan_id();
  EXPECT_EQ(OnlyPlan().decision().cost().lost_work(), 1000 * (15 + 2));
  Advance(absl::Minutes(1));
  EXPECT_EQ(Reserve("p").plan_id(), id);
  EXPECT_EQ(Events(v1::EVENT_KIND_PROPOSED).size(), 1);
  const v1::Decision approved = Must(Approve(id)).decision();
  EXPECT_THAT(VictimsOf(approved), ElementsAre("young"));
  EXPECT_EQ(approved.cost().lost_work(), 1000 * (15 + 3));
  EXPECT_FALSE(approved.proven_optimal());
}

TEST_F(AgingPlanTest, AListedPlanGivesWayToACheckpoint) {
  Apply(kApprovalPolicy);
  const std::string id = Reserve("p").plan_id();
  Advance(absl::Seconds(10));
  Add({{.name = "old",
        .mib = 8000,
        .priority = 10,
        .node = "n1",
        .card = 1,
        .checkpoint = "2026-01-01T00:00:05Z"}});
  EXPECT_THAT(Approve(id), FailsWith(kAborted, "no longer stands"));
  EXPECT_THAT(VictimsOf(OnlyPlan().decision()), ElementsAre("old"));
}

TEST_F(PlanTest, ADryRunReportsAndTakesNothing) {
  Start("", {.dry_run = true});
  Fill();
  const v1::ReserveResponse reply = Reserve("p");
  EXPECT_THAT(VictimsOf(reply.decision()), ElementsAre("a"));
  EXPECT_EQ(OnlyPlan().state(), v1::PLAN_STATE_DRY_RUN);
  EXPECT_THAT(Approve(reply.plan_id()), FailsWith(kFailedPrecondition, "runs dry"));
  Delete("a");
  EXPECT_EQ(Reserve("p").passed_node(), "");
  EXPECT_THAT(Bind("p", "n1"), FailsWith(kFailedPrecondition, "runs dry"));
  EXPECT_EQ(ReservationCount(), 0);
}

}  // namespace
}  // namespace cardroom::server
