// Benchmarks with affinity, spread, volumes and racks.
#include <map>

#include "absl/strings/str_cat.h"
#include "core/fit/node_verdicts.h"
#include "test/bench/measures.h"

namespace cardroom::testing {
namespace {

constexpr int kRacks = 150;
constexpr int kZones = 3;
constexpr int kServices = 200;

// Every node has a rack, a zone and an attach limit. The pods of 40 services keep apart by host, and one pod
// in ten has a volume.
Cluster ClusterWithRules(const ClusterShape& shape) {
  World world = LargeCluster(shape);
  for (size_t i = 0; i < world.nodes.size(); ++i) {
    Node& node = world.nodes[i];
    const size_t rack = i * kRacks / world.nodes.size();
    node.labels = {{kHost, node.name}, {"rack", absl::StrCat(rack)}, {"zone", absl::StrCat(rack % kZones)}};
    world.rule_objects.emplace_back(AttachLimits{node.name, {{"csi", 8}}});
  }
  const auto add_volume = [&](const std::string& name, NodeTerms nodes) {
    world.rule_objects.emplace_back(VolumeClaim{.name = "ns/" + name, .volume = name, .bound = true});
    world.rule_objects.emplace_back(
        Volume{.name = name, .nodes = std::move(nodes), .attachment = {"csi", name}});
  };
  add_volume("zonal", {{{{.key = "zone", .values = {"0", "1"}}}}});
  for (size_t i = 0; i < world.pods.size(); ++i) {
    Pod& pod = world.pods[i];
    const std::string app(pod.labels.Get("app").value_or(""));
    if (app.ends_with('0') || app.ends_with('5')) pod.terms = {Term(app, kHost)};
    if (i % 10 != 0) continue;
    pod.claims = {{pod.name}};
    add_volume(pod.name, {});
  }
  Cluster cluster = world.Load();
  cluster.Publish(kNow);
  return cluster;
}

Cluster& CachedWithRules(bool full) {
  static auto* const clusters = new std::map<bool, Cluster>;
  if (!clusters->contains(full)) clusters->emplace(full, ClusterWithRules({.nodes = 5000, .full = full}));
  return clusters->at(full);
}

// A replica of a service that keeps apart by host, spreads by zone, needs another service in its rack,
// prefers a third on its node, and has a zonal volume. With `broad`, it spreads among nine tenths of all
// pods.
PodPtr PendingWithRules(Dice& dice, int32_t priority, bool broad) {
  const auto service = [&] { return absl::StrCat("service-", dice.Between(1, kServices)); };
  const std::string own = service();
  return Shared(TypicalPending(dice, priority)
                    .App(own)
                    .With([&](Pod& pod) {
                      pod.terms = {Term(own, kHost), Term(service(), kHost, 50)};
                      pod.claims = {{"zonal"}};
                    })
                    .WithPending([&](PendingSpec& pending) {
                      pending.affinity = {Term(service(), "rack")};
                      pending.spread = {{.pods = Term(broad ? "batch" : own, "").pods,
                                         .topology_key = "zone",
                                         .max_skew = broad ? 1000 : 5}};
                    }));
}

void FilterWithRules(benchmark::State& state) {
  Cluster& cluster = CachedWithRules(/*full=*/false);
  Dice dice(2);
  Latencies latencies;
  for (auto _ : state) {
    const PodPtr pod = PendingWithRules(dice, kUrgent, state.range(0) != 0);
    benchmark::DoNotOptimize(latencies.Time([&] { return JudgeNodes(cluster.RequestForOne(pod, kNow)); }));
  }
  latencies.Report(state);
}
BENCHMARK(FilterWithRules)->DenseRange(0, 1)->ArgName("broad")->Iterations(1000);

void SelectVictimsWithRules(benchmark::State& state) {
  Cluster& cluster = CachedWithRules(/*full=*/true);
  Dice dice(3);
  MeasureDecisions(state, [&] {
    return cluster.RequestFor(PendingWithRules(dice, dice.OneOf({50, 1000, kUrgent}), state.range(0) != 0),
                              kNow);
  });
}
BENCHMARK(SelectVictimsWithRules)->Arg(0)->ArgName("broad")->Iterations(1000);
BENCHMARK(SelectVictimsWithRules)->Arg(1)->ArgName("broad")->Iterations(100);

// 16 members of 8 cards, held together by a rule of their group or by their own affinity.
void GangInRack(benchmark::State& state) {
  constexpr int kMembers = 16;
  const bool by_affinity = state.range(0) != 0;
  uint64_t seed = 0;
  Cluster cluster;
  MeasureDecisions(state, [&] {
    cluster = Cluster();
    cluster = ClusterWithRules({.nodes = 5000, .gangs = state.range(1) != 0, .seed = ++seed});
    GangSpec spec{.key = "urgent", .minimum = kMembers};
    if (!by_affinity) spec.gather_rules = {{.required = "rack"}};
    std::vector<PodPtr> pods;
    pods.reserve(kMembers);
    for (int i = 0; i < kMembers; ++i) {
      PodBuilder member(absl::StrCat("member-", i), kUrgent);
      member.Cpus(32).WantingWhole(8).App("urgent").InGang("urgent");
      member.With([&](Pod& pod) { pod.groups.front().declared = spec; });
      if (by_affinity)
        member.WithPending([](PendingSpec& pending) { pending.affinity = {Term("urgent", "rack")}; });
      pods.push_back(Shared(member));
    }
    return cluster.RequestFor(pods.front(), kNow, pods);
  });
}
BENCHMARK(GangInRack)->ArgsProduct({{0, 1}, {0, 1}})->ArgNames({"affinity", "gangs"})->Iterations(5);

// 16 subgroups of 4 members of 8 cards. Each needs a rack, and all need one zone.
void SubgroupsInRacks(benchmark::State& state) {
  constexpr int kMembers = 64;
  uint64_t seed = 0;
  Cluster cluster;
  MeasureDecisions(state, [&] {
    cluster = Cluster();
    cluster = ClusterWithRules({.nodes = 5000, .seed = ++seed});
    GangSpec spec{.key = "urgent", .minimum = kMembers};
    spec.gather_rules = {{.required = "zone"}, {.required = "rack", .split_by = {"app"}}};
    std::vector<PodPtr> pods;
    pods.reserve(kMembers);
    for (int i = 0; i < kMembers; ++i) {
      PodBuilder member(absl::StrCat("member-", i), kUrgent);
      member.Cpus(32).WantingWhole(8).App(absl::StrCat("part-", i / 4)).InGang("urgent");
      pods.push_back(Shared(member.With([&](Pod& pod) { pod.groups.front().declared = spec; })));
    }
    return cluster.RequestFor(pods.front(), kNow, pods);
  });
}
BENCHMARK(SubgroupsInRacks)->Iterations(5);

// Replicated services fill 200 empty nodes, with and without the spreading that kube-scheduler adds by
// default.
class Filling {
 public:
  Filling(uint64_t seed, bool spread) : dice_(seed), spread_(spread) {
    for (int i = 0; i < kNodes; ++i) {
      Node node = SharedNode(absl::StrCat("node-", i), 8, kLargeCardMib);
      node.labels = {{kHost, node.name}, {"zone", absl::StrCat(i % kZones)}};
      cluster_.Apply(node);
    }
  }

  void RequestUpTo(double share) {
    while (requested_ < share * kCapacity) {
      const std::string app = absl::StrCat("service-", pods_);
      PodBuilder replica = TypicalPending(dice_, 0).App(app).WithPending([&](PendingSpec& pending) {
        if (!spread_) return;
        pending.spread = {
            {.pods = Term(app, "").pods, .topology_key = kHost, .max_skew = 3, .required = false},
            {.pods = Term(app, "").pods, .topology_key = "zone", .max_skew = 5, .required = false}};
      });
      for (int i = dice_.OneOf({1, 2, 2, 3, 4, 8, 16}); i > 0; --i)
        Add(replica.With([&](Pod& pod) { pod.name = pod.uid = absl::StrCat("pod-", pods_++); }));
    }
  }

  double allocated_percent() const { return 100 * allocated_ / kCapacity; }
  double empty_nodes_percent() const {
    return 100 - 100.0 * static_cast<double>(used_nodes_.size()) / kNodes;
  }

 private:
  static constexpr int kNodes = 200;
  static constexpr double kCapacity = 8.0 * kNodes * kLargeCardMib * kMiB;

  void Add(const Pod& pod) {
    const ContainerRequest& wanted = pod.pending->gpu.front().containers.front();
    const auto bytes = static_cast<double>(wanted.memory * wanted.cards);
    requested_ += bytes;
    const Decision decision = Decide(cluster_.RequestFor(Shared(pod), kNow));
    if (!decision.has_plan()) return;
    allocated_ += bytes;
    used_nodes_.insert(decision.placements.front().node);
    cluster_.Apply(Bound(decision.placements.front()));
  }

  Dice dice_;
  const bool spread_;
  Cluster cluster_;
  int pods_ = 0;
  double requested_ = 0;
  double allocated_ = 0;
  std::set<std::string> used_nodes_;
};

void DefaultSpreading(benchmark::State& state) {
  uint64_t seed = 0;
  double empty = 0;
  double allocated = 0;
  for (auto _ : state) {
    Filling filling(++seed, state.range(0) != 0);
    filling.RequestUpTo(0.7);
    empty += filling.empty_nodes_percent();
    filling.RequestUpTo(1);
    allocated += filling.allocated_percent();
  }
  state.counters["empty_nodes_at_70_%"] = {empty, benchmark::Counter::kAvgIterations};
  state.counters["allocated_at_100_%"] = {allocated, benchmark::Counter::kAvgIterations};
}
BENCHMARK(DefaultSpreading)->DenseRange(0, 1)->ArgName("spread")->Iterations(10);

}  // namespace
}  // namespace cardroom::testing
