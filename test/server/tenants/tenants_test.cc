#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "adapters/documents/tenant_text.h"
#include "core/plan/planner.h"
#include "core/plan/reasons.h"
#include "server/journal/audit.h"
#include "server/journal/tenant_reason.h"
#include "server/live/executor/why_evicted.h"
#include "server/metrics/namespace_counts.h"
#include "server/metrics/team_metrics.h"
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
  const char* kept = "kept for job lab/My Gang, which has waited for long";
  EXPECT_EQ(documents::WithoutOtherPods(kept, "lab"), kept);
  EXPECT_EQ(documents::WithoutOtherPods(kept, "x"),
            "kept for a job of another namespace, which has waited for long");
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

TEST(WhyEvicted, TellsOnlyTheBorrowersOfAPlanOfTheTeam) {
  Decision plan = PlanAgainst(PodBuilder("a", 10).On("n1").Holding(0, 16000));
  plan.reclaims_for = "speech";
  EXPECT_THAT(WhyEvicted(EvictionFor(plan), {}),
              AllOf(HasSubstr("higher priority"), Not(HasSubstr("speech"))));
  EXPECT_THAT(AuditLine(EvictionFor(plan)), Not(HasSubstr("speech")));
  plan.victims.front().reclaimed_from = "vision";
  EXPECT_THAT(WhyEvicted(EvictionFor(plan), {}),
              AllOf(HasSubstr("reclaimed for team speech"), Not(HasSubstr("higher priority"))));
}

TEST(TeamCounters, BeginAtZeroAndCountTeamsBeyondTheLimitTogether) {
  Event eviction = EvictionFor(PlanAgainst(PodBuilder("a", 10).On("n1").Holding(0, 16000)));
  eviction.grounds.team = "a";
  Journal journal;
  for (int i = 0; i < 1200; ++i) {
    eviction.victim = Victim{.reclaimed_from = "t" + std::to_string(1000 + i)};
    journal.Add(eviction);
  }
  eviction.kind = Event::Kind::kFailed;
  journal.Add(eviction);
  const ViewPtr empty = testing::World{}.Load().Publish(testing::kNow);
  TeamCounters counters;
  const auto scrape = [&] {
    std::map<std::string, double> pods;
    counters.Scrape(*empty, journal.reclaims(), [&](const prometheus::MetricFamily& family) {
      if (family.name != "cardroom_team_reclaimed_pods_total") return;
      for (const prometheus::ClientMetric& series : family.metric)
        pods[series.label[1].value + " " + series.label[0].value] = series.counter.value;
    });
    return pods;
  };
  EXPECT_EQ(scrape().at("for a"), 0);
  const std::map<std::string, double> found = scrape();
  EXPECT_EQ(found.size(), 2 * 1001);
  EXPECT_EQ(found.at("for a"), 1200);
  EXPECT_EQ(found.at("from t1998"), 1);
  EXPECT_EQ(found.at("from _other"), 201);  // Team a has one of the places.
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
