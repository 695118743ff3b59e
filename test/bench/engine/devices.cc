// Benchmarks of the engine on full clusters of MIG instances, dynamic or counted.
#include "absl/strings/str_cat.h"
#include "test/bench/large_cluster.h"
#include "test/bench/measures.h"

namespace cardroom::testing {
namespace {

constexpr int64_t kSliceMib = 10'000;
constexpr std::array kSliceCounts = {1, 2, 4, 8};

std::string NameOfProfile(int slices) { return absl::StrCat("example.com/mig-", slices); }

Instance InstanceAt(int start, int slices) {
  return {NameOfProfile(slices), slices * kSliceMib * kMiB, 12 * slices, Slices(start, slices)};
}

Immutable<Geometry> GeometryOfA100() {
  std::vector<Instance> instances;
  for (const int slices : kSliceCounts) {
    for (int start = 0; start < 7; start += slices) {
      if (slices != 2 || start < 6) instances.push_back(InstanceAt(start, slices));
    }
  }
  return Immutable(Geometry(std::vector<int64_t>(8, 1), std::move(instances)));
}

void CountInstance(const Instance& instance, Pod& pod, Node& node) {
  pod.gpu = {.counted = true};
  pod.requests.devices = {{instance.profile, 1}};
  const auto at = std::ranges::find(node.gpus.counted, instance.profile, &CountedDevices::resource) -
                  node.gpus.counted.begin();
  node.allocatable.devices[at].amount = ++node.gpus.counted[at].count;
}

// Each card is divided at random, into about three pods of five priorities.
Cluster MigCluster(bool counted) {
  Dice dice(1);
  const Immutable<Geometry> geometry = GeometryOfA100();
  World world;
  for (int i = 0; i < 5000; ++i) {
    Node node = SharedNode(absl::StrCat("node-", i), counted ? 0 : 8, 8 * kSliceMib);
    for (Card& card : node.gpus.cards) {
      card.sharing = Sharing::kInstances;
      card.geometry = geometry;
    }
    for (size_t k = 0; counted && k < kSliceCounts.size(); ++k) {
      node.gpus.dialect = &kPlainGpus;
      node.gpus.counted.push_back(
          {.resource = NameOfProfile(kSliceCounts[k]), .parts = kSliceCounts[k], .whole = 8});
      node.allocatable.devices.push_back({NameOfProfile(kSliceCounts[k])});
    }
    for (int slice = 0; slice < 64;) {
      const Instance instance = InstanceAt(slice % 8, dice.OneOf({1, 1, 2, 2, 4, 4, 8}));
      if (slice % 8 == 7) ++slice;
      if (std::ranges::count(geometry->instances(), instance) == 0) continue;
      Pod pod = PodBuilder(absl::StrCat("pod-", world.pods.size()), dice.OneOf({0, 10, 50, 100, 1000}))
                    .On(node.name)
                    .Holding(slice / 8, instance.memory / kMiB);
      pod.started = kNow - absl::Minutes(dice.Between(0, 3000));
      pod.gpu.cards.front().instance = Immutable(instance);
      if (counted) CountInstance(instance, pod, node);
      world.pods.push_back(std::move(pod));
      slice += static_cast<int>(instance.counters.size());
    }
    world.nodes.push_back(std::move(node));
  }
  return world.Load();
}

void MigVictims(benchmark::State& state) {
  const bool counted = state.range(0) != 0;
  const int members = static_cast<int>(state.range(1));
  Cluster cluster = MigCluster(counted);
  Dice dice(2);
  MeasureDecisions(state, [&] {
    const int slices = dice.OneOf({1, 2, 4, 8});
    std::vector<PodPtr> pods;
    for (int i = 0; i < members; ++i) {
      PodBuilder builder = PodBuilder(absl::StrCat("member-", i), kUrgent).Wanting(slices * kSliceMib);
      if (members > 1) builder.InGang("urgent");
      if (counted)
        builder.Requesting(
            [&](GpuRequest& r) { r = {.dialect = &kPlainGpus, .counted = {NameOfProfile(slices)}}; });
      Pod pod = builder;
      if (counted) pod.requests.devices = {{NameOfProfile(slices), 1}};
      if (members > 1) pod.groups.front().declared = GangSpec{.key = "urgent", .minimum = members};
      pods.push_back(Shared(pod));
    }
    return cluster.RequestFor(pods.front(), kNow, pods);
  });
}
BENCHMARK(MigVictims)->ArgsProduct({{0, 1}, {1}})->ArgNames({"counted", "members"})->Iterations(200);
BENCHMARK(MigVictims)->ArgsProduct({{0, 1}, {4, 64}})->ArgNames({"counted", "members"})->Iterations(10);

}  // namespace
}  // namespace cardroom::testing
