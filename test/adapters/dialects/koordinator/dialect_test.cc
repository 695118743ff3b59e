#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <regex>
#include <sstream>

#include "adapters/dialects/dialects.h"
#include "core/view/card_usage.h"

namespace cardroom::koordinator {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int64_t kGiB = 1024 * kMiB;
constexpr const char* kRecord = "scheduling.koordinator.sh/device-allocated";

const kube::Converter& Default() {
  static const kube::Converter converter = dialects::MakeConverter().value();
  return converter;
}

// K/ and S/ are short for koordinator.sh/ and scheduling.koordinator.sh/.
std::string Spelt(const std::string& text) {
  static const std::regex kShort("K/");
  static const std::regex kScheduling("S/");
  return std::regex_replace(std::regex_replace(text, kScheduling, "scheduling.K/"), kShort,
                            "koordinator.sh/");
}

template <typename T>
T Read(const std::string& yaml) {
  return std::get<T>(Default().ConvertText(Spelt(yaml)).value().at(0).value);
}

Pod PodWith(const std::string& limits, const std::string& metadata = "", const std::string& spec = "") {
  return Read<Pod>("{kind: Pod, metadata: {name: p, " + metadata +
                   "}, spec: {containers: [{resources: {limits: {" + limits + "}}}], " + spec + "}}");
}

PendingSpec Ask(const std::string& limits, const std::string& annotations = "") {
  return *PodWith(limits, "annotations: {" + annotations + "}").pending;
}

GpuUse Holds(const std::string& record, const std::string& limits = "K/gpu: 30") {
  return PodWith(limits, "annotations: {S/device-allocated: '" + record + "'}", "nodeName: n").gpu;
}

Devices Device(const std::string& entries, const std::string& metadata = "") {
  return Read<Devices>("{apiVersion: S/v1alpha1, kind: Device, metadata: {name: n, " + metadata +
                       "}, spec: {devices: [" + entries + "]}}");
}

constexpr const char* kCard =
    "{type: gpu, minor: 0, health: true, resources: {K/gpu-core: 100, K/gpu-memory: 100Gi}}, ";

TEST(Requests, ComeToAShareOfEachCard) {
  for (const auto& [limits, expected] : std::vector<std::pair<std::string, ContainerRequest>>{
           {"nvidia.com/gpu: 2", {.cards = 2, .memory_percent = 100, .cores = 100}},
           {"K/gpu: 35", {.memory_percent = 35, .cores = 35}},
           {"kubernetes.io/gpu: 300", {.cards = 3, .memory_percent = 100, .cores = 100}},
           {"K/gpu-memory-ratio: 200", {.cards = 2, .memory_percent = 100}},
           {"K/gpu-core: 100, K/gpu-memory-ratio: 200", {.cards = 2, .memory_percent = 100, .cores = 50}},
           {"K/gpu-core: 200, K/gpu-memory-ratio: 100", {.memory_percent = 100, .cores = 200}},
           {"K/gpu-memory: 7Gi, K/gpu-core: 0", {.memory = 7 * kGiB}},
           {"kubernetes.io/gpu-memory: 7Gi, kubernetes.io/gpu-core: 20", {.memory = 7 * kGiB, .cores = 20}},
           {"K/gpu.shared: 3, K/gpu-core: 60, K/gpu-memory-ratio: 90",
            {.cards = 3, .memory_percent = 30, .cores = 20}},
           {"K/gpu.shared: 2, K/gpu-memory-ratio: 150", {.cards = 2, .memory_percent = 75}},
           {"K/gpu.shared: 2, K/gpu-memory: 8Gi", {.cards = 2, .memory = 4 * kGiB}},
           {"K/gpu: 1e15", {.cards = kMaxCardsPerNode + 1, .memory_percent = 100, .cores = 100}}}) {
    SCOPED_TRACE(limits);
    const Pod pod = PodWith(limits);
    const GpuRequest* request = RequestIn(pod, &koordinator::kTraits);
    ASSERT_NE(request, nullptr);
    EXPECT_THAT(request->containers, ElementsAre(expected));
    EXPECT_EQ(RequestIn(pod, &kPlainGpus) != nullptr, limits.starts_with("nvidia"));
    EXPECT_THAT(pod.requests.extended, IsEmpty());
  }
}

TEST(Requests, AreValidated) {
  for (const auto& [limits, problem] : std::vector<std::pair<std::string, std::string>>{
           {"K/gpu-core: 50", "it asks for K/gpu-core;"},
           {"K/gpu.shared: 1", "it asks for K/gpu.shared;"},
           {"K/gpu-memory: 1Gi, K/gpu-memory-ratio: 10", "one of gpu-memory and"},
           {"nvidia.com/gpu: 1, K/gpu-memory: 1Gi", "nvidia.com/gpu alone"},
           {"K/gpu: 50, K/gpu-core: 50", "K/gpu alone"},
           {"K/gpu: 150", "K/gpu is 150"},
           {"K/gpu-core: 101, K/gpu-memory: 1Gi", "K/gpu-core is 101"},
           {"K/gpu.shared: 3, K/gpu-memory-ratio: 100", "divide evenly"},
           {"K/gpu.shared: 1, K/gpu-memory-ratio: 200", "at most 100 on each"},
           {"K/gpu: 50, nvidia.com/gpumem: 1000", "different device plugins"}}) {
    EXPECT_THAT(Ask(limits).invalid, HasSubstr(Spelt(problem))) << limits;
    EXPECT_THAT(Ask(limits).gpu, IsEmpty());
  }
}

TEST(Requests, ForWhatIsNotAllocatedAreRefusedOnEveryKindOfNode) {
  for (const auto& [pending, need] : std::vector<std::pair<PendingSpec, std::string>>{
           {Ask("K/rdma: 100"), "RDMA"},
           {Ask("nvidia.com/gpu: 1, kubernetes.io/fpga: 100"), "FPGA"},
           {Ask("nvidia.com/gpu: 1", "S/device-joint-allocate: '{}'"), "joint allocation"},
           {Ask("nvidia.com/gpu: 1", "S/reservation-affinity: '{}'"), "a Reservation's cards"},
           {Ask("K/gpu: 100", "S/reserve-pod: 'true'"), "for a Reservation"},
           {Ask("K/gpu-memory-ratio: 100, huawei.com/npu-core: 8"), "Huawei"},
           {Ask("K/gpu: 200", R"(S/device-allocate-hint: '{"gpu":{"requiredTopologyScope":"PCIe"}}')"),
            "gpu.requiredTopologyScope"}}) {
    EXPECT_THAT(pending.unsupported, HasSubstr(need));
    EXPECT_THAT(pending.gpu, IsEmpty()) << need;
  }
}

TEST(Requests, WithOneDialectsConstraintsStayInThatDialect) {
  EXPECT_THAT(Ask("nvidia.com/gpu: 1", "nvidia.com/use-gputype: A100").gpu,
              ElementsAre(Field(&GpuRequest::dialect, &hami::kTraits)));
  EXPECT_THAT(Ask("nvidia.com/gpu: 2",
                  R"(S/gpu-partition-spec: '{"allocatePolicy":"Restricted","ringBusBandwidth":"1Gi"}')")
                  .gpu,
              ElementsAre(AllOf(Field(&GpuRequest::partition_required, true),
                                Field(&GpuRequest::first_tier_only, true),
                                Field(&GpuRequest::min_partition_bandwidth, kGiB))));
  EXPECT_THAT(Ask("K/gpu: 200", "S/gpu-partition-spec: '{'").invalid,
              HasSubstr("gpu-partition-spec]: invalid JSON"));
}

TEST(Requests, ForAnIsolatedShareNeedTheProvider) {
  const auto accepts_any_node = [](const std::string& limits) {
    return PodWith(limits, "labels: {K/gpu-isolation-provider: HAMi-core}")
        .pending->gpu.at(0)
        .node_selector.Matches({});
  };
  EXPECT_FALSE(accepts_any_node("K/gpu: 50"));
  EXPECT_TRUE(accepts_any_node("K/gpu: 100"));
}

TEST(Devices, ListGpusByMinor) {
  const Devices devices = Device(
      "{type: rdma, minor: 0}, {type: gpu, minor: 3, id: b}, {type: gpu, minor: 1, id: a, health: true, "
      "topology: {nodeID: 1}, resources: {kubernetes.io/gpu-core: 100, kubernetes.io/gpu-memory: 48Gi}}",
      "labels: {node.K/gpu-model: L40S}");
  EXPECT_THAT(devices.gpus.cards,
              ElementsAre(Card{.id = "a", .index = 1, .model = "L40S", .numa = 1, .memory = 48 * kGiB},
                          AllOf(Field(&Card::index, 3), Field(&Card::healthy, false))));
  EXPECT_TRUE(Device(kCard, "labels: {node.K/gpu-vendor: amd}").gpus.cards.at(0).unsupported);
  const Inventory none = Device("{type: rdma, minor: 0}").gpus;
  EXPECT_THAT(none.cards, IsEmpty());
  EXPECT_EQ(none.unusable, "");
}

TEST(Devices, ThatAreMalformedNameTheField) {
  for (const auto& [devices, field] : std::vector<std::pair<Devices, std::string>>{
           {Device("{type: gpu, id: a}"), "spec.devices[0].minor"},
           {Device("{minor: 0}"), "spec.devices[0].type"},
           {Device(std::string(kCard) + kCard), "spec.devices[1].minor: another GPU"},
           {Device("{type: gpu, minor: 0, health: true}"), "gpu-memory"},
           {Device("{type: gpu, minor: 0, resources: {K/gpu-memory: lots}}"), "expected a quantity"},
           {Device(kCard, R"(annotations: {S/gpu-partitions: '{"2":[{"minors":[0]}]}'})"),
            "gpu-partitions"}}) {
    EXPECT_THAT(devices.gpus.unusable, AllOf(HasSubstr("its Device object is malformed"), HasSubstr(field)));
    EXPECT_THAT(devices.gpus.cards, IsEmpty());
  }
}

TEST(Devices, RankPartitionsByScore) {
  const Inventory gpus =
      Device(kCard, R"(labels: {node.K/gpu-partition-policy: Honor}, annotations: {S/gpu-partitions:
      '{"2":[{"minors":[0,1]},{"minors":[6,4],"allocationScore":3,"ringBusBandwidth":"1Gi"}]}'})")
          .gpus;
  EXPECT_THAT(gpus.partitions, ElementsAre(Partition{{4, 6}, 0, kGiB}, Partition{{0, 1}, 1, 0}));
  EXPECT_TRUE(gpus.partitions_required);
}

TEST(Records, NameCardsByMinorAndPreferBytes) {
  EXPECT_THAT(
      Holds(
          R"({"gpu":[{"minor":5,"id":"x","resources":{"K/gpu-core":25,"K/gpu-memory":"7Gi","K/gpu-memory-ratio":"14"}},
                       {"minor":6,"resources":{"kubernetes.io/gpu-memory-ratio":"40"}},{"minor":7}]})",
          "K/gpu-memory: 1Gi")
          .cards,
      ElementsAre(CardUse{.card_index = 5, .memory = 7 * kGiB, .cores = 25},
                  CardUse{.card_index = 6, .memory = kGiB, .memory_percent = 40},
                  CardUse{.card_index = 7, .memory_percent = 100}));
  EXPECT_EQ(Holds(R"({"rdma":[{"minor":1}]})", "K/rdma: 1"), GpuUse{});
}

TEST(Records, ChargeAtLeastWhatTheSpecAsks) {
  const std::string shrunk = R"({"gpu":[{"minor":5,"resources":{"K/gpu-core":1,"K/gpu-memory":"1Mi"}}]})";
  const CardUse asked = {.card_index = 5, .memory_percent = 30, .cores = 30};
  EXPECT_THAT(Holds(shrunk).cards, ElementsAre(asked));
  const std::string beside =
      "annotations: {hami.io/vgpu-devices-allocated: 'x,NVIDIA,1,0', S/device-allocated: '";
  EXPECT_THAT(PodWith("K/gpu: 30", beside + shrunk + "'}", "nodeName: n").gpu.cards, ElementsAre(asked));
}

TEST(Records, ThatAreUnreadableChargeTheRequestToAnUnknownCard) {
  for (const char* record : {"{", "[]", R"({"gpu":{}})", R"({"gpu":[{"resources":{}}]})",
                             R"({"gpu":[{"minor":0,"resources":{"K/gpu-memory":"-1"}}]})"}) {
    EXPECT_EQ(Holds(record), (GpuUse{{{.memory_percent = 30, .cores = 30}}, &koordinator::kTraits, 1}))
        << record;
  }
}

std::string Written(const Pod& pod, const Inventory& gpus, const std::vector<CardUse>& cards) {
  return Default().WriteRecord({pod, "n", gpus, cards, absl::UnixEpoch()}).annotations.at(kRecord);
}

TEST(Records, FillInTheOtherFormOfMemory) {
  const Inventory gpus = Device(kCard).gpus;
  const auto use = [&](int64_t memory, int32_t cores) {
    return CardUse{.card_id = gpus.cards[0].id, .card_index = 0, .memory = memory, .cores = cores};
  };
  EXPECT_EQ(Written(PodWith("K/gpu-memory: 29Gi"), gpus, {use(29 * kGiB, 0)}),
            Spelt(R"({"gpu":[{"minor":0,"resources":{"K/gpu-memory":"29Gi","K/gpu-memory-ratio":"28"}}]})"));
  EXPECT_EQ(
      Written(PodWith("K/gpu: 29"), gpus, {use(29 * kGiB, 29)}),
      Spelt(
          R"({"gpu":[{"minor":0,"resources":{"K/gpu-core":"29","K/gpu-memory":"29Gi","K/gpu-memory-ratio":"29"}}]})"));
  EXPECT_EQ(MemoryOn(48 * kGiB, gpus.memory_unit, 0, 35), 18038862643);
}

Pod Reservation(const std::string& status, const std::string& record = "") {
  return Read<Pod>(
      "{apiVersion: S/v1alpha1, kind: Reservation, metadata: {name: r, annotations: {" + record +
      "}}, spec: {template: {spec: {containers: [{resources: {limits: {K/gpu: 50, cpu: 4}}}]}}}, status: {" +
      status + "}}");
}

TEST(Reservations, HoldRoomOnlyWhileTheyAreOnANode) {
  const Pod held =
      Reservation("phase: Available, nodeName: n, allocated: {cpu: 1}",
                  R"(S/device-allocated: '{"gpu":[{"minor":1,"resources":{"K/gpu-memory-ratio":"50"}}]}')");
  EXPECT_EQ(held.kind, PodKind::kPlaceholder);
  EXPECT_EQ(held.phase, PodPhase::kActive);
  EXPECT_EQ(held.requests.cpu_millis, 3000);
  EXPECT_THAT(held.gpu.cards, ElementsAre(CardUse{.card_index = 1, .memory_percent = 50}));
  EXPECT_THAT(Reservation("phase: Waiting, nodeName: n").gpu.cards,
              ElementsAre(CardUse{.memory_percent = 50, .cores = 50}));
  for (const char* status :
       {"", "phase: Pending", "phase: Succeeded, nodeName: n", "phase: Failed, nodeName: n"})
    EXPECT_NE(Reservation(status).phase, PodPhase::kActive) << status;
}

// Each bound pod of the sample asks again, gets its own cards, and must get koord-scheduler's record.
TEST(Sample, RecordsAreWrittenAsKoordSchedulerWroteThem) {
  std::ostringstream file;
  file << std::ifstream("test/data/koordinator-cluster.yaml").rdbuf();
  const std::string text = file.str();
  const auto bound = Default().ConvertText(text).value();
  const auto pending =
      Default().ConvertText(std::regex_replace(text, std::regex("nodeName:"), "was:")).value();
  std::map<std::string, Inventory> inventories;
  for (const kube::Conversion& conversion : bound) {
    EXPECT_THAT(conversion.warnings, IsEmpty());
    if (const auto* devices = std::get_if<Devices>(&conversion.value))
      inventories[devices->node] = devices->gpus;
  }
  int compared = 0;
  for (size_t i = 0; i < bound.size(); ++i) {
    const auto* pod = std::get_if<Pod>(&bound[i].value);
    if (pod == nullptr || pod->gpu.recorded_by != &koordinator::kTraits) continue;
    const Pod& again = std::get<Pod>(pending.at(i).value);
    const ContainerRequest& asked = RequestIn(again, &koordinator::kTraits)->containers.at(0);
    ASSERT_EQ(pod->gpu.cards.size(), asked.cards);
    const Inventory& gpus = inventories.at(pod->node);
    std::vector<CardUse> cards;
    for (const CardUse& use : pod->gpu.cards) {
      const Card& card = gpus.cards.at(FindCard(gpus, use));
      cards.push_back({.card_id = card.id,
                       .card_index = card.index,
                       .memory = MemoryOn(card.memory, gpus.memory_unit, asked.memory, asked.memory_percent),
                       .cores = asked.cores});
    }
    EXPECT_NE(text.find("'" + Written(again, gpus, cards) + "'"), std::string::npos) << pod->name;
    ++compared;
  }
  EXPECT_EQ(compared, 25);
}

}  // namespace
}  // namespace cardroom::koordinator
