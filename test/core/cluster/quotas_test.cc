// Quotas over time: at commit, while a hold waits, and beside other holds. The search is in
// brute_force_test.cc.
#include <gmock/gmock.h>

#include "core/fit/node_verdicts.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::HasSubstr;
using P = PodBuilder;

void Elsewhere(Pod& pod) { pod.ns = "other"; }
void ByVolcano(Pod& pod) { pod.by_volcano = true; }

class QuotaTest : public Scene {
 protected:
  // A pod that every kind of quota applies to.
  static P Limited(const std::string& name, int32_t priority) {
    return P(name, priority)
        .With(ByVolcano)
        .With([](Pod& pod) { pod.by_koordinator = true; })
        .WithPending([](PendingSpec& d) { d.within_queue = true; });
  }
  void AddQuota(QuotaKind kind, int cards) {
    if (kind == QuotaKind::kNamespace)
      Add(Quota{.ns = "ns", .name = "q", .cards = {{.memory = cards * 16000 * kMiB}}});
    if (kind == QuotaKind::kQueue) Add(Queue{.name = "default", .capability = {{kCountResource, cards}}});
    if (kind == QuotaKind::kElastic)
      Add(ElasticQuota{.ns = "ns", .name = "ns", .max = {{kCountResource, cards}}});
  }
  bool Ready(ReservationId id) {
    cluster_.Publish(now_);
    return cluster_.ledger().Find(id)->ready();
  }
};

class EachQuotaTest : public QuotaTest, public ::testing::WithParamInterface<QuotaKind> {};
INSTANTIATE_TEST_SUITE_P(Of, EachQuotaTest,
                         ::testing::Values(QuotaKind::kNamespace, QuotaKind::kQueue, QuotaKind::kElastic));

TEST_P(EachQuotaTest, TwoPlansOnOtherNodesCannotBothTakeTheLastOfIt) {
  Add(SharedNode("n1", 1), SharedNode("n2", 1), SharedNode("n3", 1));
  AddQuota(GetParam(), 2);
  std::vector<std::pair<Request, Decision>> plans;
  for (const std::string node : {"n1", "n2", "n3"}) {
    Request request = RequestFor(Limited("on-" + node, 10).Wanting(16000));
    request.members[0].only_nodes = std::make_shared<const std::vector<std::string>>(1, node);
    plans.emplace_back(request, Decide(request));
  }
  EXPECT_TRUE(cluster_.Commit(plans[0].first, plans[0].second, now_).ok());
  EXPECT_TRUE(cluster_.Commit(plans[1].first, plans[1].second, now_).ok()) << "enough is left for it";
  EXPECT_THAT(cluster_.Commit(plans[2].first, plans[2].second, now_).status().ToString(), HasSubstr("quota"));
}

TEST_P(EachQuotaTest, AQuotaThatAppearsDuringTheSearchCounts) {
  Add(SharedNode("n1", 1));
  const Request request = RequestFor(Limited("P", 10).Wanting(16000));
  const Decision decision = Decide(request);
  AddQuota(GetParam(), 0);
  EXPECT_TRUE(absl::IsAborted(cluster_.Commit(request, decision, now_).status()));
  EXPECT_EQ(JudgeFit(RequestFor(Limited("P", 10).Wanting(16000)))[0].cause, Cause::kQuota);
}

TEST_P(EachQuotaTest, AHoldOfLowerPriorityGivesItsQuotaUp) {
  Add(SharedNode("n1", 1), SharedNode("n2", 1));
  AddQuota(GetParam(), 1);
  const ReservationId low = Reserve(Limited("low", 10).Wanting(16000))->id;
  EXPECT_EQ(Plan(Limited("equal", 10).Wanting(16000)), "UNSCHEDULABLE");
  Reserve(Limited("high", 100).Wanting(16000));
  EXPECT_EQ(cluster_.ledger().Find(low), nullptr);
}

TEST_F(QuotaTest, AHoldWaitsForTheQuotaOfAVictimOnAnotherNode) {
  Add(SharedNode("large", 1), SharedNode("small", 1, 8000), P("own", 10).On("small").Holding(0, 8000),
      P("a", 10).On("large").Holding(0, 16000).With(Elsewhere));
  AddQuota(QuotaKind::kNamespace, 1);
  const P pod = P("P", 100).Wanting(16000);
  EXPECT_EQ(Plan(pod), "PREEMPT large:g0 victims own a");
  const ReservationId id = Reserve(pod)->id;
  cluster_.RemovePod("other", "a");
  EXPECT_FALSE(Ready(id));
  cluster_.RemovePod("ns", "own");
  EXPECT_TRUE(Ready(id));
}

TEST_F(QuotaTest, AHoldEndsIfThePodWhoseQuotaItAwaitsIsSpared) {
  Add(SharedNode("n1", 1), SharedNode("n2", 1), P("own", 10).On("n1").Holding(0, 16000));
  AddQuota(QuotaKind::kNamespace, 1);
  const auto on_n1 = [](PendingSpec& d) {
    d.node_affinity = {{{{.key = std::string(kNodeNameField), .values = {"n1"}}}}};
  };
  const ReservationId rival = Reserve(P("rival", 100).Wanting(16000).With(Elsewhere).WithPending(on_n1))->id;
  const ReservationPtr waiting = Reserve(P("P", 5).Wanting(16000));
  EXPECT_EQ(waiting->plan->outcome, Outcome::kWait);
  cluster_.Release(rival, "given up");
  cluster_.Publish(now_);
  EXPECT_EQ(cluster_.ledger().Find(waiting->id), nullptr);
}

TEST_F(QuotaTest, NobodyIsEvictedOnAShareThatMayNotAllowForTheNewPod) {
  Add(SharedNode("n1", 2), P("own", 20).On("n1").Holding(0, 16000),
      P("a", 10).On("n1").Holding(1, 16000).With(Elsewhere));
  ElasticQuota quota{
      .ns = "ns", .name = "ns", .max = {{kCountResource, 8}}, .runtime = {{kCountResource, 1}}};
  Add(quota);
  const P pod = Limited("P", 100).Wanting(16000).With([&](Pod& p) { p.created = now_; });
  EXPECT_THAT(Ask(pod).reason(), HasSubstr("has not shown yet that ElasticQuota ns"));
  now_ += ElasticQuota::kRuntimeLag;
  EXPECT_EQ(Plan(pod), "PREEMPT n1:g0 victims own");
  now_ = kNow;
  quota.runtime[0].amount = 2;
  Add(quota);
  EXPECT_EQ(Plan(pod), "PREEMPT n1:g1 victims a");
}

}  // namespace
}  // namespace cardroom::testing
