// Counted devices, MIG and the other vendors, from objects as a cluster has them to decisions and records.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "adapters/dialects/dialects.h"
#include "adapters/dialects/hami/device_config.h"
#include "adapters/documents/document.h"
#include "adapters/documents/tenant_text.h"
#include "adapters/kube/apply.h"
#include "core/cluster/cluster.h"
#include "core/plan/planner.h"

namespace cardroom::hami {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr char kMigCard[] =
    R"(hami.io/node-nvidia-register: '[{"id":"a","count":7,"devmem":81920,"devcore":100,
  "type":"NVIDIA A100","mode":"mig","health":true,"migProfiles":[
  {"name":"1g.10gb","memoryMB":9728,"core":15,"placements":[{"start":0,"size":1},{"start":1,"size":1},{"start":2,"size":1},
    {"start":3,"size":1},{"start":4,"size":1},{"start":5,"size":1},{"start":6,"size":1}]},
  {"name":"3g.40gb","memoryMB":40192,"core":43,"placements":[{"start":0,"size":4},{"start":4,"size":4}]}]}]')";
constexpr char kHygonCard[] = "hami.io/node-dcu-register: 'DCU-0,4,32768,100,DCU-K100,0,true:'";

std::string MigEntry(int container, int device, const std::string& profile, int start, int size) {
  return absl::StrCat(R"({"containerIndex":)", container, R"(,"deviceIndex":)", device,
                      R"(,"gpuUUID":"a","profile":")", profile, R"(","placement":{"start":)", start,
                      R"(,"size":)", size, "}}");
}

std::string Limits(const std::string& limits) { return "{resources: {limits: {" + limits + "}}}"; }

class Devices : public ::testing::Test {
 protected:
  void Add(const std::string& yaml) {
    std::vector<kube::Conversion> conversions = converter_.ConvertText(yaml).value();
    for (kube::Conversion& conversion : conversions) {
      warnings_.insert(warnings_.end(), conversion.warnings.begin(), conversion.warnings.end());
      EXPECT_TRUE(kube::Apply(std::move(conversion.value), cluster_).ok());
    }
  }

  void AddNode(const std::string& allocatable, const std::string& annotations = "",
               const std::string& labels = "", const std::string& name = "n") {
    Add("--- {kind: Node, metadata: {name: " + name + ", annotations: {" + annotations + "}, labels: {" +
        labels + "}}, status: {allocatable: {" + allocatable + "}}}");
  }

  void AddRunning(const std::string& name, const std::string& limits, const std::string& annotations = "",
                  const std::string& more = "", const std::string& status = "") {
    Add("--- {kind: Pod, metadata: {name: " + name + ", annotations: {" + annotations +
        "}}, spec: {nodeName: n, containers: [" + Limits(limits) + "], " + more + "}, status: {" + status +
        "}}");
  }

  void AddSmallInstance(const std::string& name, int start, int priority) {
    AddRunning(name, "nvidia.com/gpu: 1, nvidia.com/gpumem: 5000",
               "hami.io/vgpu-devices-allocated: 'a,NVIDIA,9728,15:;', hami.io/vgpu-mig-allocations: '[" +
                   MigEntry(0, 0, "1g.10gb", start, 1) + "]'",
               absl::StrCat("priority: ", priority));
  }

  // `spec` is without its priority.
  Decision Plan(const std::string& spec, const std::string& annotations = "") {
    Add("--- {kind: Pod, metadata: {name: p, annotations: {" + annotations + "}}, spec: {priority: 100, " +
        spec + "}}");
    return Decide(cluster_.RequestFor(cluster_.store().FindPod("default", "p"), absl::UnixEpoch()));
  }
  Decision Ask(const std::string& limits, const std::string& annotations = "") {
    return Plan("containers: [" + Limits(limits) + "]", annotations);
  }

  const NodeState& node() {
    const View& view = *cluster_.Publish(absl::UnixEpoch());
    return *view.nodes[*view.FindNode("n")];
  }

  std::map<std::string, std::string> RecordOf(const Decision& decision) {
    const Placement& placement = decision.placements.at(0);
    return converter_.WriteRecord({*placement.pod, "n", *node().gpus, placement.cards, absl::UnixEpoch()})
        .annotations;
  }

  static std::vector<std::string> VictimsOf(const Decision& decision) {
    std::vector<std::string> names;
    for (const Victim& victim : decision.victims) names.push_back(victim.pod->name);
    return names;
  }

  const kube::Converter converter_ = dialects::MakeConverter().value();
  Cluster cluster_{Settings{}};
  std::vector<std::string> warnings_;
};

TEST_F(Devices, ACountedVictimCostsItsPartOfACard) {
  struct Case {
    const char* resource;
    const char* labels;
    int share;
  };
  for (const Case& c : {
           Case{"@gpu", "@gpu.count: 4, @gpu.replicas: 1, @mig.strategy: single", 1000},
           Case{"@gpu", "@gpu.count: 1, @gpu.replicas: 4, @gpu.product: T4-SHARED", 250},
           Case{"@gpu", "@gpu.slices.gi: 2, @gpu.product: A100-MIG-2g.20gb", 286},
           Case{"@gpu", "@gpu.slices.gi: 3, @gpu.slices.ci: 1", 143},
           Case{"@gpu", "@gpu.product: NVIDIA-A30-MIG-1g.6gb-SHARED, @gpu.replicas: 2", 125},
           Case{"@gpu.shared", "@gpu.replicas: 10", 100},
           Case{"@gpu.shared", "@gpu.count: 1", 250},
           Case{"@gpu.shared", "", 500},
           Case{"@mig-3g.40gb", "", 429},
           Case{"@mig-1g.10gb.me", "@gpu.replicas: 0, @gpu.product: RTX-A3000", 143},
           Case{"@mig-2g.12gb", "", 500},
           Case{"@mig-1g.10gb.shared", "@mig-1g.10gb.replicas: 2", 72},
           Case{"amd.com/gpu", "", 1000},
       }) {
    const auto named = [](const char* text) { return absl::StrReplaceAll(text, {{"@", "nvidia.com/"}}); };
    AddNode(named(c.resource) + ": 4", "", named(c.labels));
    AddRunning("a", named(c.resource) + ": 1");
    EXPECT_EQ(node().residents.at(0).share, c.share) << c.resource << " " << c.labels;
  }
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(Devices, OnlyHoldersOfTheSameNameAreVictims) {
  AddNode("nvidia.com/gpu: 1, nvidia.com/mig-1g.10gb: 2, nvidia.com/mig-2g.20gb: 1, amd.com/gpu: 1");
  AddRunning("small", "nvidia.com/mig-1g.10gb: 2");
  AddRunning("large", "nvidia.com/mig-2g.20gb: 1", "", "priority: 50");
  AddRunning("amd", "amd.com/gpu: 1");
  EXPECT_THAT(VictimsOf(Ask("nvidia.com/mig-2g.20gb: 1")), ElementsAre("large"));
  EXPECT_THAT(VictimsOf(Ask("nvidia.com/mig-1g.10gb: 1, amd.com/gpu: 1")), ElementsAre("amd", "small"));
  EXPECT_EQ(Ask("nvidia.com/gpu: 1").outcome, Outcome::kPlace);
  EXPECT_EQ(Ask("nvidia.com/mig-3g.40gb: 1").outcome, Outcome::kUnschedulable);
  EXPECT_EQ(Ask("nvidia.com/mig-1g.10gb: 500m").outcome, Outcome::kInvalid);
}

TEST_F(Devices, NobodyLeavesForReplicasThatThePluginRefuses) {
  const std::string two = "nvidia.com/gpu.shared: 2";
  const auto outcome = [&](const std::string& strategy, const std::string& more,
                           const std::string& containers) {
    AddNode(two, "", "nvidia.com/gpu.replicas: 2, nvidia.com/gpu.sharing-strategy: " + strategy + more);
    return Plan("containers: [" + containers + "]").outcome;
  };
  AddRunning("a", "nvidia.com/gpu.shared: 1");
  const std::string one = Limits("nvidia.com/gpu.shared: 1");
  EXPECT_EQ(outcome("mps", "", Limits(two)), Outcome::kUnschedulable);
  EXPECT_EQ(outcome("mps", "", one + ", " + one), Outcome::kPreempt);
  EXPECT_EQ(outcome("mps", ", cardroom.io/one-replica: 'false'", Limits(two)), Outcome::kPreempt);
  EXPECT_EQ(outcome("time-slicing", "", Limits(two)), Outcome::kPreempt);
  EXPECT_EQ(outcome("time-slicing", ", cardroom.io/one-replica: 'true'", Limits(two)),
            Outcome::kUnschedulable);
}

TEST_F(Devices, TheVictimsForAnInstanceAreThoseWhoseSlicesOverlap) {
  AddNode("nvidia.com/gpu: 10", kMigCard);
  AddSmallInstance("s0", 0, 0);
  AddSmallInstance("s1", 1, 500);
  AddSmallInstance("s4", 4, 10);
  AddSmallInstance("s6", 6, 10);
  const Decision decision = Ask("nvidia.com/gpu: 1, nvidia.com/gpumem: 20000");
  EXPECT_THAT(VictimsOf(decision), ElementsAre("s4", "s6"));
  EXPECT_EQ(decision.cost.share, 280);
  auto record = RecordOf(decision);
  EXPECT_EQ(record["hami.io/vgpu-devices-allocated"], "a,NVIDIA,40192,43:;");
  EXPECT_EQ(record["hami.io/vgpu-mig-allocations"], "[" + MigEntry(0, 0, "3g.40gb", 4, 4) + "]");
  EXPECT_THAT(Ask("nvidia.com/gpu: 1").reason(), HasSubstr("none of the MIG profiles"));
}

TEST_F(Devices, SevenInstancesFillACardWithoutOverCommittingIt) {
  AddNode("nvidia.com/gpu: 10", kMigCard);
  EXPECT_EQ(Ask("nvidia.com/gpu: 7, nvidia.com/gpumem: 1, nvidia.com/gpucores: 50").outcome, Outcome::kPlace);
  EXPECT_EQ(Ask("nvidia.com/gpu: 8, nvidia.com/gpumem: 1").outcome, Outcome::kUnschedulable);
  for (int start = 0; start < 7; ++start) AddSmallInstance(absl::StrCat("s", start), start, 0);
  EXPECT_FALSE(node().OverCommitted(0));
  AddSmallInstance("s0", 1, 0);
  EXPECT_TRUE(node().OverCommitted(0));
}

TEST_F(Devices, ASmallInstanceKeepsTheLargeProfilePossible) {
  AddNode("nvidia.com/gpu: 10", kMigCard);
  AddSmallInstance("s", 1, 0);
  EXPECT_LT(Ask("nvidia.com/gpu: 1, nvidia.com/gpumem: 1")
                .placements.at(0)
                .cards.at(0)
                .instance->counters[0]
                .counter,
            4);
}

TEST_F(Devices, AnInitContainerRunsOnTheInstanceOfAnotherContainer) {
  AddNode("nvidia.com/gpu: 10", kMigCard);
  AddSmallInstance("s", 0, 500);
  auto record =
      RecordOf(Plan("initContainers: [" + Limits("nvidia.com/gpu: 1, nvidia.com/gpumem: 20000") +
                    "], containers: [{}, " + Limits("nvidia.com/gpu: 1, nvidia.com/gpumem: 1") + "]"));
  EXPECT_EQ(record["hami.io/vgpu-devices-allocated"], "a,NVIDIA,40192,43:;;a,NVIDIA,40192,43:;");
  EXPECT_EQ(record["hami.io/vgpu-mig-allocations"],
            "[" + MigEntry(0, 0, "3g.40gb", 4, 4) + "," + MigEntry(2, 0, "3g.40gb", 4, 4) + "]");
}

TEST_F(Devices, TheOwnInstanceOfAnInitContainerOutlivesItAlsoInAnAllocationThatWasStoredWithoutInstances) {
  AddNode("nvidia.com/gpu: 10", kMigCard);
  const std::string small = "nvidia.com/gpu: 1, nvidia.com/gpumem: 1";
  const std::string stored =
      R"(, conditions: [{type: cardroom.io/Allocation, message: '{"version":1,"uid":"default/a","node":"n",
    "dialect":"hami","initEnded":true,"cards":[{"id":"a","index":-1,"container":1,"kind":0,"memory":10200547328,"cores":15}]}'}])";
  for (const std::string& condition : {std::string(), stored}) {
    Add("--- {kind: Pod, metadata: {name: a, uid: default/a, annotations: {hami.io/vgpu-devices-allocated: "
        "'a,NVIDIA,9728,15:;a,NVIDIA,9728,15:;', hami.io/vgpu-mig-allocations: '[" +
        MigEntry(0, 0, "1g.10gb", 0, 1) + "," + MigEntry(1, 0, "1g.10gb", 6, 1) +
        "]'}}, spec: {nodeName: n, initContainers: [" + Limits(small) + "], containers: [" + Limits(small) +
        "]}, status: {initContainerStatuses: [{state: {terminated: {exitCode: 0}}}]" + condition + "}}");
    EXPECT_EQ(node().residents.at(0).pod->gpu.stored, !condition.empty());
    EXPECT_THAT(node().now.counters, ElementsAre(0, 1, 1, 1, 1, 1, 0, 1));
  }
}

TEST_F(Devices, APodWithoutItsInstanceClosesItsCardAndAnUnreadableRecordItsNode) {
  AddNode("nvidia.com/gpu: 10", kMigCard);
  const std::string small = "nvidia.com/gpu: 1, nvidia.com/gpumem: 1";
  const std::string record = "hami.io/vgpu-devices-allocated: 'a,NVIDIA,9728,15:;'";
  AddRunning("a", small, record);
  EXPECT_THAT(VictimsOf(Ask(small)), ElementsAre("a"));
  AddRunning("a", small,
             record + ", hami.io/vgpu-mig-allocations: '[" + MigEntry(0, 0, "1g.10gb", 0, 0) + "]'");
  EXPECT_THAT(warnings_, ElementsAre(AllOf(HasSubstr("Pod default/a"), HasSubstr("vgpu-mig-allocations"))));
  EXPECT_THAT(Ask(small).reason(), HasSubstr("the MIG record of pod default/a is unreadable"));
  EXPECT_THAT(documents::WithoutOtherPods(Ask(small).reason(), "other"),
              HasSubstr("the MIG record of a pod of another namespace is unreadable"));
  AddNode("nvidia.com/gpu: 10", kMigCard, "", "other");
  EXPECT_EQ(Ask(small).placements.at(0).node, "other");
}

TEST_F(Devices, APlacementThatItsProfileDoesNotHaveClosesTheCard) {
  AddNode("nvidia.com/gpu: 7", kMigCard);
  AddRunning("short", "nvidia.com/gpu: 1, nvidia.com/gpumem: 40000",
             "hami.io/vgpu-devices-allocated: 'a,NVIDIA,40192,43:;', hami.io/vgpu-mig-allocations: '[" +
                 MigEntry(0, 0, "3g.40gb", 0, 1) + "]'",
             "priority: 1000");
  EXPECT_THAT(Ask("nvidia.com/gpu: 1, nvidia.com/gpumem: 5000").reason(),
              HasSubstr("the record of pod default/short names no valid MIG placement"));
}

TEST_F(Devices, EachFamilyOnANodeStandsByItself) {
  const std::string allocatable =
      "nvidia.com/gpu: 1, hygon.com/dcunum: 4, huawei.com/Ascend310P: 7, gpu.intel.com/i915: 1";
  AddNode(allocatable,
          absl::StrCat(kHygonCard, ", hami.io/node-register-Ascend310P: '[{', hami.io/mutex.lock: x"));
  EXPECT_THAT(warnings_, ElementsAre(AllOf(HasSubstr("Node n"), HasSubstr("node-register-Ascend310P"))));
  EXPECT_THAT(Ask("huawei.com/Ascend310P: 1").reason(), HasSubstr("node-register-Ascend310P is unreadable"));
  AddRunning("unknown", "hygon.com/dcunum: 1");
  EXPECT_EQ(Ask("nvidia.com/gpu: 1").outcome, Outcome::kPlace);
  AddRunning("plain", "nvidia.com/gpu: 1");
  AddRunning("intel", "gpu.intel.com/i915: 1");
  EXPECT_THAT(VictimsOf(Ask("hygon.com/dcunum: 1")), ElementsAre("unknown"));
  EXPECT_THAT(VictimsOf(Ask("hygon.com/dcunum: 1, gpu.intel.com/i915: 1")), ElementsAre("intel", "unknown"));
  EXPECT_THAT(VictimsOf(Ask("nvidia.com/gpu: 1")), ElementsAre("plain"));
  EXPECT_THAT(Ask("nvidia.com/gpu: 1, hygon.com/dcunum: 1").reason(), HasSubstr("several vendors"));
  EXPECT_THAT(Ask("cambricon.com/vmlu: 1").reason(), HasSubstr("Cambricon devices (cambricon.com/vmlu)"));
}

TEST_F(Devices, AmdsCoresAreCountedInTheCardsUnits) {
  AddNode(
      "amd.com/gpu: 10",
      R"(hami.io/node-amd-register: '[{"id":"a","count":10,"devmem":9000,"devcore":60,"type":"AMD MI50","health":true}]')");
  const std::string third = "amd.com/gpu: 1, amd.com/gpumem: 1000, amd.com/gpucores: 34";
  for (const char* name : {"a", "b"})
    AddRunning(name, third, "hami.io/amd-devices-allocated: 'a,AMD MI50,1000,20:;'");
  EXPECT_EQ(node().residents.at(0).share, 340);
  const Decision decision = Ask(third);
  EXPECT_EQ(decision.outcome, Outcome::kPlace);
  EXPECT_EQ(RecordOf(decision)["hami.io/amd-devices-allocated"], "a,AMD MI50,1000,20:;");
  // Their records show that the allocatable counts slots, even while the registration is gone.
  AddNode("amd.com/gpu: 10");
  EXPECT_THAT(Ask("amd.com/gpu: 1").reason(), HasSubstr("pods have hami allocation records"));
}

TEST_F(Devices, AscendsChipsComeInTemplatesAndPairs) {
  std::string chips;
  for (int i = 0; i < 4; ++i)
    absl::StrAppend(&chips, i > 0 ? "," : "", R"({"id":"c)", i, R"(","index":)", i,
                    R"(,"count":4,"devmem":65536,"devcore":20,"health":true})");
  AddNode("huawei.com/Ascend910C: 16", "hami.io/node-register-Ascend910C: '[" + chips + "]'");
  const std::string count = "huawei.com/Ascend910C: ";
  const std::string memory = ", huawei.com/Ascend910C-memory: ";
  AddRunning("a", count + "1" + memory + "16384",
             "hami.io/Ascend910C-devices-allocated: 'c0,Ascend910C,16384,0:;'");
  EXPECT_THAT(Ask(count + "2").placements.at(0).CardIds(), ElementsAre("c2", "c3"));
  EXPECT_EQ(RecordOf(Ask(count + "1" + memory + "100"))["huawei.com/Ascend910C"],
            R"([{"UUID":"c0","temp":"vir05_1c_16g","memory":16384}])");
  EXPECT_EQ(Plan("containers: [" + Limits(count + "1" + memory + "100") + ", " +
                 Limits(count + "1" + memory + "20000") + "]")
                .placements.at(0)
                .CardIds()
                .size(),
            2);
  for (const std::string& wrong : {count + "3", count + "4" + memory + "100", count + "1" + memory + "65537",
                                   count + "1, huawei.com/Ascend910C-core: 5"})
    EXPECT_EQ(Ask(wrong).outcome, Outcome::kInvalid) << wrong;
  EXPECT_EQ(Ask(count + "1", "huawei.com/vnpu-mode: hami-core").outcome, Outcome::kUnschedulable);
}

TEST_F(Devices, AQuotaLimitsItsOwnVendorOnly) {
  AddNode("hygon.com/dcunum: 4", kHygonCard);
  const std::string part = "hygon.com/dcunum: 1, hygon.com/dcumem: 2000, hygon.com/dcucores: 10";
  const auto outcome_under = [&](const std::string& hard) {
    Add("--- {kind: ResourceQuota, metadata: {name: q}, spec: {hard: {" + hard + "}}}");
    return Ask(part).outcome;
  };
  AddRunning("a", part, "hami.io/dcu-devices-allocated: 'DCU-0,DCU,2000,10:;'");
  EXPECT_EQ(outcome_under("limits.nvidia.com/gpumem: 0, limits.hygon.com/dcumem: 4000"), Outcome::kPlace);
  EXPECT_EQ(outcome_under("limits.hygon.com/dcumem: 3999"), Outcome::kUnschedulable);
}

DeviceConfig ConfigOf(const std::string& content) {
  const std::string yaml =
      "{kind: ConfigMap, metadata: {name: c}, data: {device-config.yaml: '" + content + "'}}";
  return ReadDeviceConfig(documents::Document::Parse("--- " + yaml).value().root(), {});
}

TEST(DeviceConfig, ReplacesTheVendorsThatItDescribes) {
  const std::string chip =
      "{commonWord: Ascend1, resourceName: x.io/a, memoryAllocatable: 9, memoryCapacity: 10, templates: "
      "[{name: b, memory: 4}, {name: a, memory: 2}]}";
  for (const std::string& vnpus : {"[" + chip + "]", "{configs: [" + chip + "]}"}) {
    const DeviceConfig config =
        ConfigOf("{hygon: {resourceCountName: x.io/dcu, memoryFactor: 8}, vnpus: " + vnpus + "}");
    EXPECT_THAT(config.warnings, IsEmpty());
    EXPECT_EQ(config.vendors.size(), DefaultVendors().size() - 6);
    const Vendor& hygon = *std::ranges::find(config.vendors, "DCU", &Vendor::word);
    EXPECT_EQ(std::pair(hygon.count_resource, hygon.memory_factor), std::pair(std::string("x.io/dcu"), 8));
    EXPECT_EQ(RoundUp(*std::ranges::find(config.vendors, "Ascend1", &Vendor::word)->chip, 1)->name, "a");
    EXPECT_EQ(ReadDeviceConfig(documents::Document::Parse(config.excerpt).value().root(), {}).vendors,
              config.vendors);
  }
}

TEST(DeviceConfig, KeepsTheDefaultsOfWhatIsUnreadable) {
  for (const char* content :
       {"{", "[]", "{hygon: {resourceCountName: dcu}}", "{biren: {resourceCountName: nvidia.com/gpu}}",
        "{iluvatars: [{commonWord: a b, resourceCountName: x.io/a}]}",
        "{vnpus: [{commonWord: A, resourceName: x.io/a}]}"}) {
    const DeviceConfig config = ConfigOf(content);
    EXPECT_EQ(config.vendors, DefaultVendors()) << content;
    EXPECT_THAT(config.warnings.at(0), HasSubstr("ConfigMap kube-system/hami-scheduler-device")) << content;
  }
}

}  // namespace
}  // namespace cardroom::hami
