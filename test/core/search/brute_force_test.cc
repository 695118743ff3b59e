// Seeded random clusters, against brute force. CARDROOM_SEEDS sets how many.
#include "test/core/support/brute_force.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/fit/node_verdicts.h"
#include "core/plan/planner.h"
#include "core/view/patience.h"
#include "test/core/support/random_claims.h"
#include "test/core/support/random_devices.h"
#include "test/core/support/random_rules.h"
#include "test/core/support/random_teams.h"

namespace cardroom::testing {
namespace {

// With some that have rare cases.
std::vector<int> SeedsAnd(std::initializer_list<int> rare) {
  std::vector<int> seeds(Seeds());
  std::iota(seeds.begin(), seeds.end(), 0);
  seeds.insert(seeds.end(), rare);
  return seeds;
}

enum class Twist : uint8_t { kNone, kTenants, kQuotas, kRules, kDomains, kSomeTenantsAndQuotas, kClaims };

struct Flavour {
  const char* name = "";
  bool gang = false;
  Twist twist = Twist::kNone;
  DeviceKind devices = DeviceKind::kCards;
  bool teams = false;  // The devices and the twist then change with the seed.
};

World WorldWithTeams(int seed, bool gang);

World WorldFor(int seed, const Flavour& flavour) {
  if (flavour.teams) return WorldWithTeams(seed, flavour.gang);
  Dice dice(seed);
  World world = RandomWorld(dice);
  if (flavour.gang) {
    AddRandomGang(dice, world);
  } else {
    world.pods.push_back(RandomPending(dice, "p0", dice.OneOf({20, 100, 100})));
  }
  AddRandomKubelets(dice, world);
  UseDevices(flavour.devices, dice, world);
  if (flavour.twist == Twist::kTenants || (flavour.twist >= Twist::kQuotas && dice.Percent(20)))
    AddRandomTenants(dice, world);
  const bool claims = flavour.twist == Twist::kClaims;
  if (flavour.twist == Twist::kQuotas || (flavour.twist >= Twist::kRules && !claims && dice.Percent(15)))
    AddRandomQuotas(dice, world);
  AddRandomAges(dice, world);
  if (claims && dice.Percent(8)) AddRandomRules(dice, world, {10, 25, 25, 40});
  if (claims) UseClaims(dice, world);
  if (flavour.twist == Twist::kRules) AddRandomRules(dice, world, {10, 25, 25, 40});
  if (flavour.twist == Twist::kDomains) {
    AddRandomRules(dice, world, {0, 5, 10, 25});  // With more, most gangs could not also share a domain.
    AddRandomDomains(dice, world);
  }
  return world;
}

// With neither tenants nor rules.
World WorldWithClaims(int seed, bool gang) {
  World world = WorldFor(seed, {.gang = gang});
  Dice dice(~seed);
  UseClaims(dice, world);
  return world;
}

// Half have plain cards, and the rest each other kind of device in turn.
World WorldWithTeams(int seed, bool gang) {
  const int kind = seed % 12;
  World world = kind == 11
                    ? WorldWithClaims(seed, gang)
                    : WorldFor(seed, {.gang = gang,
                                      .twist = kind == 10 ? Twist::kRules : Twist::kSomeTenantsAndQuotas,
                                      .devices = static_cast<DeviceKind>(kind < 6 ? kind : 0)});
  Dice dice(seed + 2);
  AddRandomTeams(dice, world);
  return world;
}

// Cards for the first Seeds(), and then each other kind in turn.
DeviceKind DevicesFor(int seed) { return static_cast<DeviceKind>(seed < Seeds() ? 0 : 1 + seed % 5); }

Decision DecideIn(Cluster cluster) {
  const Request request = cluster.RequestFor(cluster.store().FindPod("ns", "p0"), kNow);
  Decision decision = Decide(request);
  if (decision.has_plan()) {
    cluster.Apply(SharedNode("later", 0));  // The commit then checks the plan anew.
    cluster.RemoveNode("later");
    EXPECT_EQ(cluster.Commit(request, decision, kNow).status(), absl::OkStatus()) << Summary(decision);
    cluster.Publish(kNow);
    EXPECT_EQ(cluster.ledger().reservations().size(), 1) << Summary(decision);
  }
  return decision;
}

BruteForce::Names NamesOf(const Decision& decision) {
  BruteForce::Names names;
  for (const Victim& victim : decision.victims) names.insert(victim.pod->name);
  return names;
}

void ExpectValid(const BruteForce& brute, const Decision& decision) {
  EXPECT_EQ(brute.Check(decision), "");
  EXPECT_TRUE(brute.Allowed(NamesOf(decision)));
  const Cost cost = brute.CostOf(NamesOf(decision));
  EXPECT_EQ(decision.cost, cost);
  EXPECT_EQ(decision.cost.share, cost.share);
  EXPECT_EQ(decision.cost.work_at_risk, cost.work_at_risk);
}

class BruteForceTest : public ::testing::TestWithParam<Flavour> {};
INSTANTIATE_TEST_SUITE_P(
    For, BruteForceTest,
    ::testing::Values(
        Flavour{"Pod"}, Flavour{"Gang", true}, Flavour{"PodAmongTenants", false, Twist::kTenants},
        Flavour{"GangAmongTenants", true, Twist::kTenants}, Flavour{"PodUnderQuotas", false, Twist::kQuotas},
        Flavour{"GangUnderQuotas", true, Twist::kQuotas}, Flavour{"PodUnderRules", false, Twist::kRules},
        Flavour{"GangUnderRules", true, Twist::kRules}, Flavour{"GangInDomains", true, Twist::kDomains},
        Flavour{"PodOnCounted", false, Twist::kSomeTenantsAndQuotas, DeviceKind::kCounted},
        Flavour{"GangOnCounted", true, Twist::kSomeTenantsAndQuotas, DeviceKind::kCounted},
        Flavour{"PodOnInstances", false, Twist::kSomeTenantsAndQuotas, DeviceKind::kInstances},
        Flavour{"GangOnInstances", true, Twist::kSomeTenantsAndQuotas, DeviceKind::kInstances},
        Flavour{"PodOnComputeUnits", false, Twist::kSomeTenantsAndQuotas, DeviceKind::kComputeUnits},
        Flavour{"GangOnComputeUnits", true, Twist::kSomeTenantsAndQuotas, DeviceKind::kComputeUnits},
        Flavour{"PodOnSlots", false, Twist::kSomeTenantsAndQuotas, DeviceKind::kSlots},
        Flavour{"GangOnSlots", true, Twist::kSomeTenantsAndQuotas, DeviceKind::kSlots},
        Flavour{"PodOnChips", false, Twist::kSomeTenantsAndQuotas, DeviceKind::kChips},
        Flavour{"GangOnChips", true, Twist::kSomeTenantsAndQuotas, DeviceKind::kChips},
        Flavour{"PodWithClaims", false, Twist::kClaims}, Flavour{"GangWithClaims", true, Twist::kClaims},
        Flavour{.name = "PodAmongTeams", .teams = true},
        Flavour{.name = "GangAmongTeams", .gang = true, .teams = true}),
    [](const auto& flavour) { return flavour.param.name; });

TEST_P(BruteForceTest, FindsTheCheapestPlanInAnyOrderOfArrival) {
  std::map<Outcome, int> seen;
  int with_violations = 0;
  int with_groups = 0;
  int reclaims = 0;
  std::vector<std::string> short_of_steps;
  // In 1196, holders of a quota differ only in running time. In 2727, a request's first devices keep the next
  // request from its first alternative. In 1981, a node has too few whole GPUs, of which the pod wants none.
  for (const int seed : SeedsAnd({1196, 1981, 2727})) {
    if (HasFailure()) break;
    World world = WorldFor(seed, GetParam());
    Decision decision = DecideIn(world.Load());
    if (!decision.proven_optimal) {
      const int64_t had = decision.steps;
      world.settings.pod_steps *= 100;
      decision = DecideIn(world.Load());
      short_of_steps.push_back(absl::StrCat("seed ", seed, " took ", had, " and needs ", decision.steps));
    }
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + Summary(decision) + ": " + decision.reason());
    BruteForce brute(world);
    const BruteForce::Answer answer = brute.Solve();
    ASSERT_EQ(Name(decision.outcome), Name(answer.outcome));
    EXPECT_TRUE(decision.proven_optimal);
    EXPECT_EQ(brute.RankOf(decision.cost), brute.RankOf(answer.cost));
    if (!GetParam().gang) {
      EXPECT_EQ(decision.cost.lost_time, answer.cost.lost_time);
    }
    if (decision.has_plan()) ExpectValid(brute, decision);
    EXPECT_EQ(Summary(DecideIn(world.LoadShuffled(seed))), Summary(decision));
    ++seen[decision.outcome];
    reclaims += int{!decision.reclaims_for.empty()};
    with_violations += int{decision.cost.budget_violations > 0};
    with_groups +=
        int{std::ranges::any_of(decision.victims, [](const Victim& v) { return !v.group.empty(); })};
  }
  EXPECT_LE(std::ssize(short_of_steps), Seeds() / 5000)
      << "the default budget must do for nearly all small clusters: "
      << ::testing::PrintToString(short_of_steps);
  // The generator must keep reaching the cases that matter.
  EXPECT_GT(seen[Outcome::kPreempt], Seeds() / 4);
  EXPECT_EQ(reclaims > Seeds() / 10, GetParam().teams) << reclaims;
  for (const int count : {seen[Outcome::kPlace], seen[Outcome::kWait], seen[Outcome::kUnschedulable],
                          with_violations, with_groups}) {
    EXPECT_GT(count, Seeds() / 100);
  }
}

TEST_P(BruteForceTest, OutOfStepsThePlanIsValidAndHasNoSpareVictim) {
  int unproven = 0;
  // A victim can be spared only by moving a member back to a node that it has left.
  for (const int seed : SeedsAnd({2925})) {
    if (HasFailure()) break;
    World world = WorldFor(seed, GetParam());
    world.settings.pod_steps = 1 + seed % 200;
    world.settings.gang_steps_per_member = 1;
    world.settings.solver_steps = seed % 3 * seed;
    const Decision decision = DecideIn(world.Load());
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + Summary(decision) + ": " + decision.reason());
    BruteForce brute(world);
    const BruteForce::Answer answer = brute.Solve();
    if (decision.proven_optimal) {
      ASSERT_EQ(Name(decision.outcome), Name(answer.outcome));
      EXPECT_EQ(brute.RankOf(decision.cost), brute.RankOf(answer.cost));
    }
    if (!GetParam().gang) {
      ASSERT_EQ(Name(decision.outcome), Name(answer.outcome));
    }
    if (!decision.has_plan()) continue;
    // A gang's search with less patience may have run out of steps before it found its plan.
    if (GetParam().gang && !decision.proven_optimal)
      brute.UsePatience(PatienceFor({.now = kNow}, decision), decision.victims.empty());
    ExpectValid(brute, decision);
    if (decision.proven_optimal) continue;
    ++unproven;
    EXPECT_LE(brute.RankOf(decision.lower_bound), brute.RankOf(answer.cost));
    for (const Victim& victim : decision.victims) {
      BruteForce::Names fewer = NamesOf(decision);
      fewer.erase(victim.pod->name);
      EXPECT_FALSE(brute.Allowed(fewer) && brute.Fits(fewer, true)) << victim.pod->name << " is spare";
    }
  }
  EXPECT_GT(unproven, Seeds() / 50);
}

// The solver knows guarantees, but no quota that victims must give back.
World WorldWithTeamsAlone(int seed) {
  World world = WorldFor(seed, {.gang = true});
  Dice dice(~seed);
  AddRandomTeams(dice, world);
  for (TeamQuota& quota : world.teams) quota.max.clear();
  return world;
}

// With a single step for the exact search, all is left to the solver.
TEST(SolverTest, EqualsBruteForceUpToTheLostWorkInAnyOrderOfArrival) {
  int solved = 0;
  int solved_on_devices = 0;
  int solved_among_teams = 0;
  std::vector<int> missed;
  for (int seed = 0; seed < 4 * Seeds() && !HasFailure(); ++seed) {
    World world = seed >= 3 * Seeds() + Seeds() / 2 ? WorldWithTeamsAlone(seed)
                  : seed >= 3 * Seeds()
                      ? WorldWithClaims(seed, /*gang=*/true)
                      : WorldFor(seed, {.gang = true,
                                        .twist = seed % 2 == 0 ? Twist::kNone : Twist::kTenants,
                                        .devices = DevicesFor(seed - Seeds())});
    world.settings.pod_steps = world.settings.gang_steps_per_member = 1;
    const Decision decision = DecideIn(world.Load());
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + Summary(decision) + ": " + decision.reason());
    BruteForce brute(world);
    const BruteForce::Answer answer = brute.Solve();
    ASSERT_EQ(Name(decision.outcome), Name(answer.outcome));
    EXPECT_EQ(Summary(DecideIn(world.LoadShuffled(seed))), Summary(decision));
    // A gang that needs one member may get the search for a pod.
    if (decision.outcome != Outcome::kPreempt || decision.placements.size() == 1) continue;
    ExpectValid(brute, decision);
    EXPECT_LE(brute.RankOf(decision.lower_bound), brute.RankOf(answer.cost));
    int& tally = world.settings.teams ? solved_among_teams : seed < 2 * Seeds() ? solved : solved_on_devices;
    tally += int{!decision.proven_optimal};
    if (decision.cost.budget_violations != answer.cost.budget_violations ||
        decision.cost.highest_priority != answer.cost.highest_priority ||
        std::abs(decision.cost.lost_work - answer.cost.lost_work) > answer.cost.lost_work / 500)
      missed.push_back(seed);
  }
  EXPECT_THAT(missed, ::testing::IsEmpty());
  EXPECT_GT(solved, Seeds() / 10);
  EXPECT_GT(solved_on_devices, Seeds() / 20);
  EXPECT_GT(solved_among_teams, Seeds() / 100);
}

// Commits a plan for the rival, and writes that into the world as the brute force reads it. False if it has
// none.
bool HoldFor(const Pod& rival, Cluster& cluster, World& world) {
  const Request request = cluster.RequestFor(std::make_shared<const Pod>(rival), kNow);
  const Decision decision = Decide(request);
  if (!decision.has_plan()) return false;
  EXPECT_EQ(cluster.Commit(request, decision, kNow).status(), absl::OkStatus());
  for (const Victim& victim : decision.victims)
    std::ranges::find(world.pods, victim.pod->uid, &Pod::uid)->deadline = kNow + victim.pod->grace_period;
  Pod& hold = world.pods.emplace_back(Bound(decision.placements.front()));
  hold.kind = PodKind::kPlaceholder;
  hold.device_claims.clear();
  return true;
}

// A claim that only a hold has so far is free no sooner than that hold's room.
bool SharesAWaitingHoldsClaim(const Request& request, const Cluster& cluster) {
  const Hold& hold = cluster.ledger().reservations().begin()->second->holds.front();
  return hold.state == HoldState::kWaiting &&
         std::ranges::any_of(hold.placement.claims, [&](const ClaimGrant& grant) {
           const auto has_it = [&](const Member& member) {
             return std::ranges::count(member.pod->device_claims, grant.claim, &DeviceClaimRef::claim) > 0;
           };
           return !cluster.store().dra.FindClaim("ns", grant.claim)->allocated &&
                  std::ranges::any_of(request.members, has_it);
         });
}

TEST(ClaimHoldsTest, EqualsBruteForceBesideAHoldOfHigherPriority) {
  std::map<Outcome, int> seen;
  for (int seed = 0; seed < Seeds() && !HasFailure(); ++seed) {
    World world = WorldWithClaims(seed, /*gang=*/seed % 4 == 0);
    world.budgets.clear();                             // The hold's victims would spend them.
    for (Node& node : world.nodes) node.rest.reset();  // On probation, it would take only the hold.
    Dice dice(seed);
    const Pod rival = RandomRival(dice, world, "rival");
    world.settings.pod_steps *= 100;
    Cluster cluster = world.Load();
    if (rival.device_claims.empty() || !HoldFor(rival, cluster, world)) continue;
    const Request request = cluster.RequestFor(cluster.store().FindPod("ns", "p0"), kNow);
    const Decision decision = Decide(request);
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + Summary(decision) + ": " + decision.reason());
    BruteForce brute(world);
    BruteForce::Answer answer = brute.Solve();
    if (answer.outcome == Outcome::kPlace && SharesAWaitingHoldsClaim(request, cluster))
      answer.outcome = Outcome::kWait;
    ASSERT_EQ(Name(decision.outcome), Name(answer.outcome));
    EXPECT_EQ(brute.RankOf(decision.cost), brute.RankOf(answer.cost));
    ++seen[decision.outcome];
    if (!decision.has_plan()) continue;
    ExpectValid(brute, decision);
    EXPECT_EQ(cluster.Commit(request, decision, kNow).status(), absl::OkStatus());
    cluster.Publish(kNow);
    EXPECT_EQ(cluster.ledger().reservations().size(), 2);
  }
  EXPECT_GT(seen[Outcome::kPreempt], Seeds() / 10);
  for (const Outcome outcome : {Outcome::kPlace, Outcome::kWait, Outcome::kUnschedulable})
    EXPECT_GT(seen[outcome], Seeds() / 50);
}

TEST(SurveyTest, AgreesWithBruteForceOnEachNode) {
  for (int seed = 0; seed < 4 * Seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    World world = seed < 2 * Seeds()   ? WorldFor(seed, {.devices = DevicesFor(seed)})
                  : seed < 3 * Seeds() ? WorldWithClaims(seed, /*gang=*/false)
                                       : WorldFor(seed, {});
    world.nodes.resize(1);
    if (seed >= 3 * Seeds()) {
      std::erase_if(world.pods, [](const Pod& pod) { return !pod.node.empty() && pod.node != "n0"; });
      world.nodes.front().rest.reset();  // On probation, it matters whether there is any victim at all.
      Dice dice(seed);
      AddRandomTeams(dice, world);
    }
    Cluster cluster = world.Load();
    const Request request = cluster.RequestForOne(cluster.store().FindPod("ns", "p0"), kNow);
    const Verdict verdict = JudgeNodes(request).front();
    const Verdict fit_alone = JudgeFit(request).front();
    ASSERT_EQ(fit_alone.cause, verdict.cause);
    ASSERT_EQ(fit_alone.eviction_could_help, verdict.eviction_could_help);
    BruteForce brute(world);
    // A pod that is too large for the guarantee of its parent, or for its own, reclaims from fewer teams.
    const auto fits_sparing = [&](std::string_view teams) {
      BruteForce::Names evictable;
      for (const Pod& pod : world.pods) {
        const bool spared =
            *pod.priority == request.priority && absl::StrContains(Absl(teams), pod.elastic_quota);
        if (!pod.node.empty() && !pod.deadline && !spared && brute.MayBeVictim(pod))
          evictable.insert(pod.name);
      }
      return brute.Fits(evictable, true);
    };
    EXPECT_EQ(verdict.cause == Cause::kFits, brute.Fits({}, false));
    if (verdict.cause != Cause::kFits) {
      EXPECT_EQ(verdict.eviction_could_help,
                fits_sparing("") || (world.settings.teams && (fits_sparing("c") || fits_sparing("b c"))));
    }
  }
}

// Pods arrive, reserve, evict, bind, give up and exit in a random order, with time passing.
class Churn {
 public:
  explicit Churn(int seed) : dice_(seed), world_(WorldFrom(dice_)), cluster_(world_.Load()) {}

  void Step() {
    now_ += absl::Seconds(dice_.Between(0, 10));
    cluster_.Publish(now_);
    const int roll = dice_.Between(0, 9);
    if (roll < 3) Arrive();
    if (roll == 3 || roll == 4) Evict();
    if (roll == 5 || roll == 6) Exit();
    if (roll > 6) BindOrRelease();
  }

  const World& world() const { return world_; }
  int bound() const { return bound_; }

 private:
  static World WorldFrom(Dice& dice) {
    World world = RandomWorld(dice);
    AddRandomKubelets(dice, world);
    return world;
  }

  void ExpectKubeletAdmitsLatest() const {
    const Node& node = *std::ranges::find(world_.nodes, world_.pods.back().node, &Node::name);
    EXPECT_TRUE(!node.rest || node.rest->until <= now_);
    if (node.allocatable.devices.empty()) return;
    int64_t sum = 0;
    for (const Pod& pod : world_.pods) {
      if (pod.node == node.name && !pod.requests.devices.empty()) sum += pod.requests.devices[0].amount;
    }
    EXPECT_LE(sum, node.allocatable.devices[0].amount);
  }

  void Arrive() {
    const auto pod = std::make_shared<const Pod>(
        RandomPending(dice_, "p" + std::to_string(++arrived_), dice_.Between(5, 120)));
    const Request request = cluster_.RequestFor(pod, now_);
    const Decision decision = Decide(request);
    for (const Victim& victim : decision.victims)
      EXPECT_EQ(cluster_.ledger().FindClaim(victim.pod->uid), nullptr);
    if (decision.has_plan()) cluster_.Commit(request, decision, now_).IgnoreError();
  }

  void Evict() {
    for (const Claim& claim : DueEvictions(cluster_)) {
      if (!dice_.Percent(70) || !cluster_.MarkEvicted(claim.victim.pod->uid)) continue;
      Pod& pod = *std::ranges::find(world_.pods, claim.victim.pod->uid, &Pod::uid);
      EXPECT_LT(pod.priority, claim.preemptor->priority);
      pod.deadline = now_ + pod.grace_period;
      cluster_.Apply(pod);
    }
  }

  void Exit() {
    std::erase_if(world_.pods, [&](const Pod& pod) {
      const bool exits = dice_.Percent(pod.deadline ? 60 : 4);
      if (exits) cluster_.RemovePod(pod.ns, pod.name, pod.uid);
      return exits;
    });
  }

  void BindOrRelease() {
    for (const auto& [id, reservation] : std::map(cluster_.ledger().reservations())) {
      const Placement& held = reservation->holds.front().placement;
      if (dice_.Percent(10)) cluster_.Release(id, "given up");
      const absl::StatusOr<Placement> placement = cluster_.BeginBind(held.pod->uid, held.node, now_);
      if (!placement.ok() || dice_.Percent(30)) continue;
      world_.pods.push_back(Bound(*placement));
      cluster_.Apply(world_.pods.back());
      ExpectKubeletAdmitsLatest();
      ++bound_;
    }
  }

  Dice dice_;
  World world_;
  Cluster cluster_;
  absl::Time now_ = kNow;
  int arrived_ = 0;
  int bound_ = 0;
};

TEST(ChurnTest, NothingIsEverOverCommitted) {
  int bound = 0;
  for (int seed = 0; seed < Seeds() / 5 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Churn churn(seed);
    for (int step = 0; step < 80; ++step) {
      churn.Step();
      ASSERT_EQ(OverCommitment(churn.world().nodes, churn.world().pods), "") << "step " << step;
    }
    bound += churn.bound();
  }
  EXPECT_GT(bound, Seeds() / 2);
}

}  // namespace
}  // namespace cardroom::testing
