#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "adapters/documents/tenant_text.h"
#include "core/plan/planner.h"
#include "core/plan/reasons.h"
#include "server/journal/tenant_reason.h"
#include "server/live/executor/why_evicted.h"
#include "server/metrics/namespace_counts.h"
#include "test/core/support/world.h"

namespace cardroom::server {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using testing::PodBuilder;

Pod InNamespace(Pod pod, const std::string& ns) {
  pod.ns = ns;
  return pod;
}

// For ns/p, which needs the only card.
Decision PlanAgainst(const Pod& resident) {
  const Pod pending = PodBuilder("p", 100).Wanting(16000);
  Cluster cluster =
      testing::World{.nodes = {testing::SharedNode("n1", 1)}, .pods = {resident, pending}}.Load();
  return Decide(cluster.RequestFor(cluster.store().FindPodByUid("p"), testing::kNow));
}

Event EvictionFor(const Plan& plan) {
  return {.kind = Event::Kind::kEvicted,
          .pod = plan.placements.front().pod,
          .victim = plan.victims.front(),
          .priority = 100,
          .grounds = GroundsOf(plan)};
}

TEST(WithoutOtherPods, HidesOnlyPodsOfOtherNamespaces) {
  EXPECT_EQ(documents::WithoutOtherPods("pod lab/a.0, pod lab-2/b and the cards of la/c", "lab"),
            "pod lab/a.0, a pod of another namespace and the cards of a pod of another namespace");
  EXPECT_EQ(documents::WithoutOtherPods("pod x/y/z", "lab"), "a pod of another namespace/z");
  for (const char* text : {"", "/", "pod /a", "0/3 nodes", "the pod nvidia.com/gpu and/or http://a/b"})
    EXPECT_EQ(documents::WithoutOtherPods(text, "lab"), text);
}

TEST(ReasonForTenant, NamesAnAwaitedPodOnlyInItsNamespace) {
  const Pod leaving = PodBuilder("a", 10).On("n1").Holding(0, 16000).Terminating();
  EXPECT_EQ(ReasonForTenant(PlanAgainst(leaving), "ns"), "waits for ns/a to terminate");
  EXPECT_EQ(ReasonForTenant(PlanAgainst(InNamespace(leaving, "lab")), "ns"),
            "waits for other pods to terminate");
}

TEST(WhyEvicted, ClaimsNoProofThatThePlanLacks) {
  Decision plan = PlanAgainst(PodBuilder("a", 10).On("n1").Holding(0, 16000));
  plan.victims.front().budget = "ns/web";
  plan.cost.budget_violations = 1;
  EXPECT_THAT(
      WhyEvicted(EvictionFor(plan), {.fewest_victims_first = true}),
      AllOf(HasSubstr("proven"), HasSubstr("then number of pods"), HasSubstr("every way would have")));

  plan.proven_optimal = false;
  const auto modest = AllOf(Not(HasSubstr("proven")), HasSubstr("no way was found that keeps every budget"));
  Decision unproven = plan;
  unproven.reasons.back() = {"NOT_PROVEN", ""};
  EXPECT_THAT(WhyEvicted(EvictionFor(unproven), {}), AllOf(modest, HasSubstr("a cheaper one may exist")));
  RestateAsKept(plan);
  EXPECT_THAT(WhyEvicted(EvictionFor(plan), {}), AllOf(modest, HasSubstr("when the plan was proposed")));
}

TEST(NamespaceCounts, CountsNamespacesBeyondTheLimitTogether) {
  Event eviction = EvictionFor(PlanAgainst(PodBuilder("a", 10).On("n1").Holding(0, 16000)));
  NamespaceCounts counts;
  for (int i = 0; i < 1200; ++i) {
    eviction.victim = Victim{std::make_shared<const Pod>(Pod{.ns = std::to_string(i)})};
    counts.Add(eviction);
  }
  const ViewPtr empty = testing::World{}.Load().Publish(testing::kNow);
  counts.Scrape(*empty);
  const prometheus::MetricFamily evictions = counts.Scrape(*empty).front();
  std::map<std::string, double> found;
  for (const prometheus::ClientMetric& series : evictions.metric)
    found[series.label.front().value] = series.counter.value;
  EXPECT_EQ(found.size(), 1001);
  EXPECT_EQ(found["998"], 1);
  EXPECT_EQ(found["_other"], 201);  // The preemptor's namespace has one of the places.
}

}  // namespace
}  // namespace cardroom::server
