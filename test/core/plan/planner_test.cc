// The rules of a decision, one situation at a time.
#include "core/plan/planner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/plan/explain.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::HasSubstr;
using P = PodBuilder;
using PlannerTest = Scene;

TEST_F(PlannerTest, RoomNowBeatsWaitingWhichBeatsEvicting) {
  Add(SharedNode("n1", 1), P("a", 10).On("n1").Holding(0, 16000));
  const P pod = P("P", 100).Wanting(16000);
  EXPECT_EQ(Plan(pod), "PREEMPT n1:g0 victims a");
  Add(SharedNode("n2", 1), P("slow", 10).On("n2").Holding(0, 16000).Terminating(absl::Hours(1)));
  EXPECT_EQ(Plan(pod), "WAIT n2:g0");
  Add(SharedNode("n3", 1), P("quick", 10).On("n3").Holding(0, 16000).Terminating());
  EXPECT_EQ(Plan(pod), "WAIT n3:g0");
  Add(SharedNode("n4", 1));
  EXPECT_EQ(Plan(pod), "PLACE n4:g0");
}

TEST_F(PlannerTest, AnOverduePodIsNeitherAwaitedNorEvicted) {
  Add(SharedNode("n", 2), P("t", 10).On("n").Holding(0, 16000).Terminating(absl::ZeroDuration()),
      P("a", 20).On("n").Holding(1, 16000));
  now_ += absl::Seconds(59);
  EXPECT_EQ(Plan(P("P", 100).Wanting(16000)), "WAIT n:g0");
  now_ += absl::Seconds(1);
  EXPECT_EQ(Plan(P("P", 100).Wanting(16000)), "PREEMPT n:g1 victims a");
}

TEST_F(PlannerTest, FindsAnAssignmentThatGreedyMisses) {
  Add(SharedNode("n", 2, 10000));
  P pod("P", 0);
  for (const int mib : {5000, 4000, 4000, 3000, 2000, 2000}) pod.Wanting(mib);
  EXPECT_EQ(Ask(pod).outcome, Outcome::kPlace);
  EXPECT_EQ(Ask(pod.Wanting(1)).outcome, Outcome::kUnschedulable);
}

TEST_F(PlannerTest, ShieldsKeepPodsFromBeingVictims) {
  const std::vector<std::pair<std::string, std::function<void(Pod&)>>> shields = {
      {"not below", [](Pod& pod) { pod.priority = 100; }},
      {"DaemonSet", [](Pod& pod) { pod.kind = PodKind::kDaemonSet; }},
      {"mirror", [](Pod& pod) { pod.kind = PodKind::kMirror; }},
      {"by a label", [](Pod& pod) { pod.do_not_preempt = "a label"; }},
      {"cooldown", [](Pod& pod) { pod.cooldown = absl::Hours(2); }},
      {"could not be read", [](Pod& pod) { pod.unreadable = true; }},
      {"less than 10m", [](Pod& pod) { pod.started = kNow - absl::Minutes(9); }},
  };
  for (const auto& [reason, edit] : shields) {
    cluster_ = Cluster({.min_victim_runtime = absl::Minutes(10)});
    Add(SharedNode("n", 1), P("a", 10).On("n").Holding(0, 16000).With(edit));
    const Explanation explanation = Explain(RequestFor(P("P", 100).Wanting(8000)));
    EXPECT_EQ(Summary(explanation.decision), "UNSCHEDULABLE") << reason;
    ASSERT_EQ(explanation.protected_pods.size(), 1) << reason;
    EXPECT_THAT(explanation.protected_pods[0].reason, HasSubstr(reason));
  }
}

TEST_F(PlannerTest, SomePodsAreNeverPlannedForOrNeverEvict) {
  Add(SharedNode("n", 1), P("a", 10).On("n").Holding(0, 12000));
  EXPECT_EQ(Plan(P("P", 100).Wanting(1000).WithPending([](PendingSpec& d) { d.gates = {"a"}; })),
            "UNSCHEDULABLE");
  EXPECT_EQ(Plan(P("P", 100).Wanting(1000).Terminating()), "UNSCHEDULABLE");
  EXPECT_EQ(Plan(P("P", 100).WithPending([](PendingSpec& d) { d.invalid = "bad"; })), "INVALID");
  EXPECT_THAT(
      Ask(P("P", 100).Wanting(8000).WithPending([](PendingSpec& d) { d.never_preempts = true; })).reason(),
      HasSubstr("preemptionPolicy is Never"));
}

TEST_F(PlannerTest, TiesGoToTheYoungestAndThenByName) {
  Add(SharedNode("n1", 2), SharedNode("n2", 1), P("c", 10).On("n1").Holding(0, 16000),
      P("b", 10).On("n1").Holding(1, 16000), P("d", 10).On("n2").Holding(0, 16000));
  EXPECT_EQ(Plan(P("P", 100).Wanting(16000)), "PREEMPT n1:g1 victims b");
  Add(P("d", 10).On("n2").Holding(0, 16000).With([](Pod& pod) { pod.started = kNow; }));
  EXPECT_EQ(Plan(P("P", 100).Wanting(16000)), "PREEMPT n2:g0 victims d");
}

TEST_F(PlannerTest, UnknownCardsAreChargedEverywhereAndNamed) {
  Add(SharedNode("n", 2), P("lost", 200).On("n").Holding(7, 12000));
  EXPECT_EQ(Plan(P("P", 100).Wanting(4000)), "PLACE n:g0");
  const Decision decision = Ask(P("P", 100).Wanting(8000));
  EXPECT_EQ(decision.outcome, Outcome::kUnschedulable);
  EXPECT_THAT(decision.reason(), HasSubstr("ns/lost"));
  EXPECT_EQ(Ask(P("P", 300).Wanting(8000)).cost.share, 750);
}

TEST_F(PlannerTest, APlainNodeTakesWholeGpusOnlyAndNoneBesideARecord) {
  Add(PlainNode("n", 80));
  EXPECT_EQ(Plan(P("P", 100).WantingWhole(2)), "PLACE n");
  EXPECT_THAT(Ask(P("P", 100).Wanting(1000)).reason(), HasSubstr("whole GPUs only"));
  Add(P("shared", 10).On("n").Holding(0, 1000));
  EXPECT_THAT(Ask(P("P", 100).WantingWhole(1)).reason(), HasSubstr("not ready"));
}

TEST_F(PlannerTest, ExtendedResourcesCanNeedVictimsOfTheirOwn) {
  const auto nic = [](Pod& pod) { pod.requests.extended = {{"example.com/nic", 1}}; };
  Node node = SharedNode("n2", 1);
  node.allocatable.extended = {{"example.com/nic", 1}};
  Add(SharedNode("n1", 1), node, P("a", 10).On("n2").With(nic), P("b", 5).On("n2"));
  EXPECT_EQ(Plan(P("P", 100).Wanting(1000).With(nic)), "PREEMPT n2:g0 victims a");
}

TEST_F(PlannerTest, TheCallerCanNarrowNodesAndVictims) {
  Add(SharedNode("n1", 1), SharedNode("n2", 1), P("a", 10).On("n1").Holding(0, 16000),
      P("b", 200).On("n2").Holding(0, 16000), P("c", 20).On("n1"));
  Request request = RequestFor(P("P", 100).Wanting(16000));
  request.required_victims = {"c"};
  EXPECT_EQ(Summary(Decide(request)), "PREEMPT n1:g0 victims a c");
  request.members[0].ruled_out = {"n1"};
  EXPECT_EQ(Summary(Decide(request)), "UNSCHEDULABLE");
  request.allowed_victims = {{"b"}};
  request.any_priority = true;
  EXPECT_EQ(Summary(Decide(request)), "PREEMPT n2:g0 victims b");
  request.members[0].only_nodes = std::make_shared<std::vector<std::string>>(1, "n1");
  EXPECT_EQ(Summary(Decide(request)), "UNSCHEDULABLE");
}

TEST_F(PlannerTest, NobodyIsEvictedForAPodThatItsQuotaWouldStillRefuse) {
  const auto elsewhere = [](Pod& pod) { pod.ns = "other"; };
  Add(SharedNode("n", 2), Quota{.ns = "ns", .name = "q", .cards = {{.memory = 16000 * kMiB}}},
      P("own", 200).On("n").Holding(0, 16000), P("a", 10).On("n").Holding(1, 16000).With(elsewhere));
  const P pod = P("P", 100).Wanting(16000);
  EXPECT_THAT(Ask(pod).reason(), HasSubstr("quota"));
  Add(P("own", 20).On("n").Holding(0, 16000));
  EXPECT_EQ(Plan(pod), "PREEMPT n:g0 victims own");
  cluster_.RemovePod("other", "a");
  EXPECT_THAT(Ask(pod).reason(), HasSubstr("quota"))
      << "there is room, so an eviction would be for the quota alone";
}

TEST_F(PlannerTest, OfOverlappingPoliciesTheStrictestWins) {
  Add(SharedNode("n", 1), P("a", 10).On("n").Holding(0, 8000), P("b", 10).On("n").Holding(0, 8000).App("db"));
  const P pod = P("P", 100).Wanting(16000);
  Add(PreemptionPolicy{.name = "approval", .rules = {.mode = PreemptionMode::kOnApproval, .max_victims = 5}});
  EXPECT_TRUE(Ask(pod).needs_approval);
  const std::vector<PreemptionPolicy> forbidding = {
      {.rules = {.mode = PreemptionMode::kNever}},
      {.rules = {.min_wait = absl::Hours(2)}},
      {.rules = {.max_victims = 1}},
      {.rules = {.min_victim_runtime = absl::Hours(2)}},
      {.rules = {.protected_pods = {{.selector = AppIs("db")}}}},
      {.rules = {.max_exit_time = absl::Seconds(29)}},
      {.problem = "a bad field"},
  };
  for (PreemptionPolicy policy : forbidding) {
    policy.name = "second";
    Add(policy);
    EXPECT_EQ(Plan(pod), "UNSCHEDULABLE");
    EXPECT_EQ(Ask(pod).retry_at == kNow + absl::Hours(1), policy.rules.min_wait > absl::ZeroDuration());
    policy.preemptors.namespaces = {"other"};
    Add(policy);
    EXPECT_EQ(Plan(pod), "PREEMPT n:g0 victims a b");
  }
}

TEST_F(PlannerTest, AShownPlanOutlastsTheMinutesButNotACheaperVictim) {
  const auto aged = [](absl::Duration age) { return [age](Pod& pod) { pod.started = kNow - age; }; };
  Add(SharedNode("n", 3), P("large", 10).On("n").Holding(0, 16000).With(aged(absl::Minutes(1))),
      P("small", 10).On("n").Holding(1, 8000).With(aged(absl::Hours(1))),
      P("other", 200).On("n").Holding(2, 16000));
  const auto at = [&](absl::Duration later, const std::optional<ShownPlan>& shown) {
    Request request = RequestFor(P("P", 100).Wanting(16000));
    request.now += later;
    request.shown = shown;
    return Decide(request);
  };
  const Decision first = at({}, {});
  ASSERT_EQ(Summary(first), "PREEMPT n:g0 victims large");
  ASSERT_EQ(Summary(at(absl::Hours(2), {})), "PREEMPT n:g1 victims small");

  const ShownPlan shown{PlanId(first), first.priced_at};
  const Decision kept = at(absl::Hours(2), shown);
  EXPECT_EQ(PlanId(kept), shown.id);
  EXPECT_EQ(kept.priced_at, first.priced_at);
  EXPECT_EQ(kept.victims[0].minutes_at_risk, 121);
  EXPECT_EQ(kept.cost.lost_work, 1000 * (15 + 121));
  EXPECT_EQ(kept.lower_bound.lost_work, 500 * (15 + 180));
  EXPECT_FALSE(kept.proven_optimal);
  EXPECT_EQ(kept.reason(),
            "evicts ns/large (priority 10, 1 card); 2.02 GPU-hours at risk; it stays as it was proposed, "
            "although the victims' ages now favour another plan");

  Add(P("small", 10).On("n").Holding(1, 8000).With([](Pod& pod) {
    pod.checkpoint = kNow + absl::Minutes(119);
  }));
  EXPECT_EQ(Summary(at(absl::Hours(2), shown)), "PREEMPT n:g1 victims small");
}

TEST_F(PlannerTest, ExplainGivesTheNearestMissAndTheRunnerUp) {
  Add(SharedNode("n1", 1), SharedNode("n2", 1), SharedNode("small", 0), P("a", 10).On("n1").Holding(0, 10000),
      P("b", 10).On("n2").Holding(0, 12000));
  const Explanation explanation = Explain(RequestFor(P("P", 100).Wanting(8000)));
  ASSERT_TRUE(explanation.nearest_miss && explanation.runner_up);
  EXPECT_EQ(explanation.nearest_miss->text, "needs 8000 MiB; the roomiest card has 6000");
  EXPECT_EQ(Summary(*explanation.runner_up), "PREEMPT n2:g0 victims b");
  EXPECT_EQ(explanation.decided_by, "work lost, with the restarts: 0.78 GPU-hours against 0.94 GPU-hours");
  ASSERT_EQ(explanation.groups.size(), 2);
  EXPECT_EQ(explanation.groups[0].nodes, (std::vector<std::string>{"n1", "n2"}));
  EXPECT_EQ(explanation.groups[1].cause, Cause::kTooFewCards);
}

using PlacementTest = Scene;

TEST_F(PlacementTest, PacksUnlessToldToSpread) {
  Add(SharedNode("n1", 2), SharedNode("n2", 2), P("a", 10).On("n2").Holding(1, 4000));
  P pod = P("P", 0).Wanting(4000);
  EXPECT_EQ(Plan(pod), "PLACE n2:g1");
  EXPECT_EQ(Plan(pod.Requesting([](GpuRequest& r) { r.preference.policy = CardPolicy::kSpread; })),
            "PLACE n2:g0");
  EXPECT_EQ(Plan(pod.WithPending([](PendingSpec& d) { d.node_policy = NodePolicy::kSpread; })),
            "PLACE n1:g0");
}

TEST_F(PlacementTest, PreferencesOutweighPacking) {
  Node liked = SharedNode("liked", 1);
  liked.labels = {{"app", "x"}};
  Node full = SharedNode("full", 1);
  Add(liked, full, P("a", 10).On("full").Holding(0, 12000));
  EXPECT_EQ(Plan(P("P", 0).Wanting(4000).WithPending([](PendingSpec& d) {
              d.preferred_nodes = {{1, AppIs("x")}};
            })),
            "PLACE liked:g0");
  full.taints = {{.key = "soft", .effect = TaintEffect::kPreferNoSchedule}};
  Add(full);
  EXPECT_EQ(Plan(P("P", 0).Wanting(4000)), "PLACE liked:g0");
  EXPECT_EQ(
      Plan(P("P", 0).Wanting(4000).WithPending([](PendingSpec& d) { d.tolerations = {{.key = "soft"}}; })),
      "PLACE full:g0");
}

TEST_F(PlacementTest, NodeConstraintsFollowKubernetes) {
  using Op = Requirement::Op;
  Node node = SharedNode("n", 1);
  node.labels = {{"zone", "a"}, {"size", "8"}};
  Add(node);
  const std::vector<std::pair<Requirement, bool>> cases = {
      {{"zone", Op::kIn, {"a", "b"}}, true},
      {{"zone", Op::kNotIn, {"a"}}, false},
      {{"none", Op::kNotIn, {"a"}}, true},
      {{"none", Op::kExists}, false},
      {{"zone", Op::kDoesNotExist}, false},
      {{"size", Op::kGt, {"7"}}, true},
      {{"size", Op::kLt, {"8"}}, false},
      {{"zone", Op::kGt, {"1"}}, false},
      {{std::string(kNodeNameField), Op::kIn, {"n"}}, true}};
  for (const auto& [requirement, fits] : cases) {
    const Selector term = {{requirement, {"size", Op::kExists}}};
    const P pod = P("P", 0).Wanting(1).WithPending([&](PendingSpec& d) {
      d.node_affinity = {{.matches_nothing = true}, term};
    });
    EXPECT_EQ(Ask(pod).has_plan(), fits) << requirement.key;
    // A hold is checked by other code than a search.
    if (fits) cluster_.Release(Reserve(pod)->id, "");
  }
  node.taints = {{.key = "gpu", .value = "yes"}};
  node.cordoned = true;
  Add(node);
  const auto cause = [&](std::vector<Toleration> tolerations) {
    return JudgeNodes(RequestFor(
        P("P", 0).Wanting(1).WithPending([&](PendingSpec& d) { d.tolerations = tolerations; })))[0]
        .cause;
  };
  EXPECT_EQ(cause({{.key = "gpu", .value = "yes"}}), Cause::kCordoned);
  EXPECT_EQ(cause({{.key = "node.kubernetes.io/unschedulable"}, {.key = "gpu", .value = "no"}}),
            Cause::kTaint);
  EXPECT_EQ(cause({{.op = Toleration::Op::kExists}}), Cause::kFits);
}

TEST_F(PlacementTest, CardFiltersAndTopology) {
  Node node = SharedNode("n", 4);
  node.gpus.cards[2].model = "NVIDIA L40S";
  node.gpus.links = {{0, 1, 50}, {1, 3, 400}, {0, 2, 10}};
  Add(node);
  const auto with = [&](int cards, const std::function<void(GpuRequest&)>& edit) {
    return Plan(P("P", 0).Wanting(1000, 0, cards).Requesting(edit));
  };
  EXPECT_EQ(with(1, [](GpuRequest& r) { r.filter.models = {"l4"}; }), "PLACE n:g2");
  EXPECT_EQ(with(2, [](GpuRequest& r) { r.filter = {.not_models = {"L40"}, .not_ids = {"g0"}}; }),
            "PLACE n:g1,g3");
  EXPECT_EQ(with(2, [](GpuRequest& r) { r.filter.ids = {"g3"}; }), "UNSCHEDULABLE");
  EXPECT_EQ(with(2, [](GpuRequest& r) { r.preference.topology_aware = true; }), "PLACE n:g1,g3");
  EXPECT_EQ(with(1, [](GpuRequest& r) { r.preference.topology_aware = true; }), "PLACE n:g2");
  Add(P("a", 10).On("n").Holding(0, 1000));
  EXPECT_EQ(with(1, [](GpuRequest& r) { r.empty_cards = true; }), "PLACE n:g1");
}

TEST_F(PlacementTest, ARequiredPartitionDecidesWhoGoes) {
  Node node = SharedNode("n", 4);
  node.gpus.partitions = {{.cards = {0, 1}}, {.cards = {2, 3}}};
  Add(node, P("a", 20).On("n").Holding(0, 1000), P("b", 10).On("n").Holding(3, 1000));
  EXPECT_EQ(Plan(P("P", 100).WantingWhole(2)), "PLACE n:g1,g2");
  node.gpus.partitions_required = true;
  Add(node);
  EXPECT_EQ(Plan(P("P", 100).WantingWhole(2)), "PREEMPT n:g2,g3 victims b");
}

class GangTest : public Scene {
 protected:
  // Returns the first member.
  Pod AddGang(const std::string& name, int size, int minimum, const P& like) {
    Add(GangSpec{.key = name, .minimum = minimum});
    for (int i = 0; i < size; ++i)
      Add(P(like).InGang(name).With([&](Pod& pod) { pod.name = pod.uid = name + std::to_string(i); }));
    return *cluster_.store().FindPod("ns", name + "0");
  }
};

TEST_F(GangTest, SaysWhatIsMissing) {
  Add(SharedNode("n", 4));
  const Pod first = P("g0", 100).Wanting(1000).InGang("g");
  EXPECT_THAT(Ask(first).reason(), HasSubstr("PodGroup ns/g, which does not exist"));
  Add(GangSpec{.key = "g", .minimum = 2});
  EXPECT_THAT(Ask(first).reason(), HasSubstr("1 of 2 exist"));
  Add(P("g1", 100).InGang("g").On("n").With([](Pod& pod) { pod.phase = PodPhase::kSucceeded; }));
  EXPECT_EQ(Plan(first), "PLACE n:g0");
}

TEST_F(GangTest, MembersAboveTheMinimumTakeFreeRoomOnly) {
  Add(SharedNode("n", 2), P("a", 10).On("n").Holding(0, 16000), P("b", 20).On("n").Holding(1, 16000));
  const Pod first = AddGang("g", 2, 1, P("", 100).Wanting(16000));
  ASSERT_EQ(Reserve(first)->plan->victims.size(), 1);
  EXPECT_THAT(Ask(*cluster_.store().FindPod("ns", "g1")).reason(), HasSubstr("free room only"));
}

TEST_F(GangTest, LikeNodesUnderOneBudgetDoNotMultiplyTheSearch) {
  Add(BudgetFor("web", 3));
  for (int i = 0; i < 400; ++i) {
    const std::string node = "n" + std::to_string(i);
    Add(SharedNode(node, 1),
        P("r" + node, 10).On(node).App(i % 2 == 0 ? "web" : "job").Holding(0, i % 2 == 0 ? 9000 : 12000));
  }
  const Decision decision = Ask(AddGang("g", 40, 40, P("", 100).Wanting(16000)));
  EXPECT_TRUE(decision.proven_optimal);
  EXPECT_EQ(decision.cost.budget_violations, 0);
  EXPECT_EQ(decision.cost.share, 3 * 563 + 37 * 750);
}

TEST_F(GangTest, VeryUnlikeMembersStillGetAPlan) {
  Add(GangSpec{.key = "g", .minimum = 30});
  for (int i = 0; i < 30; ++i) {
    const std::string id = std::to_string(i);
    Add(SharedNode("n" + id, 1), P("r" + id, 10).On("n" + id).Holding(0, 16000),
        P("g" + id, 100).Wanting(7000 + i).InGang("g"));
  }
  const Decision decision = Ask(*cluster_.store().FindPod("ns", "g0"));
  EXPECT_EQ(decision.placements.size(), 30);
  EXPECT_EQ(decision.victims.size(), 15);
  EXPECT_FALSE(decision.proven_optimal);
}

}  // namespace
}  // namespace cardroom::testing
