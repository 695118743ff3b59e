// Benchmarks of the engine on full clusters whose devices are given out by claims.
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "adapters/cel/compile.h"
#include "core/fit/node_verdicts.h"
#include "test/bench/measures.h"
#include "test/core/support/claims.h"

namespace cardroom::testing {
namespace {

constexpr int kCardsPerNode = 8;
constexpr int64_t kGi = int64_t{1000} << 30;  // In thousandths.
constexpr int kCardGi = 80;

// What the nodes publish.
enum class Fleet : uint8_t { kWhole, kShared, kPartitioned, kWithNics };

struct Profile {
  const char* name;
  int slices;  // Of the card's memory.
  int sevenths;
  int last_start;
};
// Those of an A100, which has 14 placements.
constexpr std::array kProfiles = {Profile{"1g.10gb", 1, 1, 6}, Profile{"2g.20gb", 2, 2, 4},
                                  Profile{"3g.40gb", 4, 3, 4}, Profile{"4g.40gb", 4, 4, 0},
                                  Profile{"7g.80gb", 8, 7, 0}};

DeviceSelectorPtr Having(const std::string& attribute, const std::string& value,
                         const std::string& driver = kGpuDriver) {
  return cel::Compile(absl::StrFormat("device.driver == '%s' && device.attributes['%s'].%s == '%s'", driver,
                                      driver, attribute, value))
      .value();
}

std::string UuidOf(int node, int card) {
  return absl::StrFormat("GPU-%08x-5a1e-4c0d-9e77-%012x", node, kCardsPerNode * node + card);
}

std::string PartitionName(int card, const Profile& profile, int start) {
  return absl::StrCat("gpu-", card, "-mig-", profile.sevenths, "g-", start);
}

std::vector<SetCounter> CountersOf(int card, int start, int slices, int sevenths) {
  const std::string set = absl::StrCat("gpu-", card, "-counter-set");
  std::vector<SetCounter> counters = {{set, "memory", slices * 10 * kGi}};
  for (int i = start; i < start + slices; ++i)
    counters.push_back({set, absl::StrCat("memory-slice-", i), 1000});
  counters.push_back({set, "multiprocessors", sevenths * int64_t{14'000}});
  return counters;
}

DeviceAlternative ShareOfCard(int gi, int cores) {
  DeviceAlternative share = Exactly("gpu");
  share.capacity = {{"cores", cores * int64_t{1000}}, {"memory", gi * kGi}};
  return share;
}

DeviceAlternative PartitionOfCard(const Profile& profile) {
  DeviceAlternative partition = Exactly("mig");
  partition.selectors = {Having("profile", profile.name)};
  return partition;
}

DeviceClaimSpec CardsWithNics(int count) {
  return {.requests = {{Exactly("gpu", count)}, {Exactly("nic", count)}},
          .constraints = {{.domain = kCommonDomain, .name = "pcieRoot"}}};
}

// Every device is in use, by pods of five priorities that have a claim each. A tenth are under budgets.
class FullCluster {
 public:
  FullCluster(Fleet fleet, int nodes) : fleet_(fleet) {
    for (const char* type : {"gpu", "mig"})
      cluster_.Apply(DeviceClass{.name = type, .selectors = {Having("type", type)}});
    cluster_.Apply(DeviceClass{.name = "nic", .selectors = {Having("type", "nic", kNicDriver)}});
    for (int i = 1; i <= kBudgetCount; ++i)
      cluster_.Apply(BudgetFor(absl::StrCat("service-", i), dice_.Between(0, 2)));
    for (; node_ < nodes; ++node_) AddNode();
    cluster_.Publish(kNow);
  }

  Cluster& cluster() { return cluster_; }

 private:
  static constexpr int kBudgetCount = 200;

  void AddNode() {
    Node node = SharedNode(absl::StrFormat("node-%05d", node_), 0);
    node.gpus = {};
    gpus_ = SliceOn(node.name);
    nics_ = SliceOn(node.name, kNicDriver);
    cluster_.Apply(std::move(node));
    for (int card = 0; card < kCardsPerNode; ++card) {
      PublishCard(card);
      if (fleet_ == Fleet::kShared) FillShares(card);
      if (fleet_ == Fleet::kPartitioned) FillPartitions(card);
    }
    if (fleet_ == Fleet::kWhole || fleet_ == Fleet::kWithNics) FillWholeCards();
    if (fleet_ == Fleet::kWithNics) cluster_.Apply(nics_);
    cluster_.Apply(gpus_);
  }

  PublishedDevice& Publish(DeviceSlice& slice, std::string name, std::string type, int card) {
    PublishedDevice& device = AddDevice(slice, std::move(name), type);
    SetAttribute(device, "pcieRoot", absl::StrCat("pci0000:", card / 2), kCommonDomain);
    if (type == "nic") return device;
    SetAttribute(device, type == "mig" ? "parentUUID" : "uuid", UuidOf(node_, card));
    SetAttribute(device, "productName", std::string("NVIDIA A100"));
    SetAttribute(device, "driverVersion", DeviceVersion{"580.65.6"});
    return device;
  }

  void PublishCard(int card) {
    if (fleet_ == Fleet::kWithNics) Publish(nics_, absl::StrCat("nic-", card), "nic", card);
    PublishedDevice& whole = Publish(gpus_, absl::StrCat("gpu-", card), "gpu", card);
    DeviceCapacity& memory = AddCapacity(whole, "memory", kCardGi * kGi);
    if (fleet_ == Fleet::kShared) {
      whole.shareable = true;
      memory.by_default = memory.amount;
      memory.least = memory.step = kGi / 1024;
      AddCapacity(whole, "cores", 100'000);
    }
    if (fleet_ != Fleet::kPartitioned) return;
    whole.consumes = CountersOf(card, 0, 8, 7);
    gpus_.counters.insert(gpus_.counters.end(), whole.consumes.begin(), whole.consumes.end());
    for (const Profile& profile : kProfiles) {
      for (int start = 0; start <= profile.last_start; start += profile.slices) {
        PublishedDevice& partition = Publish(gpus_, PartitionName(card, profile, start), "mig", card);
        SetAttribute(partition, "profile", std::string(profile.name));
        AddCapacity(partition, "memory", profile.slices * 10 * kGi);
        partition.consumes = CountersOf(card, start, profile.slices, profile.sevenths);
      }
    }
  }

  void Run(DeviceClaimSpec spec, std::vector<AllocatedDevice> devices) {
    const std::string name = absl::StrFormat("pod-%06d", pods_++);
    PodBuilder pod(name, dice_.OneOf({0, 10, 10, 10, 50, 50, 100, 100, 100, 1000}));
    pod.On(gpus_.node).Cpus(dice_.OneOf({1, 2, 4})).Claiming(name);
    pod.App(dice_.Percent(10) ? absl::StrCat("service-", dice_.Between(1, kBudgetCount)) : "batch");
    cluster_.Apply(pod.With([&](Pod& p) { p.started = kNow - absl::Seconds(dice_.Between(60, 86400)); }));
    cluster_.Apply(Allocated(ClaimOf(name, std::move(spec)), gpus_.node, std::move(devices), {name}));
  }

  // A pod's NICs are any that are free, so those beside a victim's cards may be another pod's.
  void FillWholeCards() {
    std::vector<int> nics = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int i = 0; i < 3; ++i) std::swap(nics[dice_.Between(0, 7)], nics[dice_.Between(0, 7)]);
    for (int card = 0; card < kCardsPerNode;) {
      const int count = std::min(dice_.OneOf({1, 1, 1, 1, 2, 2, 4, 8}), kCardsPerNode - card);
      DeviceClaimSpec spec{.requests = {{Exactly("gpu", count)}}};
      if (fleet_ == Fleet::kWithNics) spec.requests.push_back({Exactly("nic", count)});
      std::vector<AllocatedDevice> devices;
      for (const int end = card + count; card < end; ++card) {
        devices.push_back(ResultFor("gpu", gpus_, absl::StrCat("gpu-", card)));
        if (fleet_ == Fleet::kWithNics)
          devices.push_back(ResultFor("nic", nics_, absl::StrCat("nic-", nics[card])));
      }
      Run(std::move(spec), std::move(devices));
    }
  }

  void FillShares(int card) {
    for (int left = kCardGi; left >= 4;) {
      const int gi = std::min(dice_.OneOf({4, 12, 20, 24, 30, 40, 40, 60, 80, 80}), left);
      const DeviceAlternative share = ShareOfCard(gi, gi == kCardGi ? 100 : dice_.OneOf({0, 0, 5}));
      AllocatedDevice result = ResultFor("gpu", gpus_, absl::StrCat("gpu-", card));
      result.shared = true;
      result.consumed = share.capacity;
      Run({.requests = {{share}}}, {result});
      left -= gi;
    }
  }

  void FillPartitions(int card) {
    for (int start = 0; start < 7;) {
      const Profile& profile = kProfiles[dice_.OneOf({0, 0, 1, 1, 2, 3, 4})];
      if (start % profile.slices != 0 || start > profile.last_start) continue;
      Run({.requests = {{PartitionOfCard(profile)}}},
          {ResultFor("mig", gpus_, PartitionName(card, profile, start))});
      start += profile.slices;
    }
  }

  const Fleet fleet_;
  Dice dice_{1};
  Cluster cluster_;
  int node_ = 0;
  int pods_ = 0;
  DeviceSlice gpus_;
  DeviceSlice nics_;
};

// Only the latest is kept, since the partitions take gigabytes.
Cluster& ClusterOf(Fleet fleet, int nodes) {
  static auto* const latest = new std::optional<FullCluster>;
  static std::pair<Fleet, int> shape;
  if (!*latest || shape != std::pair(fleet, nodes)) latest->emplace(fleet, nodes);
  shape = {fleet, nodes};
  return (*latest)->cluster();
}

struct Ask {
  const char* name;
  Fleet fleet;
  DeviceClaimSpec (*spec)(Dice& dice, int nodes);
  bool as_gang = true;
};

DeviceClaimSpec Only(DeviceAlternative alternative) { return {.requests = {{std::move(alternative)}}}; }

constexpr std::array kAsks = {
    Ask{"one_gpu", Fleet::kWhole, [](Dice&, int) { return Only(Exactly("gpu")); }},
    Ask{"eight_gpus", Fleet::kWhole, [](Dice&, int) { return Only(Exactly("gpu", 8)); }},
    Ask{"uuid", Fleet::kWhole,
        [](Dice& dice, int nodes) {
          DeviceAlternative card = Exactly("gpu");
          card.selectors = {Having("uuid", UuidOf(dice.Between(0, nodes - 1), dice.Between(0, 7)))};
          return Only(card);
        },
        false},
    Ask{"shared", Fleet::kShared,
        [](Dice& dice, int) {
          return Only(ShareOfCard(dice.OneOf({4, 12, 20, 24, 40, 60, 80}), dice.OneOf({0, 20})));
        }},
    Ask{"partition", Fleet::kPartitioned,
        [](Dice& dice, int) { return Only(PartitionOfCard(kProfiles[dice.Between(0, 4)])); }},
    Ask{"gpu_and_nic", Fleet::kWithNics, [](Dice& dice, int) { return CardsWithNics(dice.Between(1, 2)); }},
};

// Stores a claim for each pod, as the controller would.
std::vector<PodPtr> Claimants(Cluster& cluster, const DeviceClaimSpec& spec, int count) {
  std::vector<PodPtr> pods;
  for (int i = 0; i < count; ++i) {
    const std::string name = absl::StrCat("member-", i);
    cluster.Apply(ClaimOf(name, spec));
    Pod pod = PodBuilder(name, kUrgent).Cpus(4).Claiming(name);
    if (count > 1)
      pod.groups = {
          {.key = "urgent", .name = "urgent", .declared = GangSpec{.key = "urgent", .minimum = count}}};
    pods.push_back(Shared(pod));
  }
  return pods;
}

void ClaimFilter(benchmark::State& state, const Ask& ask) {
  const int nodes = static_cast<int>(state.range(0));
  Cluster& cluster = ClusterOf(ask.fleet, nodes);
  Dice dice(2);
  Latencies latencies;
  for (auto _ : state) {
    const PodPtr pod = Claimants(cluster, ask.spec(dice, nodes), 1).front();
    benchmark::DoNotOptimize(latencies.Time([&] { return JudgeNodes(cluster.RequestForOne(pod, kNow)); }));
  }
  latencies.Report(state);
}

void ClaimVictims(benchmark::State& state, const Ask& ask) {
  const int nodes = static_cast<int>(state.range(0));
  Cluster& cluster = ClusterOf(ask.fleet, nodes);
  Dice dice(3);
  MeasureDecisions(state, [&] {
    const auto pods = Claimants(cluster, ask.spec(dice, nodes), static_cast<int>(state.range(1)));
    return cluster.RequestFor(pods.front(), kNow, pods);
  });
}

// Those that share a cluster come one after another.
bool RegisterClaimBenchmarks() {
  for (const Ask& ask : kAsks) {
    const std::string victims = absl::StrCat("ClaimVictims/", ask.name);
    for (const int nodes : {500, 5000}) {
      benchmark::RegisterBenchmark(absl::StrCat("ClaimFilter/", ask.name).c_str(), ClaimFilter, ask)
          ->Arg(nodes)
          ->ArgName("nodes")
          ->Iterations(200);
      for (const auto& [members, iterations] : {std::pair(1, 200), {64, 5}}) {
        if (members > 1 && !ask.as_gang) continue;
        benchmark::RegisterBenchmark(victims.c_str(), ClaimVictims, ask)
            ->Args({nodes, members})
            ->ArgNames({"nodes", "members"})
            ->Iterations(iterations);
      }
    }
  }
  return true;
}
[[maybe_unused]] const bool kClaimBenchmarks = RegisterClaimBenchmarks();

}  // namespace
}  // namespace cardroom::testing
