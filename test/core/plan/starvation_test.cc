// Room that is kept for starved jobs: who gets it, where, whom it bars, and its bounds.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/fit/kept_room.h"
#include "core/fit/node_verdicts.h"
#include "core/plan/backlog.h"
#include "core/plan/keeper.h"
#include "test/core/support/claims.h"
#include "test/core/support/random_world.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::HasSubstr;
using P = PodBuilder;

constexpr int64_t kCard = 16000;

P Aged(P pod, absl::Duration age) {
  return pod.With([&](Pod& edited) { edited.created = kNow - age; });
}

// A pod that ends by itself, and has a whole card.
P Batch(const std::string& node, int card, int32_t priority = 50, absl::Duration age = absl::Hours(1)) {
  return Aged(P(absl::StrCat(node, "-", card), priority), age)
      .On(node)
      .Holding(card, kCard)
      .With([](Pod& pod) { pod.ends = true; });
}

P Service(const std::string& node, int card, int32_t priority = 50) {
  return Batch(node, card, priority).With([](Pod& pod) { pod.ends = false; });
}

P Large(const std::string& name = "big", int32_t priority = 50, absl::Duration age = absl::Hours(3)) {
  return Aged(P(name, priority), age).Wanting(kCard, 0, 4);
}

P Small(int32_t priority = 50) { return Aged(P("small", priority), absl::Minutes(1)).Wanting(kCard); }

Settings WithKeeps() {
  Settings settings{.starved_after = absl::Minutes(30), .max_kept_time = absl::Hours(6)};
  settings.teams = true;
  return settings;
}

class StarvationTest : public Scene {
 protected:
  StarvationTest() { cluster_ = Cluster(WithKeeps()); }

  // A node of four cards, of which so many run batch pods.
  void AddBusy(const std::string& node, int pods, const std::string& rack = "") {
    Node added = SharedNode(node, 4);
    added.labels = {{kHost, node}, {"rack", rack}};
    Add(added);
    for (int card = 0; card < pods; ++card) Add(Batch(node, card));
  }

  // Reviews after `wait`, and gives the keeps in force, as in "big:n1,n2 other:n3".
  std::string Kept(absl::Duration wait = absl::ZeroDuration()) {
    keeper_.Review(cluster_, now_ += wait);
    const ViewPtr view = cluster_.Publish(now_);
    std::set<std::string> keeps;
    for (size_t i = 0; view->kept != nullptr && i < view->kept->keeps.size(); ++i) {
      const Keep& keep = view->kept->keeps[i];
      const auto name = [](std::string* out, const KeptNode& node) { *out += node.name; };
      if (keep.InForce(now_)) keeps.insert(keep.pod->name + ":" + absl::StrJoin(keep.nodes, ",", name));
    }
    return absl::StrJoin(keeps, " ");
  }

  Keeper keeper_;
};

TEST_F(StarvationTest, KeepsTheNodeThatEmptiesSoonestUntilTheJobStarts) {
  AddBusy("n1", 4);
  AddBusy("n2", 2);
  Add(Large());
  EXPECT_EQ(Plan(Small()), "PLACE n2:g2");
  EXPECT_EQ(Kept(), "big:n2");
  EXPECT_EQ(Ask(Small()).outcome, Outcome::kUnschedulable);
  EXPECT_THAT(Ask(Small()).reason(), HasSubstr("kept for job ns/big"));
  EXPECT_EQ(JudgeFit(RequestFor(Small()))[*cluster_.view()->FindNode("n2")].cause, Cause::kKept);
  EXPECT_THAT(Ask(Large()).reason(), HasSubstr("room is kept for it on 1 node"));
  EXPECT_EQ(IdleShareOf(cluster_.view()->kept->keeps.front(), *cluster_.view()), 2000);

  cluster_.RemovePod("ns", "n1-0");
  EXPECT_EQ(Plan(Small()), "PLACE n1:g0");
  cluster_.RemovePod("ns", "n2-0");
  cluster_.RemovePod("ns", "n2-1");
  EXPECT_EQ(Kept(), "big:n2");
  Add(Bound(Reserve(Large())->holds.front().placement));
  EXPECT_EQ(Kept(), "");
  EXPECT_EQ(cluster_.view()->kept, nullptr);
}

TEST_F(StarvationTest, AJobIsStarvedOnlyOnceYoungerPodsOfNoHigherPriorityHavePassedItForLong) {
  Add(SharedNode("n", 4), Batch("n", 0, 50, absl::Hours(1)), Large("big", 50, absl::Minutes(20)));
  Add(Batch("n", 1, 51, absl::Minutes(1)));
  EXPECT_EQ(Kept(absl::Hours(1)), "");
  Add(Batch("n", 2, 50, absl::Minutes(1)));
  EXPECT_EQ(Kept(absl::Minutes(1)), "big:n");

  cluster_.RemovePod("ns", "big");
  Add(Large("next", 50, absl::Minutes(2)));
  now_ = kNow;
  EXPECT_EQ(Kept(absl::Minutes(27)), "");
  EXPECT_EQ(Kept(absl::Minutes(1)), "next:n");
}

TEST_F(StarvationTest, HigherPrioritiesOlderPodsAndHoldersPass) {
  AddBusy("n", 2);
  const Pod holder = Aged(P("holder", 50), absl::Minutes(1)).Wanting(kCard);
  Add(Large(), holder);
  EXPECT_EQ(Kept(), "big:n");
  EXPECT_EQ(Ask(Small(51)).outcome, Outcome::kPlace);
  EXPECT_EQ(Ask(Aged(Small(), absl::Hours(4))).outcome, Outcome::kPlace);
  EXPECT_EQ(Ask(Aged(Small(49), absl::Hours(4))).outcome, Outcome::kUnschedulable);
  EXPECT_EQ(Ask(P("no-gpu", 0).Cpus(1)).outcome, Outcome::kPlace);

  Request early = RequestFor(holder);
  early.kept = KeptRule::kPass;
  ASSERT_TRUE(cluster_.Commit(early, Decide(early), now_).ok());
  EXPECT_EQ(JudgeFit(cluster_.RequestForOne(early.members.front().pod, now_)).front().cause, Cause::kFits);
}

TEST_F(StarvationTest, AHigherPriorityPrefersOtherFreeRoomButEvictsNobodyForThat) {
  AddBusy("n1", 3);
  Add(SharedNode("n2", 2), Service("n2", 0, 10), Large());
  const P urgent = Small(100).WithPending([](PendingSpec& spec) { spec.node_policy = NodePolicy::kBinpack; });
  EXPECT_EQ(Plan(urgent), "PLACE n1:g3");
  EXPECT_EQ(Kept(), "big:n1");
  EXPECT_EQ(Plan(urgent), "PLACE n2:g1");
  Add(Service("n2", 1, 10));
  EXPECT_EQ(Plan(urgent), "PLACE n1:g3");
}

TEST_F(StarvationTest, APodWithinItsTeamsGuaranteePasses) {
  AddBusy("n", 2);
  Add(TeamOf("owner", 1000), TeamOf("borrower", 0), Large());
  EXPECT_EQ(Kept(), "big:n");
  for (const auto& [team, cause] : {std::pair("owner", Cause::kFits), std::pair("borrower", Cause::kKept)}) {
    EXPECT_EQ(Ask(Small(10).InTeam(team)).has_plan(), cause == Cause::kFits) << team;
    EXPECT_EQ(JudgeFit(RequestFor(Small(10).InTeam(team))).front().cause, cause) << team;
  }
}

TEST_F(StarvationTest, DevicesOfClaimsAreKeptToo) {
  DeviceSlice slice = SliceOn("n");
  for (const char* name : {"d0", "d1"}) AddDevice(slice, name, "gpu");
  const auto claim = [](const char* name, int count) {
    return ClaimOf(name, {.requests = {{Exactly("gpu", count)}}});
  };
  Add(PlainNode("n", 0), slice, ClassOf("gpu"), claim("big", 2), claim("small", 1));
  Add(P("job", 50).On("n").Claiming("job").With([](Pod& pod) { pod.ends = true; }),
      Allocated(claim("job", 1), "n", {ResultFor("gpu", slice, "d0")}, {"job"}));
  Add(Aged(P("big", 50), absl::Hours(3)).Claiming("big"));
  const P small = Aged(P("small", 50), absl::Minutes(1)).Claiming("small");
  EXPECT_EQ(Ask(small).outcome, Outcome::kPlace);
  EXPECT_EQ(Kept(), "big:n");
  EXPECT_THAT(Ask(small).reason(), HasSubstr("kept for job ns/big"));
}

TEST_F(StarvationTest, AKeepOutlastsAPodThatPassesItAndWillEnd) {
  AddBusy("n", 2);
  Add(Large());
  EXPECT_EQ(Kept(), "big:n");
  const ReservationPtr held = Reserve(Small(100).With([](Pod& pod) { pod.ends = true; }));
  EXPECT_EQ(Kept(), "big:n");
  Add(Bound(held->holds.front().placement));
  EXPECT_EQ(Kept(), "big:n");
}

TEST_F(StarvationTest, NothingIsKeptForWhatCannotStartAsPodsEnd) {
  const std::vector<std::pair<std::string, std::function<void()>>> cases = {
      {"too large", [&] { Add(Aged(P("big", 50), absl::Hours(3)).Wanting(kCard, 0, 5)); }},
      {"too many CPUs", [&] { Add(Large().Cpus(1000)); }},
      {"a service in the way", [&] { Add(Large(), Service("n", 3)); }},
      {"an overdue pod", [&] { Add(Large(), Batch("n", 3).Terminating(-absl::Hours(1))); }},
      {"gated", [&] { Add(Large().WithPending([](PendingSpec& spec) { spec.gates = {"queue"}; })); }},
      {"unmodelled", [&] { Add(Large().WithPending([](PendingSpec& spec) { spec.unmodelled = {"x"}; })); }},
      {"incomplete", [&] { Add(GangSpec{.key = "g", .minimum = 2}, Large().InGang("g")); }},
      {"affinity",
       [&] { Add(Large().WithPending([](PendingSpec& s) { s.affinity = {Term("db", kHost)}; })); }},
      {"over quota",
       [&] { Add(Quota{.ns = "ns", .name = "q", .cards = {{.memory = 3 * kCard * kMiB}}}, Large()); }},
      {"over its team's max", [&] { Add(TeamOf("ns", 0, 3000), Large()); }},
      {"no creation time", [&] { Add(Large().With([](Pod& pod) { pod.created = absl::UnixEpoch(); })); }},
  };
  for (const auto& [name, add] : cases) {
    cluster_ = Cluster(cluster_.settings());
    keeper_ = {};
    AddBusy("n", 2);
    add();
    EXPECT_EQ(Kept(), "") << name;
  }
}

TEST_F(StarvationTest, CountsOnTimeLimitsAndOnPodsThatTheJobMayEvict) {
  AddBusy("n1", 3);
  Add(SharedNode("n2", 4), Service("n2", 0, 10), Service("n2", 1, 10), Service("n2", 2, 10));
  Add(Service("n2", 3).With([](Pod& pod) { pod.time_limit = absl::Minutes(70); }), Large());
  EXPECT_EQ(Kept(), "big:n2");
  Add(Large().WithPending([](PendingSpec& spec) { spec.never_preempts = true; }));
  EXPECT_EQ(Kept(absl::Minutes(1)), "big:n1");
}

TEST_F(StarvationTest, AJobWhoseSchedulerDoesNotPreemptIsKeptRoomAfterAll) {
  AddBusy("n1", 2);
  Add(SharedNode("n2", 4), Service("n2", 0, 10), Large());
  EXPECT_EQ(Kept(), "");
  EXPECT_EQ(Kept(cluster_.settings().hold_time), "big:n1");
}

TEST_F(StarvationTest, APodThatIsSlowToLeaveCountsUntilItsDeadline) {
  AddBusy("n1", 1);
  AddBusy("n2", 2);
  Add(Batch("n1", 1).Terminating(absl::Hours(48)), Large());
  EXPECT_EQ(Kept(), "big:n2");
}

TEST_F(StarvationTest, NobodyIsEvictedInPlaceOfKeptRoom) {
  AddBusy("n1", 2);
  Add(SharedNode("n2", 1), Service("n2", 0, 10), Large());
  EXPECT_EQ(Kept(), "big:n1");
  EXPECT_THAT(Ask(Small()).reason(), HasSubstr("kept for job ns/big"));
  // With the kept node full, it evicts whom it would have evicted anyway.
  Add(Batch("n1", 2), Batch("n1", 3));
  EXPECT_EQ(Plan(Small()), "PREEMPT n2:g0 victims n2-0");
}

TEST_F(StarvationTest, TheMissingMemberOfARunningGangPasses) {
  AddBusy("n1", 1);
  Add(GangSpec{.key = "g", .minimum = 2}, Batch("n1", 1).InGang("g"), Large());
  ASSERT_EQ(Kept(), "big:n1");
  EXPECT_EQ(Ask(Small().InGang("g")).outcome, Outcome::kPlace);
  Add(Batch("n1", 1).InJob("j", true));
  EXPECT_EQ(Ask(Small().InJob("j", true)).outcome, Outcome::kPlace);
  EXPECT_EQ(Ask(Small().InJob("j", false)).outcome, Outcome::kUnschedulable);
}

TEST_F(StarvationTest, NothingIsKeptForAPodThatLacksNoRoom) {
  AddBusy("n1", 0);
  Add(Batch("n1", 0).App("sleeper"), Aged(P("apart", 50), absl::Hours(3)).Wanting(1).With([](Pod& pod) {
    pod.terms = {Term("sleeper", kHost)};
  }));
  EXPECT_EQ(Kept(), "");
}

TEST_F(StarvationTest, NothingIsKeptBehindAPodThatWillOutlastTheKeep) {
  AddBusy("n1", 1);
  Add(Large(), Service("n1", 1).With([](Pod& pod) { pod.time_limit = absl::Hours(24 * 365); }));
  EXPECT_EQ(Kept(), "");
  Add(Batch("n1", 1).With([](Pod& pod) { pod.started = kNow - absl::Hours(24 * 90); }));
  EXPECT_EQ(Kept(absl::Hours(1)), "");
  Add(Batch("n1", 1));
  EXPECT_EQ(Kept(absl::Hours(1)), "big:n1");
}

TEST_F(StarvationTest, DeletingPodsRenewsNoDeadlineAndSkipsNoRest) {
  AddBusy("n1", 1);
  Add(GangSpec{.key = "g", .minimum = 2}, Large("next", 50, absl::Hours(2)));
  for (const char* name : {"a", "b", "c"})
    Add(Aged(P(name, 50), absl::Hours(3)).Wanting(kCard, 0, 2).InGang("g"));
  ASSERT_EQ(Kept(), "a:n1");
  cluster_.RemovePod("ns", "a");
  EXPECT_EQ(Kept(absl::Hours(1)), "b:n1");
  EXPECT_EQ(cluster_.view()->kept->keeps.front().until, kNow + absl::Hours(6));
  for (const char* name : {"b", "c"}) cluster_.RemovePod("ns", name);
  EXPECT_EQ(Kept(), "");
  EXPECT_EQ(Kept(absl::Minutes(50)), "");
  EXPECT_EQ(Kept(absl::Minutes(50)), "next:n1");
}

TEST_F(StarvationTest, ATeamIsKeptNoMoreThanItsMax) {
  AddBusy("n1", 1);
  AddBusy("n2", 1);
  Add(TeamOf("t", 0, 4000), Large("first").InTeam("t"), Large("second").InTeam("t"));
  EXPECT_EQ(Kept(), "first:n1");
  EXPECT_EQ(Kept(absl::Minutes(5)), "first:n1");
}

TEST_F(StarvationTest, OthersMayHaveWhatTheJobDoesNotNeed) {
  AddBusy("n1", 1);
  Add(SharedNode("n2", 2), Batch("n2", 0), GangSpec{.key = "g", .minimum = 2});
  for (const char* name : {"a", "b"}) Add(Aged(P(name, 50), absl::Hours(3)).Wanting(kCard, 0, 2).InGang("g"));
  Add(Service("n1", 0));
  EXPECT_EQ(Kept(), "a:n1,n2");
  Add(Bound(Reserve(Small())->holds.front().placement));
  EXPECT_EQ(cluster_.store().FindPodByUid("small")->node, "n1");
  EXPECT_EQ(Ask(Aged(P("next", 50), absl::Minutes(1)).Wanting(kCard)).outcome, Outcome::kUnschedulable);
}

TEST_F(StarvationTest, AGangIsKeptRoomWithinOneRack) {
  AddBusy("a1", 1, "a");
  AddBusy("a2", 4, "a");
  AddBusy("b1", 2, "b");
  AddBusy("b2", 2, "b");
  Add(GangSpec{.key = "g", .minimum = 2});
  for (const char* name : {"g0", "g1"})
    Add(Large(name).InGang("g").App("g").WithPending(
        [](PendingSpec& s) { s.affinity = {Term("g", "rack")}; }));
  EXPECT_EQ(Kept(), "g0:b1,b2");
  EXPECT_EQ(Plan(Small()), "PLACE a1:g1");
}

TEST_F(StarvationTest, TheOlderJobTakesWhicheverNodeEmptiesAndTheYoungerInheritsTheOther) {
  AddBusy("n1", 1);
  AddBusy("n2", 2);
  AddBusy("n3", 4);
  Add(Large("old", 50, absl::Hours(4)), Large("young"));
  EXPECT_EQ(Kept(), "old:n1 young:n2");
  cluster_.RemovePod("ns", "n2-0");
  cluster_.RemovePod("ns", "n2-1");
  Reserve(Large("old", 50, absl::Hours(4)));
  EXPECT_EQ(Kept(), "young:n1");
}

TEST_F(StarvationTest, AKeepMovesWithItsDeadline) {
  AddBusy("n1", 2);
  AddBusy("n2", 3);
  Add(Large());
  EXPECT_EQ(Kept(), "big:n1");
  cluster_.RemovePod("ns", "n2-0");
  EXPECT_EQ(Kept(absl::Minutes(1)), "big:n1");
  Add(Service("n1", 3, 100));
  EXPECT_EQ(Kept(absl::Seconds(1)), "big:n2");
  EXPECT_EQ(cluster_.view()->kept->keeps.front().until, kNow + absl::Hours(6));
}

TEST_F(StarvationTest, WhenItsTimeIsUpTheJobAndTheNodeRest) {
  AddBusy("n1", 1);
  Add(Large());
  EXPECT_EQ(Kept(), "big:n1");
  now_ += absl::Hours(6);
  EXPECT_EQ(Ask(Small()).outcome, Outcome::kPlace);
  Add(Large("other"));
  EXPECT_EQ(Kept(), "");
  cluster_.RemovePod("ns", "other");
  AddBusy("n2", 4);
  EXPECT_EQ(Kept(absl::Minutes(29)), "");
  EXPECT_EQ(Kept(absl::Minutes(1)), "big:n2");
  EXPECT_EQ(Kept(absl::Minutes(330)), "big:n1");
}

TEST_F(StarvationTest, AJobThatLeavesItsRoomUnusedLosesIt) {
  AddBusy("n", 1);
  Add(Large());
  EXPECT_EQ(Kept(), "big:n");
  cluster_.RemovePod("ns", "n-0");
  EXPECT_EQ(Kept(), "big:n");
  EXPECT_EQ(Kept(cluster_.settings().hold_time), "");
}

TEST_F(StarvationTest, TheLimitGoesToTheHighestAndThenTheOldest) {
  for (int i = 1; i <= 6; ++i) AddBusy(absl::StrCat("n", i), 0);
  for (int i = 1; i <= 6; ++i) Add(Batch(absl::StrCat("n", i), 0, 60), Batch(absl::StrCat("n", i), 1));
  for (int i = 1; i <= 5; ++i) Add(Large(absl::StrCat("j", i), 50, absl::Hours(10 - i)));
  EXPECT_EQ(Kept(), "j1:n1 j2:n2 j3:n3 j4:n4");
  Add(Large("high", 60));
  EXPECT_EQ(Kept(), "high:n1 j2:n2 j3:n3 j4:n4");
  cluster_.RemovePod("ns", "high");
  EXPECT_EQ(Kept(), "j1:n1 j2:n2 j3:n3 j4:n4");
}

TEST_F(StarvationTest, AGangBeyondTheLimitGetsNothingAndBlocksNobody) {
  Add(GangSpec{.key = "g", .minimum = 5}, Large());
  for (int i = 1; i <= 5; ++i) {
    AddBusy(absl::StrCat("n", i), 1);
    Add(Large(absl::StrCat("g", i), 50, absl::Hours(9)).InGang("g"));
  }
  EXPECT_EQ(Kept(), "big:n1");
}

TEST_F(StarvationTest, ABacklogKeepsRoomInItsOrder) {
  Add(PlainNode("n1", 4), PlainNode("n2", 4),
      Small().WithPending([](PendingSpec& s) { s.gpu = {}; }).WantingWhole(1));
  Add(P("job", 50).On("n1").HoldingWhole(1).With([](Pod& pod) { pod.ends = true; }));
  Add(Aged(P("first", 50), absl::Hours(4)).WantingWhole(4),
      Aged(P("second", 50), absl::Hours(3)).WantingWhole(4));
  std::vector<std::string> reasons;
  PlanBacklog(cluster_, now_, [&](const BacklogEntry& entry) {
    reasons.push_back(entry.decision->reason());
    return true;
  });
  EXPECT_THAT(reasons, ::testing::ElementsAre("fits now", HasSubstr("room is kept for it"),
                                              HasSubstr("kept for job ns/second")));
}

// Two priorities of jobs of all sizes, some of them gangs, arrive faster than they end.
class Churn {
 public:
  explicit Churn(uint64_t seed) : dice_(seed) {
    for (int i = dice_.Between(2, 8); i > 0; --i) {
      const std::string name = absl::StrCat("n", i);
      cluster_.Apply(dice_.Percent(30) ? PlainNode(name, 4) : SharedNode(name, 4));
      cards_ += 4;
    }
  }

  void Step() {
    now_ += absl::Minutes(10);
    std::erase_if(running_, [&](const Pod& pod) {
      const bool ends = pod.ends && dice_.Percent(10);
      if (ends) cluster_.RemovePod(pod.ns, pod.name);
      return ends;
    });
    if (cluster_.store().pending().size() < 12) Submit();
    if (dice_.Percent(10)) keeper_ = {};
    keeper_.Review(cluster_, now_);
    CheckBounds(*cluster_.Publish(now_));
    std::vector<PodPtr> line(cluster_.store().pending().begin(), cluster_.store().pending().end());
    std::ranges::sort(line, std::greater(), &Pod::name);
    for (const PodPtr& pod : line) {
      if (cluster_.store().pending().contains(pod)) Schedule(pod);
    }
  }

  int refusals() const { return refusals_; }
  int spared() const { return spared_; }

 private:
  void Submit() {
    const std::string name = absl::StrCat("job", 1000 + ++jobs_);
    const int members = dice_.Percent(20) ? 2 : 1;
    const int cards = dice_.OneOf({1, 1, 1, 2, 4});
    const int32_t priority = dice_.OneOf({10, 50, 50});
    const bool ends = dice_.Percent(97);
    if (members > 1) cluster_.Apply(GangSpec{.key = name, .minimum = members});
    for (int i = 0; i < members; ++i) {
      P pod = P(absl::StrCat(name, "-", i), priority).WantingWhole(cards).With([&](Pod& edited) {
        edited.created = now_;
        edited.ends = ends;
      });
      cluster_.Apply(members > 1 ? pod.InGang(name) : pod);
    }
  }

  void CheckBounds(const View& view) {
    std::set<std::string> nodes;
    for (size_t i = 0; view.kept != nullptr && i < view.kept->keeps.size(); ++i) {
      const Keep& keep = view.kept->keeps[i];
      if (!keep.InForce(now_)) continue;
      EXPECT_TRUE(IsWaiting(*cluster_.store().FindPodByUid(keep.pod->uid)));
      EXPECT_GE(now_ - keep.pod->created, absl::Minutes(30));
      // A job's time begins anew only after a rest.
      auto& [first, last] = stretches_[keep.job()];
      if (now_ - last > absl::Minutes(30)) first = now_;
      last = now_;
      EXPECT_LT(last - first, absl::Hours(2));
      for (const KeptNode& node : keep.nodes) EXPECT_TRUE(nodes.insert(node.name).second) << node.name;
    }
    EXPECT_LE(4 * std::ssize(nodes), std::max(16, cards_ / 4));
  }

  void Schedule(const PodPtr& pod) {
    const Request request = cluster_.RequestFor(pod, now_);
    const Decision decision = Decide(request);
    Request free = request;
    auto open = std::make_shared<View>(*request.view);
    open->kept = nullptr;
    free.view = open;
    const Decision unhindered = Decide(free);
    if (!decision.has_plan()) {
      if (!unhindered.has_plan()) return;
      EXPECT_EQ(decision.reasons.front().code, "KEPT_FOR_JOB");
      EXPECT_TRUE(std::ranges::any_of(request.view->kept->keeps, [&](const Keep& keep) {
        return keep.InForce(now_) && keep.priority >= request.priority && keep.job() != pod->Key();
      }));
      ++refusals_;
      free = request;
      free.kept = KeptRule::kStayOff;
      spared_ += int{!Decide(free).victims.empty()};
      return;
    }
    EXPECT_EQ(decision.cost.Provable(), unhindered.cost.Provable()) << Summary(decision);
    for (const KeptBar& bar : KeptBars(request)) {
      const std::string& node = request.view->nodes[bar.node]->node->name;
      EXPECT_EQ(std::ranges::count(decision.placements, node, &Placement::node), 0);
    }
    for (const Victim& victim : decision.victims) cluster_.RemovePod(victim.pod->ns, victim.pod->name);
    for (const Placement& placement : decision.placements)
      cluster_.Apply(running_.emplace_back(AsBound(placement, now_)));
  }

  Dice dice_;
  Cluster cluster_{Settings{.starved_after = absl::Minutes(30), .max_kept_time = absl::Hours(2)}};
  Keeper keeper_;
  absl::Time now_ = kNow;
  std::vector<Pod> running_;
  std::map<std::string, std::pair<absl::Time, absl::Time>> stretches_;  // By job: when it was seen kept.
  int cards_ = 0;
  int jobs_ = 0;
  int refusals_ = 0;
  int spared_ = 0;  // Of the refused: those that could have evicted elsewhere.
};

TEST(KeptRoomProperties, CausesNoEvictionAndStaysWithinItsBounds) {
  int refusals = 0;
  int spared = 0;
  for (int seed = 0; seed < std::max(Seeds() / 50, 20) && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Churn churn(seed);
    for (int step = 0; step < 100; ++step) churn.Step();
    refusals += churn.refusals();
    spared += churn.spared();
  }
  EXPECT_GT(refusals, 100);
  EXPECT_GT(spared, 0);
}

}  // namespace
}  // namespace cardroom::testing
