// Affinity, spread and volumes where the brute force does not reach: holds, commits, wishes and doubt.
#include <gmock/gmock.h>

#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::HasSubstr;

class RulesTest : public Scene {
 protected:
  // Its zone is its first letter.
  static Node Zoned(const std::string& name, int cards = 1) {
    Node node = SharedNode(name, cards);
    node.labels = {{kHost, name}, {"zone", name.substr(0, 1)}};
    return node;
  }

  static PodBuilder Urgent(const std::string& name = "p") {
    return PodBuilder(name, 100).Wanting(16000).App("p");
  }
  static PodBuilder Running(const std::string& name, int32_t priority, const std::string& node) {
    return PodBuilder(name, priority).On(node).Holding(0, 16000);
  }
  static auto Having(const PodTerm& term) {
    return [=](Pod& pod) { pod.terms.push_back(term); };
  }
  static auto Near(const std::string& app) {
    return [=](PendingSpec& pending) { pending.affinity = {Term(app, "zone")}; };
  }
  static auto Spreading(bool required) {
    return [=](PendingSpec& pending) {
      pending.spread = {{.pods = Term("p", "").pods, .topology_key = "zone", .required = required}};
    };
  }
  static auto Claiming(const std::string& claim) {
    return [=](Pod& pod) { pod.claims = {{claim}}; };
  }
};

TEST_F(RulesTest, AVictimOnAnotherNodeIsAwaited) {
  Add(Zoned("a0"), Zoned("a1", 0), PodBuilder("noisy", 10).On("a1").App("noisy"));
  const ReservationPtr held = Reserve(Urgent().With(Having(Term("noisy", "zone"))));
  EXPECT_EQ(Summary(AsDecision(*held)), "PREEMPT a0:g0 victims noisy");
  EXPECT_THAT(held->plan->reason(), HasSubstr("ns/noisy must leave another node for anti-affinity"));
  EXPECT_FALSE(held->ready());
  cluster_.RemovePod("ns", "noisy");
  cluster_.Publish(now_);
  EXPECT_TRUE(cluster_.ledger().Find(held->id)->ready());
}

TEST_F(RulesTest, HeldPodsCountInBothDirections) {
  Add(Zoned("a0"), Zoned("a1"), Zoned("b0"), Running("x", 10, "b0"));
  Reserve(Urgent("held").With(Having(Term("shy", "zone"))));
  EXPECT_EQ(Plan(Urgent()), "PLACE a1:g0");
  EXPECT_EQ(Plan(Urgent().App("shy")), "PREEMPT b0:g0 victims x");
  EXPECT_EQ(Plan(Urgent().With(Having(Term("p", "zone")))), "PREEMPT b0:g0 victims x");
  EXPECT_EQ(Plan(Urgent().WithPending(Spreading(true))), "PREEMPT b0:g0 victims x");
  EXPECT_EQ(Plan(Urgent().App("friend").WithPending(Near("p"))), "PLACE a1:g0");
}

TEST_F(RulesTest, ACommitFailsIfAnotherNodeHasSpoiledThePlan) {
  Add(Zoned("a0"), Zoned("a1", 0), Running("x", 10, "a0"));
  const Request request = RequestFor(Urgent().With(Having(Term("noisy", "zone"))));
  const Decision decision = Decide(request);
  ASSERT_EQ(Summary(decision), "PREEMPT a0:g0 victims x");
  Add(PodBuilder("noisy", 200).On("a1").App("noisy"));
  EXPECT_EQ(cluster_.Commit(request, decision, now_).status().code(), absl::StatusCode::kAborted);
}

TEST_F(RulesTest, NobodyIsEvictedOnceTheAffinityIsLost) {
  Add(Zoned("a0"), Zoned("a1", 0), Running("x", 10, "a0"), PodBuilder("cache", 200).On("a1").App("cache"));
  Reserve(Urgent().WithPending(Near("cache")));
  ASSERT_EQ(DueEvictions(cluster_).size(), 1);
  cluster_.RemovePod("ns", "cache");
  cluster_.Publish(now_);
  EXPECT_TRUE(DueEvictions(cluster_).empty());
}

TEST_F(RulesTest, TheVictimOfAnotherPlanSatisfiesNoAffinity) {
  Add(Zoned("a0"), Zoned("a1"), Running("cache", 10, "a0").App("cache"), Running("x", 20, "a1"));
  Reserve(Urgent("first"));
  EXPECT_EQ(Plan(Urgent().WithPending(Near("cache"))), "UNSCHEDULABLE");
}

TEST_F(RulesTest, WishesComeBeforePackingButCostNoEviction) {
  Add(Zoned("a0", 2), Zoned("b0", 2), Running("sibling", 10, "a0").App("p"));
  const PodBuilder shy = Urgent().With(Having(Term("p", "zone", -1)));
  EXPECT_EQ(Plan(Urgent()), "PLACE a0:g1");
  EXPECT_EQ(Plan(shy), "PLACE b0:g0");
  EXPECT_EQ(Plan(Urgent().WithPending(Spreading(false))), "PLACE b0:g0");
  Add(Running("x", 10, "b0").Holding(1, 16000));
  EXPECT_EQ(Plan(shy), "PLACE a0:g1");
}

TEST_F(RulesTest, ARunningPodsWishCountsToo) {
  Add(Zoned("a0", 2), Zoned("b0", 2), Running("shy", 10, "a0").With(Having(Term("p", kHost, -1))));
  EXPECT_EQ(Plan(Urgent()), "PLACE b0:g0");
}

TEST_F(RulesTest, WishesChooseAmongEquallyCheapVictims) {
  Add(Zoned("a0"), Zoned("b0"), Running("x", 10, "a0"), Running("y", 10, "b0"),
      PodBuilder("cache", 200).On("b0").App("cache"));
  const PodBuilder pod = Urgent().With(Having(Term("cache", kHost, 100)));
  EXPECT_EQ(Plan(pod), "PREEMPT b0:g0 victims y");
  Add(Running("y", 11, "b0"));
  EXPECT_EQ(Plan(pod), "PREEMPT a0:g0 victims x");
}

TEST_F(RulesTest, NobodyIsEvictedOnAClaimInDoubt) {
  const PodBuilder pod = Urgent().With(Claiming("data"));
  Add(Zoned("a0"), Running("x", 10, "a0"));
  EXPECT_THAT(Ask(pod).reason(), HasSubstr("volume claim ns/data does not exist"));
  Add(RuleObject(HiddenKind{"persistentvolumeclaims"}));
  EXPECT_THAT(Ask(pod).reason(), HasSubstr("may not read persistentvolumeclaims"));
  Add(RuleObject(VolumeClaim{.name = "ns/data", .volume = "v", .bound = true}),
      RuleObject(Volume{.name = "v", .problem = "spec.nodeAffinity: is no object"}));
  EXPECT_THAT(Ask(pod).reason(), HasSubstr("PersistentVolume v"));
  EXPECT_EQ(Plan(pod), "UNSCHEDULABLE");
  Add(RuleObject(Volume{.name = "v"}));
  EXPECT_EQ(Plan(pod), "PREEMPT a0:g0 victims x");
}

TEST_F(RulesTest, NobodyIsEvictedWithoutTheLabelsOfANamespace) {
  PodTerm term = Term("x", "zone");
  term.namespace_selector = Selector{{{.key = "team", .values = {"a"}}}};
  Add(Zoned("a0"), Running("x", 10, "a0"));
  EXPECT_THAT(Ask(Urgent().With(Having(term))).reason(), HasSubstr("the labels of Namespace ns"));
  Add(RuleObject(Namespace{"ns"}));
  EXPECT_EQ(Plan(Urgent().With(Having(term))), "PREEMPT a0:g0 victims x");
}

TEST_F(RulesTest, ANamespaceSelectorThatOnlyExcludesNeedsTheSchedulersWordToo) {
  PodTerm term{.namespace_selector = Selector{{{"team", Requirement::Op::kDoesNotExist}}},
               .topology_key = kHost};
  Add(Zoned("a0"), RuleObject(Namespace{"ns", {{"team", "a"}}}), PodBuilder("x", 10).On("a0"));
  const Decision decision = Ask(Urgent().With(Having(term)));
  EXPECT_EQ(Summary(decision), "PLACE a0:g0");
  EXPECT_THAT(decision.reason(), HasSubstr("a namespaceSelector that only excludes"));
}

TEST_F(RulesTest, AFreeVolumeIsNotPromisedTwice) {
  const VolumeTraits local{.storage_class = "local"};
  Add(Zoned("a0", 2), RuleObject(StorageClass{.name = "local", .waits = true}),
      RuleObject(Volume{.name = "v", .traits = local, .available = true}),
      RuleObject(VolumeClaim{.name = "ns/first", .traits = local}),
      RuleObject(VolumeClaim{.name = "ns/second", .traits = local}));
  Reserve(Urgent("held").With(Claiming("first")));
  EXPECT_THAT(Ask(Urgent().With(Claiming("second"))).reason(), HasSubstr("finds no free volume"));
}

}  // namespace
}  // namespace cardroom::testing
