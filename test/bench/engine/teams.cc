// Benchmarks of the engine on a full cluster that 500 teams share.
#include <map>

#include "absl/strings/str_cat.h"
#include "core/fit/node_verdicts.h"
#include "test/bench/measures.h"

namespace cardroom::testing {
namespace {

constexpr int kTeams = 500;
constexpr int kTeamsPerParent = 25;
constexpr int kClaimants = 10;  // The first teams, which have a guarantee and run nothing.

std::string NameOfTeam(int team) { return absl::StrCat("team-", team); }

void UseWholeGpus(Dice& dice, World& world) {
  world.pods.clear();
  for (Node& node : world.nodes) {
    node = PlainNode(node.name, 8);
    for (int left = 8, gpus = 0; left > 0; left -= gpus) {
      gpus = std::min(dice.OneOf({1, 1, 1, 1, 2, 2, 4, 8}), left);
      PodBuilder pod(absl::StrCat("pod-", world.pods.size()), dice.OneOf({0, 10, 50, 50, 50, 100}));
      world.pods.push_back(pod.On(node.name).HoldingWhole(gpus));
      world.pods.back().started = kNow - absl::Seconds(dice.Between(60, 86400));
    }
  }
}

// Pods are dealt to the teams at random. That percentage of the teams use up to eight cards more than their
// guarantee, and the rest use exactly theirs. A fifth are at their max. Each parent is guaranteed what its
// teams are.
Cluster SharedByTeams(int borrowing, bool whole_gpus) {
  Dice dice(1);
  World world = LargeCluster({.nodes = 5000, .gangs = !whole_gpus});
  if (whole_gpus) UseWholeGpus(dice, world);
  world.settings.teams = true;
  std::map<std::string, std::string> teams_of_gangs;
  for (Pod& pod : world.pods) {
    pod.elastic_quota = NameOfTeam(dice.Between(kClaimants, kTeams - 1));
    if (!pod.groups.empty())
      pod.elastic_quota = teams_of_gangs.try_emplace(pod.groups.front().key, pod.elastic_quota).first->second;
  }
  for (int team = 0; team < kTeams; ++team) world.teams.push_back(TeamOf(NameOfTeam(team), 0));
  Cluster cluster = world.Load();
  const ViewPtr view = cluster.Publish(kNow);
  std::map<std::string, int64_t> parents;
  for (int team = 0; team < kTeams; ++team) {
    const int32_t id = view->teams->by_label.at(NameOfTeam(team));
    const int64_t used = DivideUp((*view->team_use)[id].running, kTeamCard / 1000);
    int64_t min = used;
    if (dice.Percent(borrowing)) min = std::max<int64_t>(min - 1000 * dice.Between(1, 8), 0);
    if (team < kClaimants) min = 600'000;
    const std::string parent = absl::StrCat("parent-", team / kTeamsPerParent);
    parents[parent] += min;
    cluster.Apply(
        TeamOf(NameOfTeam(team), min, team % 5 == 4 ? std::max(min, used) : 2 * min + 8000, parent));
  }
  for (const auto& [parent, min] : parents) cluster.Apply(TeamOf(parent, min));
  cluster.Publish(kNow);
  return cluster;
}

// Only the latest is kept.
Cluster& TeamCluster(const benchmark::State& state) {
  static auto* const latest = new std::map<std::pair<int64_t, int64_t>, Cluster>;
  const std::pair shape(state.range(0), state.range(1));
  if (!latest->contains(shape)) {
    latest->clear();
    latest->emplace(shape, SharedByTeams(static_cast<int>(shape.first), shape.second != 0));
  }
  return latest->at(shape);
}

// A quarter are of any team, and so mostly beyond their guarantee.
PodBuilder Claimant(Dice& dice, bool whole_gpus) {
  const int32_t priority = dice.OneOf({50, 1000, kUrgent});
  PodBuilder pod = whole_gpus ? PodBuilder("pending", priority).WantingWhole(dice.OneOf({1, 1, 2, 4, 8}))
                              : TypicalPending(dice, priority);
  return pod.InTeam(NameOfTeam(dice.Between(0, (dice.Percent(25) ? kTeams : kClaimants) - 1)));
}

void TeamVictims(benchmark::State& state) {
  Cluster& cluster = TeamCluster(state);
  Dice dice(3);
  MeasureDecisions(state,
                   [&] { return cluster.RequestFor(Shared(Claimant(dice, state.range(1) != 0)), kNow); });
}

void TeamFilter(benchmark::State& state) {
  Cluster& cluster = TeamCluster(state);
  Dice dice(2);
  Latencies latencies;
  for (auto _ : state) {
    const PodPtr pod = Shared(Claimant(dice, state.range(1) != 0));
    benchmark::DoNotOptimize(latencies.Time([&] { return JudgeNodes(cluster.RequestForOne(pod, kNow)); }));
  }
  latencies.Report(state);
}

void TeamGang(benchmark::State& state) {
  Cluster& cluster = TeamCluster(state);
  Dice dice(4);
  const int size = static_cast<int>(state.range(2));
  MeasureDecisions(state, [&] {
    const GangSpec gang{.key = "urgent", .minimum = size};
    const int32_t priority = dice.OneOf({50, 100, 1000});
    std::vector<PodPtr> pods;
    for (int i = 0; i < size; ++i) {
      Pod pod = PodBuilder(absl::StrCat("member-", i), priority).WantingWhole(1).InTeam(NameOfTeam(0));
      pod.groups = {{.key = gang.key, .name = gang.key, .declared = gang}};
      pods.push_back(Shared(pod));
    }
    return cluster.RequestFor(pods.front(), kNow, pods);
  });
}

// Those that share a cluster come one after another.
bool RegisterTeamBenchmarks() {
  for (const int whole : {0, 1}) {
    for (const int borrowing : {2, 20, 90}) {
      for (const auto& [name, run] : {std::pair("TeamVictims", &TeamVictims), {"TeamFilter", &TeamFilter}})
        benchmark::RegisterBenchmark(name, run)
            ->Args({borrowing, whole})
            ->ArgNames({"borrowing", "whole"})
            ->Iterations(500);
      for (const int members : {4, 64})
        benchmark::RegisterBenchmark("TeamGang", TeamGang)
            ->Args({borrowing, whole, members})
            ->ArgNames({"borrowing", "whole", "members"})
            ->Iterations(5);
    }
  }
  return true;
}
[[maybe_unused]] const bool kTeamBenchmarks = RegisterTeamBenchmarks();

}  // namespace
}  // namespace cardroom::testing
