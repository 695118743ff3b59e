// Teams over time: at commit, beside holds, after a restart, and with quotas that contradict each other. The
// search is in brute_force_test.cc.
#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "core/fit/node_verdicts.h"
#include "core/plan/backlog.h"
#include "core/plan/explain.h"
#include "core/plan/validate_plan.h"
#include "test/core/support/claims.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using P = PodBuilder;

class TeamTest : public Scene {
 protected:
  TeamTest() { cluster_ = Cluster({.teams = true}); }

  // One node for each pod, all of priority 50. A later one is younger.
  void Run(const std::vector<std::string>& teams) {
    for (const std::string& team : teams) {
      const std::string node = absl::StrCat("n", ++nodes_);
      Add(SharedNode(node, 1));
      if (team == "free") continue;
      Add(P(absl::StrCat(team, nodes_), 50).On(node).Holding(0, 16000).InTeam(team).With([&](Pod& pod) {
        pod.started = kNow - absl::Minutes(100 - nodes_);
      }));
    }
  }
  static Pod Card(const std::string& name, const std::string& team, int32_t priority = 50) {
    return P(name, priority).Wanting(16000).InTeam(team);
  }
  std::string ProblemOf(const std::string& team) {
    const ViewPtr view = cluster_.Publish(now_);
    return std::ranges::find(view->teams->teams, team, &Team::name)->problem;
  }

  int nodes_ = 0;
};

TEST_F(TeamTest, ReclaimsDownToTheOthersGuaranteeAndUpToItsOwn) {
  Add(TeamOf("a", 3000), TeamOf("b", 2000));
  Run({"b", "b", "b", "b"});
  const ReservationPtr first = Reserve(Card("A1", "a"));
  EXPECT_EQ(first->plan->reclaims_for, "a");
  EXPECT_EQ(first->plan->victims.front().reclaimed_from, "b");
  EXPECT_THAT(first->plan->reason(), HasSubstr("reclaimed for team a"));
  EXPECT_EQ(Summary(AsDecision(*Reserve(Card("A2", "a")))), "PREEMPT n3:g0 victims b3");
  EXPECT_THAT(Ask(Card("A3", "a")).reason(), HasSubstr("team a is within its guarantee, but"));
  EXPECT_THAT(Explain(RequestFor(Card("A3", "a"))).protected_pods.front().reason,
              HasSubstr("team b would be below its guarantee of 2 cards"));
  EXPECT_EQ(Plan(Card("N", "", 1000)), "UNSCHEDULABLE");
}

TEST_F(TeamTest, QuotasMeanNothingUnlessTeamsAreOn) {
  cluster_ = Cluster();
  Add(TeamOf("a", 1000, 0), TeamOf("b", 1000));
  Run({"b"});
  EXPECT_EQ(Plan(Card("A", "a", 60)), "PREEMPT n1:g0 victims b1");
}

TEST_F(TeamTest, FilterKnowsThatReclaimingWouldHelp) {
  Add(TeamOf("a", 1000), TeamOf("b", 0), TeamOf("c", 1000));
  Run({"b", "c"});
  const std::vector<Verdict> verdicts = JudgeFit(RequestFor(Card("A", "a")));
  EXPECT_TRUE(verdicts[0].eviction_could_help);
  EXPECT_FALSE(verdicts[1].eviction_could_help);
}

TEST_F(TeamTest, SevenInstancesAreOneCard) {
  Node node = PlainNode("n", 14);
  node.gpus.counted.front().whole = 7;
  Add(node, TeamOf("a", 1000, 1000), TeamOf("b", 1000));
  for (int i = 0; i < 14; ++i) Add(P(absl::StrCat("b", i), 50).On("n").HoldingWhole(1).InTeam("b"));
  for (int i = 0; i < 7; ++i) Reserve(P(absl::StrCat("A", i), 50).WantingWhole(1).InTeam("a"));
  EXPECT_EQ(cluster_.ledger().claims().size(), 7);
  Add(PlainNode("free", 1));
  EXPECT_THAT(Ask(P("A7", 50).WantingWhole(1).InTeam("a")).reason(),
              HasSubstr("team a has 0 cards of nvidia.com left below its max"));
}

TEST_F(TeamTest, PodsThatFillOneCardAreOneCard) {
  Add(SharedNode("n", 2, 16384), TeamOf("a", 1000, 1000), TeamOf("b", 1000));
  Add(P("a1", 0).On("n").Holding(0, 10000).InTeam("a"));
  EXPECT_EQ(Plan(P("A", 50).Wanting(6384).InTeam("a")), "PLACE n:g0");
  Add(P("a1", 50).On("n").Holding(0, 16384).InTeam("b"));
  Add(P("b1", 50).On("n").Holding(1, 10001).InTeam("b"), P("b2", 50).On("n").Holding(1, 6383).InTeam("b"));
  EXPECT_EQ(Plan(P("A", 50).Wanting(16384).InTeam("a")), "PREEMPT n:g0 victims a1");
}

TEST_F(TeamTest, OnANodeWithUnlikeCardsAPodCountsAsOnTheOneThatItGets) {
  Node node = SharedNode("n", 2);
  node.gpus.cards[1].memory = 80000 * kMiB;
  Add(node, TeamOf("a", 0, 1000), P("old", 0).On("n").Holding(1, 16000).InTeam("a"));
  EXPECT_EQ(Plan(Card("A", "a")), "PLACE n:g1");
}

TEST_F(TeamTest, APodWithoutCardsIsReclaimedOnlyWithItsWholeJob) {
  Node node = SharedNode("cpu", 1);
  node.allocatable.cpu_millis = 4000;
  Add(node, TeamOf("a", 1000), TeamOf("b", 0),
      P("helper", 50).On("cpu").Cpus(4).InTeam("b").InJob("j", false));
  Run({"b"});
  Request request = RequestFor(P("A", 50).Wanting(16000).Cpus(1).InTeam("a"));
  request.members[0].ruled_out = {"n1"};
  EXPECT_EQ(Summary(Decide(request)), "UNSCHEDULABLE");
  Add(P("b1", 50).On("n1").Holding(0, 16000).InTeam("b").InJob("j", false));
  request.view = cluster_.Publish(now_);
  EXPECT_EQ(Summary(Decide(request)), "PREEMPT cpu:g0 victims b1 helper");
}

TEST_F(TeamTest, AParentsOwnPodsHaveWhatItsTeamsAreNotGuaranteed) {
  Add(TeamOf("ns", 3000), TeamOf("a", 2000, {}, "ns"));
  Run({"ns", "ns"});
  EXPECT_EQ(Reserve(Card("A1", "a"))->plan->victims.front().reclaimed_from, "ns/own");
  EXPECT_EQ(Plan(Card("A2", "a")), "UNSCHEDULABLE");
}

TEST_F(TeamTest, APlanEndsIfTheTeamsForbidItBeforeItsVictimsGo) {
  Add(TeamOf("a", 1000), TeamOf("b", 1000));
  Run({"b", "b"});
  const Cluster before = cluster_;
  const std::vector<std::function<void()>> changes = {[&] { Add(TeamOf("b", 2000)); },
                                                      [&] { Add(TeamOf("b", 1000, 0)); },
                                                      [&] { Add(TeamOf("a", 0)); },
                                                      [&] { Add(TeamOf("a", 1000, 0)); },
                                                      [&] { cluster_.Remove(TeamOf("b", 0)); },
                                                      [&] { cluster_.RemovePod("ns", "b1"); }};
  for (const bool evicted : {false, true}) {
    for (size_t i = 0; i < changes.size(); ++i) {
      cluster_ = before;
      Reserve(Card("A", "a"));
      if (evicted) cluster_.MarkEvicted("b2");
      changes[i]();
      EXPECT_EQ(HoldOf("A"), evicted ? "waiting" : "none") << i;
      EXPECT_EQ(cluster_.ledger().claims().size(), evicted ? 1 : 0) << i;
    }
  }
}

TEST_F(TeamTest, APodThatIsStuckTerminatingStopsCounting) {
  Add(TeamOf("a", 1000, 1000));
  Run({"a", "free"});
  Add(P("a1", 50).On("n1").Holding(0, 16000).InTeam("a").Terminating());
  EXPECT_EQ(Ask(Card("A", "a")).outcome, Outcome::kWait);
  now_ += absl::Hours(1);
  EXPECT_EQ(Plan(Card("A", "a")), "PLACE n2:g0");
}

TEST_F(TeamTest, ClaimsCountForTheVendorOfTheirDriverAndAreFreedOnlyByAllThatShareThem) {
  DeviceSlice other = SliceOn("n", "gpu.intel.com");
  other.cards = true;
  AddDevice(other, "built-in", "other");
  DeviceSlice slice = SliceOn("n");
  for (const char* name : {"gpu-0", "gpu-1"}) AddDevice(slice, name, "gpu");
  Add(SharedNode("n", 0), other, slice, ClassOf("gpu"), TeamOf("a", 0, 1000));
  Add(Allocated(ClaimOf("both", {.requests = {{Exactly("gpu")}}}), "n", {ResultFor("gpu", slice, "gpu-0")},
                {"low", "high"}),
      ClaimOf("new", {.requests = {{Exactly("gpu")}}}));
  Add(P("low", 0).On("n").Claiming("both").InTeam("a"), P("high", 90).On("n").Claiming("both").InTeam("a"));
  EXPECT_EQ(cluster_.Publish(now_)->team_use->front().running, kTeamCard);
  Add(TeamOf("a", 0, 1500));
  EXPECT_THAT(Ask(P("A", 50).Claiming("new").InTeam("a")).reason(),
              HasSubstr("0.5 cards of nvidia.com left"));
}

TEST_F(TeamTest, AGuaranteeIsForOneVendorsCards) {
  TeamQuota amd = TeamOf("a", 0);
  amd.min = {{"amd.com", 4000}};
  Add(amd, TeamOf("b", 0));
  Run({"b"});
  EXPECT_EQ(Plan(Card("A", "a")), "UNSCHEDULABLE");
  EXPECT_EQ(VendorOf("gpu.amd.com/pool/card-0"), "amd.com");
  EXPECT_EQ(VendorOf("hami-core-gpu.project-hami.io"), "nvidia.com");
  EXPECT_EQ(VendorOf("koordinator.sh/gpu-core"), "nvidia.com");
}

TEST_F(TeamTest, TwoPlansCannotBothTakeTheLastThatWasBorrowed) {
  Add(TeamOf("a", 1000), TeamOf("b", 1000), TeamOf("c", 1000));
  Run({"b", "b"});
  Request late = RequestFor(Card("C", "c"));
  late.members[0].ruled_out = {"n2"};
  const Decision decision = Decide(late);
  ASSERT_EQ(Summary(decision), "PREEMPT n1:g0 victims b1");
  Reserve(Card("A", "a"));
  EXPECT_THAT(cluster_.Commit(late, decision, now_).status().ToString(), HasSubstr("the use of team b"));
}

TEST_F(TeamTest, TwoPlansCannotBothTakeTheLastOfAGuarantee) {
  Add(TeamOf("a", 1000), TeamOf("b", 0));
  Run({"b", "b"});
  Request late = RequestFor(Card("A2", "a"));
  late.members[0].ruled_out = {"n2"};
  const Decision decision = Decide(late);
  ASSERT_EQ(decision.outcome, Outcome::kPreempt);
  Reserve(Card("A1", "a"));
  EXPECT_THAT(cluster_.Commit(late, decision, now_).status().ToString(), HasSubstr("the use of team a"));
}

TEST_F(TeamTest, AQuotaThatChangesDuringTheSearchCounts) {
  Add(TeamOf("a", 1000), TeamOf("b", 0));
  Run({"b"});
  const Request request = RequestFor(Card("A", "a"));
  const Decision decision = Decide(request);
  Add(TeamOf("b", 1000));
  EXPECT_TRUE(absl::IsAborted(cluster_.Commit(request, decision, now_).status()));
  cluster_.Remove(TeamOf("b", 0));
  EXPECT_THAT(Explain(RequestFor(Card("A", "a"))).protected_pods.front().reason, HasSubstr("in no team"));
}

TEST_F(TeamTest, TakesABorrowersHoldRatherThanEvict) {
  Add(TeamOf("a", 1000), TeamOf("b", 0));
  Run({"b", "free"});
  Reserve(Card("B", "b"));
  EXPECT_EQ(Summary(AsDecision(*Reserve(Card("A", "a")))), "PLACE n2:g0");
  EXPECT_EQ(HoldOf("B"), "none");
  EXPECT_EQ(Plan(Card("B", "b")), "UNSCHEDULABLE");
}

TEST_F(TeamTest, NoPriorityTakesOverWhatATeamHasReclaimed) {
  Add(TeamOf("a", 1000), TeamOf("b", 0));
  Run({"b"});
  Reserve(Card("A", "a"));
  EXPECT_EQ(Plan(Card("B", "b", 1000)), "UNSCHEDULABLE");
  EXPECT_EQ(Plan(Card("A2", "a", 1000)), "WAIT n1:g0");
}

TEST_F(TeamTest, InABacklogFreeRoomGoesToThoseWithinTheirGuarantee) {
  Add(TeamOf("a", 1000), TeamOf("b", 0), TeamOf("c", 1000));
  Run({"free", "free"});
  for (const auto& [name, team] : {std::pair("p1", "b"), {"p2", "a"}, {"p3", "a"}, {"p4", "c"}})
    Add(Card(name, team));
  std::vector<std::string> answers;
  PlanBacklog(cluster_, now_, [&](const BacklogEntry& entry) {
    answers.push_back(absl::StrCat(entry.pod->name, " ", Absl(Name(entry.decision->outcome))));
    return true;
  });
  EXPECT_THAT(answers, ElementsAre("p2 PLACE", "p4 PLACE", "p1 UNSCHEDULABLE", "p3 UNSCHEDULABLE"));
}

TEST_F(TeamTest, AStoredReclaimIsCheckedAgainstTodaysGuarantees) {
  Add(TeamOf("a", 1000), TeamOf("b", 0), Card("A", "a"));
  Run({"b"});
  Cluster restarted = cluster_;
  Cluster changed = cluster_;
  const Reservation stored = *Reserve(Card("A", "a"));
  const absl::StatusOr<ReservationPtr> restored = RestoreReservation(stored, now_, restarted);
  ASSERT_EQ(restored.status(), absl::OkStatus());
  EXPECT_EQ((*restored)->plan->reclaims_for, "a");
  changed.Apply(TeamOf("b", 1000));
  EXPECT_THAT(RestoreReservation(stored, now_, changed).status().ToString(),
              HasSubstr("no longer be evicted"));
}

TEST_F(TeamTest, ABrokenTeamNeitherEvictsNorIsEvicted) {
  Add(TeamOf("a", 2000, 1000), TeamOf("b", 0), TeamOf("c", 2000));
  Run({"b"});
  EXPECT_THAT(
      Ask(Card("A", "a", 1000)).reason(),
      HasSubstr("ElasticQuota a/a: spec.min has 2 cards of nvidia.com, but spec.max allows only 1 card"));
  Add(TeamOf("b", 1, 0));
  EXPECT_EQ(Plan(Card("C", "c", 1000)), "UNSCHEDULABLE");
  Run({"free"});
  EXPECT_EQ(Plan(Card("A", "a")), "PLACE n2:g0");
}

TEST_F(TeamTest, NamesEachContradiction) {
  TeamQuota greedy = TeamOf("greedy", 0);
  greedy.namespaces.emplace_back("modest");
  TeamQuota twin = TeamOf("twin", 0);
  twin.object = "z/twin";
  Add(TeamOf("orphan", 0, {}, "nobody"), TeamOf("egg", 0, {}, "hen"), TeamOf("hen", 0, {}, "egg"),
      TeamOf("top", 1000), TeamOf("left", 1000, {}, "top"), TeamOf("right", 500, {}, "top"), greedy,
      TeamOf("modest", 0), TeamOf("twin", 0), twin, TeamOf("sound", 0));
  EXPECT_THAT(ProblemOf("orphan"), HasSubstr("/parent]: there is no ElasticQuota named nobody"));
  EXPECT_THAT(ProblemOf("egg"), HasSubstr("its parents form a circle"));
  EXPECT_EQ(
      ProblemOf("left"),
      "ElasticQuota top/top: spec.min has 1 card of nvidia.com, but the quotas below it guarantee 1.5 cards");
  EXPECT_THAT(ProblemOf("modest"),
              HasSubstr("the namespace modest belongs to ElasticQuota greedy/greedy too"));
  EXPECT_THAT(ProblemOf("greedy"), HasSubstr("modest/modest too"));
  EXPECT_THAT(ProblemOf("twin"), HasSubstr("ElasticQuota z/twin declares the team twin too"));
  EXPECT_EQ(ProblemOf("sound"), "");
  Add(TeamOf("top", 1500));
  EXPECT_EQ(ProblemOf("left"), "");
}

}  // namespace
}  // namespace cardroom::testing
