// Benchmarks of the engine alone. docs/performance.md has the figures.
#include <map>

#include "absl/strings/str_cat.h"
#include "core/fit/node_verdicts.h"
#include "test/bench/measures.h"

namespace cardroom::testing {
namespace {

Cluster& Cached(const ClusterShape& shape) {
  static auto* const clusters = new std::map<std::tuple<int, bool, bool>, Cluster>;
  const auto [found, added] = clusters->try_emplace({shape.nodes, shape.full, shape.gangs});
  if (added) {
    found->second = LargeCluster(shape).Load();
    found->second.Publish(kNow);
  }
  return found->second;
}

void FilterAndScore(benchmark::State& state) {
  Cluster& cluster = Cached({.nodes = static_cast<int>(state.range(0)), .full = state.range(1) != 0});
  Dice dice(2);
  Latencies latencies;
  for (auto _ : state) {
    const PodPtr pod = Shared(TypicalPending(dice, kUrgent));
    benchmark::DoNotOptimize(latencies.Time([&] { return JudgeNodes(cluster.RequestForOne(pod, kNow)); }));
  }
  latencies.Report(state);
}
BENCHMARK(FilterAndScore)->ArgsProduct({{500, 5000}, {0, 1}})->ArgNames({"nodes", "full"})->Iterations(1000);

void SelectVictims(benchmark::State& state) {
  Cluster& cluster = Cached({.nodes = static_cast<int>(state.range(0)), .gangs = state.range(1) != 0});
  Dice dice(3);
  MeasureDecisions(state, [&] {
    return cluster.RequestFor(Shared(TypicalPending(dice, dice.OneOf({50, 1000, kUrgent}))), kNow);
  });
}
BENCHMARK(SelectVictims)->ArgsProduct({{500, 5000}, {0, 1}})->ArgNames({"nodes", "gangs"})->Iterations(1000);

Request GangRequest(Cluster& cluster, int members, int cards) {
  std::vector<PodPtr> pods;
  pods.reserve(members);
  for (int i = 0; i < members; ++i) {
    pods.push_back(Shared(PodBuilder(absl::StrCat("member-", i), kUrgent)
                              .Cpus(4 * cards)
                              .WantingWhole(cards)
                              .InGang("urgent")
                              .With([&](Pod& pod) {
                                pod.groups.front().declared = GangSpec{.key = "urgent", .minimum = members};
                              })));
  }
  return cluster.RequestFor(pods.front(), kNow, pods);
}

// Each iteration has a cluster of its own, with victim gangs.
void Gang(benchmark::State& state) {
  uint64_t seed = 0;
  Cluster cluster;  // If it were freed before the search, malloc would sort its blocks during that.
  MeasureDecisions(state, [&] {
    cluster = Cluster();
    cluster =
        LargeCluster({.nodes = 5000, .gangs = true, .budgets = state.range(2) != 0, .seed = ++seed}).Load();
    return GangRequest(cluster, static_cast<int>(state.range(0)), static_cast<int>(state.range(1)));
  });
}
BENCHMARK(Gang)
    ->ArgsProduct({{4, 64, 1000}, {1, 8}, {0, 1}})
    ->ArgNames({"members", "cards", "budgets"})
    ->Iterations(5);

// Sixteen cards with 100 tiny pods each, of one priority and of sizes that make it a subset-sum problem.
void TinyPods(benchmark::State& state) {
  Dice dice(4);
  World world{.nodes = {SharedNode("node", 16, kLargeCardMib)}};
  world.nodes[0].max_pods = 2000;
  for (Card& card : world.nodes[0].gpus.cards) {
    card.slots = 128;
    for (int i = 0; i < 100; ++i) {
      world.pods.push_back(PodBuilder(absl::StrCat("tiny-", world.pods.size()), 10)
                               .On("node")
                               .Holding(card.index, dice.Between(600, 819)));
    }
  }
  Cluster cluster = world.Load();
  MeasureDecisions(state, [&] {
    return cluster.RequestFor(Shared(PodBuilder("pending", kUrgent).Wanting(40000, 0, 4)), kNow);
  });
}
BENCHMARK(TinyPods)->Iterations(5);

void EightContainers(benchmark::State& state) {
  Cluster& cluster = Cached({.nodes = 5000});
  Dice dice(5);
  MeasureDecisions(state, [&] {
    PodBuilder pod("pending", kUrgent);
    for (int i = 0; i < 8; ++i) pod.Wanting(1000 * dice.Between(8, 60));
    return cluster.RequestFor(Shared(pod), kNow);
  });
}
BENCHMARK(EightContainers)->Iterations(10);

void IdenticalNodes(benchmark::State& state) {
  World world;
  for (int i = 0; i < 5000; ++i) {
    world.nodes.push_back(SharedNode(absl::StrCat("node-", i), 8));
    for (int k = 0; k < 16; ++k) {
      world.pods.push_back(PodBuilder(absl::StrCat("pod-", world.pods.size()), 10)
                               .On(world.nodes.back().name)
                               .Holding(k / 2, 8000));
    }
  }
  Cluster cluster = world.Load();
  MeasureDecisions(state, [&] { return GangRequest(cluster, static_cast<int>(state.range(0)), 4); });
}
BENCHMARK(IdenticalNodes)->Arg(1)->Arg(64)->ArgName("members")->Iterations(10);

// One pod changes, and a new view is published.
void Update(benchmark::State& state) {
  Cluster cluster = Cached({.nodes = static_cast<int>(state.range(0))});
  Pod pod = *cluster.store().FindPod("ns", "pod-000100");
  for (auto _ : state) {
    pod.requests.memory ^= 1;
    cluster.Apply(pod);
    benchmark::DoNotOptimize(cluster.Publish(kNow));
  }
}
BENCHMARK(Update)->Arg(500)->Arg(5000)->ArgName("nodes")->Iterations(2000);

}  // namespace
}  // namespace cardroom::testing

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  return 0;
}
