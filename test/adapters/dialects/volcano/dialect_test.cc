#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "adapters/dialects/dialects.h"
#include "adapters/kube/apply.h"
#include "core/cluster/cluster.h"

namespace cardroom::volcano {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

kube::Converter WithFactor(int32_t factor) {
  return dialects::MakeConverter({.volcano = {.memory_factor = factor}}).value();
}

template <typename T>
T Read(const std::string& yaml, int32_t factor = 1) {
  return std::get<T>(WithFactor(factor).ConvertText(yaml).value().at(0).value);
}

// Turns "@vgpu-number" into "volcano.sh/vgpu-number".
std::string Named(std::string text) {
  for (size_t at = 0; (at = text.find('@')) != std::string::npos;) text.replace(at, 1, "volcano.sh/");
  return text;
}

Inventory Gpus(const std::string& annotations, const std::string& status, int32_t factor = 1) {
  return Read<Node>(Named("kind: Node\nmetadata: {name: n, annotations: {" + annotations + "}}\nstatus: {" +
                          status + "}"),
                    factor)
      .gpus;
}

Inventory Registered(const std::string& cards, int32_t factor = 1) {
  return Gpus("@node-vgpu-register: '" + cards + "'", "allocatable: {@vgpu-number: 20}", factor);
}

std::string Container(const std::string& limits) { return "{resources: {limits: {" + limits + "}}}, "; }
std::string Only(const std::string& limits) { return "containers: [" + Container(limits) + "]"; }

Pod PodOf(const std::string& spec, const std::string& annotations = "", int32_t factor = 1) {
  return Read<Pod>(
      Named("kind: Pod\nmetadata: {name: p, annotations: {" + annotations + "}}\nspec: {" + spec + "}"),
      factor);
}

PendingSpec Ask(const std::string& limits, const std::string& annotations = "") {
  return *PodOf(Only(limits), annotations).pending;
}

std::vector<CardUse> Held(const std::string& limits, const std::string& annotations, int32_t factor = 1) {
  return PodOf("nodeName: n, " + Only(limits), annotations, factor).gpu.cards;
}

TEST(Vgpu, ReadsTheRegistration) {
  const Inventory gpus =
      Registered("b,10,24000,NVIDIA-L4,true,hami-core:a,4,100,NVIDIA-T4,false:c,7,9,NVIDIA-A30,true,mig:");
  EXPECT_EQ(gpus.dialect, &volcano::kVgpuTraits);
  EXPECT_EQ(gpus.unusable, "");
  EXPECT_THAT(
      gpus.cards,
      ElementsAre(
          Card{.id = "b", .model = "NVIDIA-L4", .mode = "hami-core", .memory = 24000 * kMiB, .slots = 10},
          Card{.id = "a",
               .index = 1,
               .model = "NVIDIA-T4",
               .mode = "hami-core",
               .memory = 100 * kMiB,
               .slots = 4,
               .healthy = false},
          Card{.id = "c",
               .index = 2,
               .model = "NVIDIA-A30",
               .mode = "mig",
               .memory = 9 * kMiB,
               .slots = 7,
               .unsupported = true}));
}

TEST(Vgpu, SaysHowMuchOfEachResourceItsCardsComeTo) {
  EXPECT_THAT(
      Registered("a,50,700,NVIDIA,true,hami-core:b,50,800,NVIDIA,false,hami-core:", 10).totals,
      ElementsAre(NamedAmount{"volcano.sh/vgpu-number", 100}, NamedAmount{"volcano.sh/vgpu-memory", 1500},
                  NamedAmount{"volcano.sh/vgpu-memory-percentage", 200},
                  NamedAmount{"volcano.sh/vgpu-cores", 200}));
}

TEST(Vgpu, ADoubtfulNodeTakesNoGpuPod) {
  const std::string card = "@node-vgpu-register: 'a,10,1,NVIDIA,true,hami-core:'";
  for (const auto& [gpus, why] : std::vector<std::pair<Inventory, std::string>>{
           {Registered(""), "lists no cards"},
           {Registered("a,10,many,NVIDIA,true,hami-core:"), "unreadable"},
           {Registered("a,10,1,NVIDIA,true,mig:"), "MIG"},
           {Registered("a,1,1,NVIDIA,true:a,1,1,NVIDIA,true:"), "listed twice"},
           {Gpus(card, "allocatable: {cpu: 1}"), "no allocatable volcano.sh/vgpu-number"},
           {Gpus(card, "allocatable: {@vgpu-number: 10, @vgpu-memory: 0}"),
            "no allocatable volcano.sh/vgpu-memory"},
           {Gpus("", "allocatable: {@vgpu-number: 10, nvidia.com/gpu: 1}"), "has not registered"}}) {
    EXPECT_THAT(gpus.unusable, HasSubstr(why));
    EXPECT_EQ(gpus.dialect, &volcano::kVgpuTraits) << why;
  }
}

TEST(Vgpu, CompletesRequestsAsVolcanoDoes) {
  for (const auto& [limits, expected] : std::vector<std::pair<std::string, ContainerRequest>>{
           {"@vgpu-number: 2", {.cards = 2, .memory_percent = 100}},
           {"@vgpu-number: 1, @vgpu-memory: 6k", {.memory = 6000 * kMiB}},
           {"@vgpu-number: 1, @vgpu-memory: 10, @vgpu-cores: 25", {.memory = 10 * kMiB, .cores = 25}},
           {"@vgpu-number: 1, @vgpu-memory: 10, @vgpu-memory-percentage: 40", {.memory_percent = 40}}}) {
    const PendingSpec pending = Ask(limits);
    ASSERT_EQ(pending.gpu.size(), 1) << limits;
    EXPECT_EQ(pending.gpu[0].dialect, &volcano::kVgpuTraits);
    EXPECT_THAT(pending.gpu[0].containers, ElementsAre(expected)) << limits;
  }
}

TEST(Vgpu, SaysWhatIsWrongWithARequest) {
  EXPECT_THAT(Ask("@vgpu-memory: 4Gi").invalid, HasSubstr("MiB"));
  EXPECT_THAT(Ask("@vgpu-number: 500m").invalid, HasSubstr("whole cards"));
  EXPECT_THAT(Ask("@vgpu-number: 1, @vgpu-cores: 101").invalid, HasSubstr("up to 100"));
  EXPECT_THAT(Ask("@vgpu-number: 1, nvidia.com/gpu: 1").invalid, HasSubstr("different device plugins"));
  EXPECT_THAT(Ask("@vgpu-number: 1, @gpu-memory: 1").invalid, HasSubstr("different device plugins"));
  EXPECT_THAT(Ask("@vgpu-cores: 10").unsupported, HasSubstr("regular containers"));
  EXPECT_THAT(Ask("@vgpu-number: 1", "@vgpu-mode: mig").unsupported, HasSubstr("MIG"));
  EXPECT_THAT(
      PodOf("initContainers: [" + Container("@vgpu-number: 1") + "], " + Only("cpu: 1")).pending->unsupported,
      HasSubstr("regular containers"));
}

TEST(Vgpu, ReadsFilters) {
  const auto request = [](const std::string& annotations) {
    return Ask("@vgpu-number: 1", annotations).gpu.at(0);
  };
  EXPECT_EQ(request("nvidia.com/use-gputype: 'a100,L4', nvidia.com/nouse-gputype: L4").filter,
            (CardFilter{.models = {"a100", "L4"}}));
  EXPECT_EQ(request("nvidia.com/nouse-gputype: T4, @vgpu-use-gpuuuid: 'a,b', @vgpu-nouse-gpuuuid: c, "
                    "@vgpu-mode: hami-core")
                .filter,
            (CardFilter{.not_models = {"T4"}, .ids = {"a", "b"}, .not_ids = {"c"}, .modes = "hami-core"}));
  EXPECT_TRUE(request("@vgpu-podgroup-policy: spread").one_member_per_card);
  EXPECT_FALSE(request("").one_member_per_card);
}

TEST(Vgpu, ChargesEveryCardForADoubtfulRecord) {
  const CardUse anywhere{.memory = 50 * kMiB};
  EXPECT_THAT(Held("@vgpu-memory: 50", "@vgpu-ids-new: 'a,NVIDIA,50,0:'"),
              ElementsAre(CardUse{.card_id = "a", .memory = 50 * kMiB}));
  for (const char* annotations :
       {"", "@vgpu-ids-new: 'a,NVIDIA'", "@vgpu-ids-new: ''", "@devices-to-allocate: ''"}) {
    EXPECT_THAT(Held("@vgpu-memory: 50", annotations), ElementsAre(anywhere)) << annotations;
  }
}

TEST(Vgpu, WritesASegmentForEachRegularContainerAndReadsItBack) {
  const std::string spec =
      "initContainers: [" + Container("cpu: 1") + "], containers: [" + Container("cpu: 1") +
      Container("@vgpu-number: 2, @vgpu-memory: 600, @vgpu-cores: 25") + Container("cpu: 1") + "]";
  const std::vector<CardUse> cards = {{.card_id = "a", .position = 2, .memory = 6000 * kMiB, .cores = 25},
                                      {.card_id = "b", .position = 2, .memory = 6000 * kMiB, .cores = 25}};
  const kube::Record record = WithFactor(10).WriteRecord(
      {PodOf(spec, "", 10), "n", {.dialect = &volcano::kVgpuTraits}, cards, absl::FromUnixSeconds(77)});
  const std::string devices = ";a,NVIDIA,600,25:b,NVIDIA,600,25:";
  EXPECT_THAT(
      record.annotations,
      ElementsAre(Pair("volcano.sh/bind-phase", "allocating"), Pair("volcano.sh/bind-time", "77"),
                  Pair("volcano.sh/devices-to-allocate", devices), Pair("volcano.sh/vgpu-ids-new", devices),
                  Pair("volcano.sh/vgpu-node", "n"), Pair("volcano.sh/vgpu-time", "77")));
  // Volcano itself leaves the empty segments out.
  for (const std::string& text : {devices, devices.substr(1)}) {
    EXPECT_EQ(PodOf("nodeName: n, " + spec, "@vgpu-ids-new: '" + text + "'", 10).gpu.cards, cards) << text;
  }
}

TEST(Vgpu, TheMemoryFactorScalesCardsAndRequests) {
  const Inventory gpus = Registered("a,10,8192,NVIDIA,true,hami-core:", 10);
  EXPECT_EQ(gpus.cards.at(0).memory, 81920 * kMiB);
  EXPECT_EQ(gpus.memory_unit, 10 * kMiB);
  EXPECT_EQ(
      PodOf(Only("@vgpu-number: 1, @vgpu-memory: 400"), "", 10).pending->gpu.at(0).containers.at(0).memory,
      4000 * kMiB);
  for (const int32_t factor : {0, 1025}) {
    EXPECT_THAT(std::string(dialects::MakeConverter({.volcano = {factor}}).status().message()),
                HasSubstr("1 to 1024"));
  }
}

TEST(GpuShare, DividesTheCapacityIntoCards) {
  const std::string status =
      "capacity: {@gpu-number: 2, @gpu-memory: 32000}, allocatable: {@gpu-number: 1, @gpu-memory: 16000}";
  const Inventory gpus = Gpus("@gpu-unhealthy-ids: '0'", status);
  EXPECT_EQ(gpus.dialect, &volcano::kGpuShareTraits);
  EXPECT_THAT(gpus.cards, ElementsAre(Card{.id = "0", .memory = 16000 * kMiB, .healthy = false},
                                      Card{.id = "1", .index = 1, .memory = 16000 * kMiB}));
  EXPECT_THAT(Gpus("@gpu-unhealthy-ids: x", status).unusable, HasSubstr("unreadable"));
  EXPECT_THAT(Gpus("", "allocatable: {@gpu-number: 2}").unusable, HasSubstr("not ready"));
  EXPECT_THAT(Gpus("", "allocatable: {@gpu-number: 1G, @gpu-memory: 1T}").unusable,
              HasSubstr("more than 64"));
}

TEST(GpuShare, APodTakesPartOfOneCardOrWholeCards) {
  const Pod two = PodOf("initContainers: [" + Container("@gpu-memory: 25") + "], containers: [" +
                        Container("@gpu-memory: 10") + Container("@gpu-memory: 20") + "]");
  EXPECT_THAT(two.pending->gpu.at(0).containers, ElementsAre(ContainerRequest{.memory = 30 * kMiB}));
  EXPECT_THAT(Ask("@gpu-number: 2").gpu.at(0).containers,
              ElementsAre(ContainerRequest{.cards = 2, .memory_percent = 100}));
  EXPECT_THAT(Ask("@gpu-number: 1, @gpu-memory: 1").invalid, HasSubstr("ask for one of them"));
  EXPECT_THAT(Ask("@gpu-memory: 4Gi").invalid, HasSubstr("MiB"));
}

TEST(GpuShare, RecordsIndexes) {
  const std::vector<CardUse> cards = {{.card_index = 0, .memory_percent = 100},
                                      {.card_index = 3, .memory_percent = 100}};
  EXPECT_EQ(Held("@gpu-number: 2", "@gpu-index: '0,3'"), cards);
  EXPECT_THAT(Held("@gpu-memory: 5", "@gpu-index: '2'"),
              ElementsAre(CardUse{.card_index = 2, .memory = 5 * kMiB}));
  EXPECT_THAT(Held("@gpu-memory: 5", "@gpu-index: two"), ElementsAre(CardUse{.memory = 5 * kMiB}));
  EXPECT_THAT(Held("@gpu-number: 2", "@gpu-index: '0'"),
              ElementsAre(cards[0], CardUse{.memory_percent = 100}));
  const kube::Record record = WithFactor(1).WriteRecord({PodOf(Only("@gpu-number: 2")),
                                                         "n",
                                                         {.dialect = &volcano::kGpuShareTraits},
                                                         cards,
                                                         absl::FromUnixSeconds(7)});
  EXPECT_THAT(record.annotations, ElementsAre(Pair("volcano.sh/gpu-index", "0,3"),
                                              Pair("volcano.sh/predicate-time", "7000000000")));
}

TEST(Queues, AreRead) {
  const auto queue = [](const std::string& rest) {
    return Read<Queue>(
        Named("apiVersion: scheduling.volcano.sh/v1beta1\nkind: Queue\nmetadata: {name: q}\n" + rest));
  };
  EXPECT_EQ(queue(""), Queue{.name = "q"});
  EXPECT_EQ(
      queue("spec: {reclaimable: false, capability: {cpu: 2, memory: 0, @vgpu-number: 0}}\nstatus: {state: "
            "Open}"),
      (Queue{
          .name = "q", .capability = {{"cpu", 2000}, {"volcano.sh/vgpu-number", 0}}, .reclaimable = false}));
  EXPECT_EQ(queue("status: {state: Closing}").refusal, "is Closing");
  EXPECT_THAT(queue("spec: {capability: {cpu: lots}}").refusal, HasSubstr("spec.capability.cpu"));
}

TEST(Queues, CountOnlyVolcanosPods) {
  const std::string spec = Only("cpu: 2, @vgpu-number: 1");
  EXPECT_TRUE(PodOf("schedulerName: volcano, " + spec).by_volcano);
  EXPECT_FALSE(PodOf("schedulerName: default-scheduler, " + spec).by_volcano);
  EXPECT_TRUE(PodOf(spec, "scheduling.k8s.io/group-name: g").pending->within_queue);
}

TEST(Sample, AClusterThatVolcanoFilledIsReadWithoutDoubt) {
  std::stringstream text;
  text << std::ifstream("test/data/volcano-cluster.yaml").rdbuf();
  Cluster cluster;
  std::vector<kube::Conversion> conversions = WithFactor(1).ConvertText(text.str()).value();
  for (kube::Conversion& conversion : conversions) {
    EXPECT_THAT(conversion.warnings, IsEmpty());
    ASSERT_TRUE(kube::Apply(std::move(conversion.value), cluster).ok());
  }
  EXPECT_THAT(cluster.store().queues, Contains(Pair("default", Queue{.name = "default"})));
  const ViewPtr view = cluster.Publish(absl::UnixEpoch());
  int cards = 0;
  for (const NodeId id : view->index->order) {
    const NodeState& node = *view->nodes[id];
    cards += node.card_count();
    for (const Resident& resident : node.residents) EXPECT_FALSE(resident.doubted) << resident.pod->name;
    for (int card = 0; card < node.card_count(); ++card) EXPECT_FALSE(node.OverCommitted(card));
  }
  EXPECT_EQ(cards, 12);
  const NodeState& t4 = *view->nodes[view->FindNode("gpu-t4-1").value()];
  EXPECT_THAT(t4.used, ElementsAre(Load{12000 * kMiB, 0, 2}, Load{14192 * kMiB, 0, 3}));
}

}  // namespace
}  // namespace cardroom::volcano
