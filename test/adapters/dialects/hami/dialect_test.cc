#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <sstream>

#include "adapters/dialects/dialects.h"

namespace cardroom::hami {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

kube::Conversion Convert(const std::string& yaml, const Options& options = {}) {
  return dialects::MakeConverter({.hami = options}).value().ConvertText(yaml).value().at(0);
}

kube::Conversion ConvertNode(const std::string& annotations,
                             const std::string& allocatable = "nvidia.com/gpu: 20") {
  return Convert("kind: Node\nmetadata: {name: n, annotations: {" + annotations +
                 "}}\nstatus: {allocatable: {" + allocatable + "}}");
}

Inventory Gpus(const kube::Conversion& node) { return std::get<Node>(node.value).gpus; }

std::string Registers(const std::string& cards) { return "hami.io/node-nvidia-register: '" + cards + "', "; }

// `limits` is such as "gpu: 1, gpumem: 4k".
std::string Container(const std::string& limits, const std::string& more = "") {
  std::string named;
  std::istringstream words(limits);
  for (std::string word; words >> word;) named += (word.starts_with("gpu") ? "nvidia.com/" : "") + word + " ";
  return "{resources: {limits: {" + named + "}}, " + more + "}, ";
}

PendingSpec Ask(const std::string& limits, const std::string& annotations = "", const Options& options = {}) {
  const std::string yaml = "kind: Pod\nmetadata: {name: p, annotations: {" + annotations +
                           "}}\nspec: {containers: [" + Container(limits) + "]}";
  return *std::get<Pod>(Convert(yaml, options).value).pending;
}

GpuRequest Annotated(const std::string& annotations) { return Ask("gpu: 2", annotations).gpu.at(0); }

kube::Conversion Bound(const std::string& record, const std::string& spec, const std::string& status = "") {
  const std::string annotations = record.empty() ? "" : "hami.io/vgpu-devices-allocated: '" + record + "'";
  return Convert("kind: Pod\nmetadata: {name: p, annotations: {" + annotations + "}}\nspec: {nodeName: n, " +
                 spec + "}\nstatus: {" + status + "}");
}

// Such as "1:app:a:4000/25 ", with "?" for an unknown card.
std::string Held(const kube::Conversion& pod) {
  std::string text;
  for (const CardUse& use : std::get<Pod>(pod.value).gpu.cards) {
    text += std::to_string(use.position) +
            std::array{":app:", ":sidecar:", ":init:"}[static_cast<size_t>(use.kind)];
    text += (use.card_id.empty() ? "?" : use.card_id) + ":";
    text += use.memory > 0 ? std::to_string(use.memory / kMiB) : std::to_string(use.memory_percent) + "%";
    text += "/" + std::to_string(use.cores) + " ";
  }
  return text;
}

TEST(Registration, ReadsEveryEncoding) {
  Card card{.id = "a",
            .model = "NVIDIA L40S",
            .mode = "hami-core",
            .numa = 1,
            .memory = 46068 * kMiB,
            .cores = 200,
            .slots = 8};
  EXPECT_THAT(Gpus(ConvertNode(Registers("a,8,46068,200,NVIDIA L40S,1,true:"))).cards, ElementsAre(card));
  card.index = 3;
  for (
      const char* text :
      {"a,8,46068,200,NVIDIA L40S,1,true,3,hami-core:",
       R"([{"id":"a","index":3,"count":8,"devmem":46068,"devcore":200,"type":"NVIDIA L40S","numa":1,"mode":"hami-core","health":true,"devicepairscore":{}}])"}) {
    const Inventory expected{.dialect = &hami::kTraits,
                             .cards = {card},
                             .one_at_a_time = true,
                             .totals = {{"nvidia.com/gpu", 8},
                                        {"nvidia.com/gpumem", 46068},
                                        {"nvidia.com/gpumem-percentage", 100},
                                        {"nvidia.com/gpucores", 200}}};
    EXPECT_EQ(Gpus(ConvertNode(Registers(text))), expected) << text;
  }
  EXPECT_FALSE(
      Gpus(ConvertNode(Registers(R"([{"id":"a","devmem":1,"type":"NVIDIA"}])"))).cards.at(0).healthy);
}

TEST(Registration, SortsCardsAndKeepsTheirLinksAndCordons) {
  const std::string cards = Registers("c,1,1,1,NVIDIA,0,true:a,1,1,1,NVIDIA,0,true:b,1,1,1,NVIDIA,0,true:");
  const Inventory gpus = Gpus(ConvertNode(cards + R"(hami.io/device-cordon: 'x, c', hami.io/node-nvidia-score:
      '[{"uuid":"c","score":{"a":430,"gone":1}},{"uuid":"a","score":{"c":430,"b":20}}]')"));
  EXPECT_EQ(gpus.cards.at(0).id + gpus.cards.at(1).id + gpus.cards.at(2).id, "abc");
  EXPECT_TRUE(gpus.cards[2].cordoned && !gpus.cards[0].cordoned);
  EXPECT_THAT(gpus.links, ElementsAre(CardLink{0, 1, 20}, CardLink{0, 2, 430}));

  const kube::Conversion bad_scores = ConvertNode(cards + "hami.io/node-nvidia-score: '[{'");
  EXPECT_THAT(bad_scores.warnings,
              ElementsAre("Node n: metadata.annotations[hami.io/node-nvidia-score]: invalid JSON"));
  EXPECT_EQ(Gpus(bad_scores).unusable, "");
}

TEST(Registration, AnUnreadableOneIsNeverWholeGpus) {
  std::string many;
  for (int i = 0; i <= kMaxCardsPerNode; ++i) many += std::to_string(i) + ",1,1,1,NVIDIA,0,true:";
  for (const std::string& text : std::vector<std::string>{
           "[{", "[1]", R"([{"id":"a","devmem":"much"}])", R"([{"devmem":1}])",
           "a,1,1:", "a,1,-1,1,NVIDIA,0,true:", "a,1,0,1,NVIDIA,0,true:", "a,1,2000000000,1,NVIDIA,0,true:",
           "a,1,1,1,NVIDIA,0,true:a,1,1,1,NVIDIA,0,true:", many}) {
    const kube::Conversion node = ConvertNode(Registers(text));
    EXPECT_THAT(node.warnings, ElementsAre(HasSubstr("regist"))) << text;
    EXPECT_NE(Gpus(node).unusable, "") << text;
    EXPECT_EQ(Gpus(node), (Inventory{.dialect = &hami::kTraits, .unusable = Gpus(node).unusable})) << text;
  }
}

TEST(Registration, SaysWhyANodeIsSkipped) {
  const std::string slots = "nvidia.com/gpu: 80";
  for (const auto& [annotations, allocatable, reason] : std::vector<std::array<std::string, 3>>{
           {"hami.io/node-handshake: Requesting_x", slots, "not ready"},
           {Registers("[]"), slots, "not ready"},
           {Registers("a,1,1,1,NVIDIA,0,true:"), "nvidia.com/gpu: 0", "no allocatable nvidia.com/gpu"},
           {Registers("a,1,1,1,NVIDIA,0,true,0,mig:"), slots, "MIG"},
           {Registers("a,1,1,1,DCU,0,true:"), slots, "another vendor"},
           {"hami.io/node-register-Ascend910B: x", "huawei.com/Ascend910B: 8", "it has Ascend devices"},
           {"", "hygon.com/dcunum: 8", "plugin for DCU has not registered"},
           {"", "amd.com/gpu: 8, amd.com/gpumem: 9", "plugin for AMD has not registered"},
           {"", "mthreads.com/vgpu: 7", "it has Moore Threads devices"},
       }) {
    EXPECT_THAT(Gpus(ConvertNode(annotations, allocatable)).unusable, HasSubstr(reason))
        << annotations << allocatable;
  }
  EXPECT_EQ(Gpus(ConvertNode("hami.io/node-handshake: Requesting_x", "cpu: 1")), Inventory{});
}

TEST(Request, HasTheWebhooksDefaults) {
  struct Case {
    std::string limits;
    int32_t cards;
    int64_t mib;
    int32_t percent, cores;
    bool plain;
    Options options;
  };
  for (const Case& c : std::vector<Case>{
           {"gpu: 2", 2, 0, 100, 100, true},
           {"gpu: 1, gpucores: 100", 1, 0, 100, 100, true},
           {"gpu: 1, gpumem-percentage: 100", 1, 0, 100, 100, true},
           {"gpu: 1, gpumem: 0", 1, 0, 100, 0, true},
           {"gpumem: 6k", 1, 6000, 0, 0, false},
           {"gpucores: 30", 1, 0, 100, 30, false},
           {"gpu: 1, gpumem-percentage: 25, gpucores: 150", 1, 0, 25, 100, false},
           {"gpu: 1, gpumem: 16Ki, gpumem-percentage: 25", 1, 16384, 0, 0, false},
           {"gpumem: 100",
            2,
            1000,
            0,
            5,
            false,
            {.default_cards = 2, .default_cores = 5, .memory_factor = 10}},
           {"gpu: 1, gpucores: 10", 1, 512, 0, 10, false, {.default_memory_mib = 512, .memory_factor = 10}},
           {"x/n: 3, x/m: 7", 3, 7, 0, 0, false, {.count_resource = "x/n", .memory_resource = "x/m"}},
       }) {
    const std::string yaml = "spec: {containers: [" + Container(c.limits) + "]}";
    const kube::Converter converter = dialects::MakeConverter({.hami = c.options}).value().ForRequests();
    const PendingSpec pending = *std::get<Pod>(converter.ConvertPod(yaml).value().value).pending;
    ASSERT_EQ(pending.gpu.size() > 1, c.plain) << c.limits;
    EXPECT_THAT(pending.gpu[0].containers, ElementsAre(ContainerRequest{0, ContainerKind::kApp, c.cards,
                                                                        c.mib * kMiB, c.percent, c.cores}))
        << c.limits;
    EXPECT_EQ(pending.gpu.back().whole_gpus, c.plain ? c.cards : 0) << c.limits;
  }
  EXPECT_FALSE(Ask("gpu: 0, gpumem: 1k").WantsGpu());
  EXPECT_FALSE(Ask("nvidia.com/priority: 1").WantsGpu());
  EXPECT_FALSE(dialects::MakeConverter({.hami = {.memory_factor = 0}}).ok());
}

TEST(Request, SaysHowToMendAMalformedOne) {
  EXPECT_EQ(Ask("gpu: 1, gpumem: 4Gi").invalid,
            "spec.containers[0].resources.limits[nvidia.com/gpumem]: is a plain number in MiB (write 4096 "
            "for 4 GiB), so it cannot be \"4Gi\"");
  for (const std::string memory : {"1Gi", "512Mi", "4G", "1.5", "-1", "lots", "1e30"}) {
    EXPECT_THAT(Ask("gpumem: " + memory).invalid, HasSubstr("MiB")) << memory;
  }
  EXPECT_THAT(Ask("gpu: 500m").invalid, HasSubstr("whole cards"));
  EXPECT_THAT(Ask("gpu: 1, gpucores: 0.5").invalid, HasSubstr("whole percentage"));
  for (const std::string weights :
       {"slot=1", "slot=0,core=0,memory=0", "slot=1,slot=1,core=1", "slot=1,core=1,memory=-1"}) {
    EXPECT_THAT(Ask("gpu: 1", "hami.io/device-scoring-weights: '" + weights + "'").invalid,
                HasSubstr("scoring-weights"));
  }
  EXPECT_THAT(Ask("gpu: 1, huawei.com/Ascend910B: 1").unsupported, HasSubstr("Ascend"));
}

TEST(Request, ReadsFiltersAndPolicies) {
  EXPECT_EQ(
      Annotated(
          "nvidia.com/use-gputype: ' A100 ,,L4', nvidia.com/nouse-gputype: T4, nvidia.com/use-gpuuuid: ' ', "
          "nvidia.com/nouse-gpuuuid: a, nvidia.com/vgpu-mode: hami-core")
          .filter,
      (CardFilter{{"A100", "L4"}, {"T4"}, {}, {"a"}, "hami-core"}));
  EXPECT_EQ(Ask("gpu: 1", "nvidia.com/use-gputype: A100").gpu.size(), 1) << "a plain node's model is unknown";
  EXPECT_TRUE(Annotated("nvidia.com/numa-bind: t").same_numa);
  EXPECT_FALSE(Annotated("nvidia.com/numa-bind: yes").same_numa);
  EXPECT_TRUE(Annotated("hami.io/gpu-scheduler-policy: 'binpack, mutex'").empty_cards);
  EXPECT_EQ(Ask("gpu: 1", "hami.io/node-scheduler-policy: spread").node_policy, NodePolicy::kSpread);
  EXPECT_EQ(Annotated("hami.io/device-scoring-weights: 'slot=2,core=0,memory=5'").preference,
            (CardPreference{.slot_weight = 2, .core_weight = 0, .memory_weight = 5}));
  for (const auto& [policy, preference] : std::vector<std::pair<std::string, CardPreference>>{
           {"", {}},
           {"unheard-of", {CardPolicy::kSpread}},
           {"numa,binpack", {CardPolicy::kBinpack, true}},
           {"binpack,numa", {CardPolicy::kBinpack}},
           {"topology-aware", {CardPolicy::kSpread, false, true}},
       }) {
    EXPECT_EQ(Annotated("hami.io/gpu-scheduler-policy: '" + policy + "'").preference, preference) << policy;
  }
}

TEST(Record, ReadsWithAndWithoutPadding) {
  const std::string spec = "initContainers: [{}], containers: [" + Container("gpu: 2, gpumem: 6") + "{}, " +
                           Container("gpumem: 2") + "]";
  for (const char* record :
       {";a,NVIDIA,6,25:b,NVIDIA,6,25:;;a,NVIDIA,2,0:;", "a,NVIDIA,6,25:b,NVIDIA,6,25:;a,NVIDIA,2,0,x",
        ",,0,0:;a,NVIDIA,6,25:b,NVIDIA,6,25:;,,0,0:;a,NVIDIA,2,0:;"}) {
    const kube::Conversion pod =
        Bound(record, spec, "initContainerStatuses: [{state: {terminated: {exitCode: 0}}}]");
    EXPECT_EQ(Held(pod), "1:app:a:6/25 1:app:b:6/25 3:app:a:2/0 ") << record;
    EXPECT_THAT(pod.warnings, IsEmpty());
  }
  EXPECT_EQ(Held(Bound("a,NVIDIA,6,0:;b,NVIDIA,0,0:;", "")), "0:app:a:6/0 1:app:b:100%/0 ");
}

TEST(Record, GivesBackOnlyWhatEndedInitContainersHeld) {
  const std::string spec = "initContainers: [" + Container("gpumem: 1", "name: s, restartPolicy: Always") +
                           Container("gpumem: 9", "name: i") + "], containers: [" + Container("gpumem: 6") +
                           "]";
  const std::string record = "a,NVIDIA,1,0:;a,NVIDIA,9,0:;a,NVIDIA,6,0:;";
  const auto exited = [](const std::string& code) {
    const std::string state = ", state: {terminated: {exitCode: " + code + "}}}";
    return "initContainerStatuses: [{name: i" + state + ", {name: s" + state + "]";
  };
  EXPECT_EQ(Held(Bound(record, spec)), "0:sidecar:a:1/0 1:init:a:9/0 2:app:a:6/0 ");
  EXPECT_EQ(Held(Bound(record, spec, exited("1"))), "0:sidecar:a:1/0 1:init:a:9/0 2:app:a:6/0 ");
  EXPECT_EQ(Held(Bound(record, spec, exited("0"))), "0:sidecar:a:1/0 2:app:a:6/0 ");
  // Older releases recorded app containers only.
  EXPECT_EQ(Held(Bound("a,NVIDIA,6,0:;", spec, exited("0"))), "0:sidecar:?:1/0 2:app:a:6/0 ");
}

TEST(Record, DoubtIsCharged) {
  const std::string spec = "containers: [" + Container("gpu: 2, gpumem: 6, gpucores: 5") + "]";
  EXPECT_EQ(Held(Bound("", spec)), "0:app:?:6/5 ");
  for (const char* record : {"garbage", "a,NVIDIA,x,0:;", "a,NVIDIA,-6,0:;", "a,NVIDIA,99999999999,0:;",
                             "a,NVIDIA,2000000000,0:b,NVIDIA,1,0", ";"}) {
    const kube::Conversion pod = Bound(record, spec);
    EXPECT_EQ(Held(pod), "0:app:?:6/5 ") << record;
    EXPECT_THAT(pod.warnings, ElementsAre(HasSubstr("Pod default/p: metadata.annotations"))) << record;
    EXPECT_EQ(std::get<Pod>(pod.value).gpu.recorded_by, &hami::kTraits);
    EXPECT_FALSE(std::get<Pod>(pod.value).unreadable);
  }
  EXPECT_EQ(Held(Bound("a,NVIDIA,6,5:;", spec)), "0:app:a:6/5 0:app:?:6/5 ");
  EXPECT_EQ(Held(Bound("garbage", "")), "0:app:?:100%/100 ");
  EXPECT_EQ(Held(Bound("", "containers: [" + Container("gpu: 1, gpumem: 4Gi") + "]")), "0:app:?:100%/100 ");
}

TEST(Record, ChargesAtLeastWhatTheSpecAsks) {
  const auto asking = [](const std::string& limits) { return "containers: [" + Container(limits) + "]"; };
  EXPECT_EQ(Held(Bound("a,NVIDIA,1,0:;", asking("gpu: 1, gpumem: 6, gpucores: 5"))), "0:app:a:6/5 ");
  EXPECT_EQ(Held(Bound("a,NVIDIA,1,0:;", asking("gpu: 1"))), "0:app:a:100%/100 ");
  EXPECT_EQ(Held(Bound("a,NVIDIA,9,0:;", asking("gpu: 1, gpumem-percentage: 50"))), "0:app:a:50%/0 ");
  EXPECT_EQ(Held(Bound("a,NVIDIA,6,0:a,NVIDIA,6,0:;", asking("gpu: 2, gpumem: 6"))),
            "0:app:a:6/0 0:app:a:6/0 0:app:?:6/0 ");
  EXPECT_EQ(Held(Bound("a,NVIDIA,6,0:;", asking("cpu: 1"))), "");
  EXPECT_EQ(Held(Bound("a,NVIDIA,6,0:;", asking("example.com/renamed: 1"))), "0:app:a:6/0 ");
}

TEST(Record, IsWrittenPaddedAndReadsBack) {
  const kube::Converter converter = dialects::MakeConverter().value();
  const std::string spec = "initContainers: [{}], containers: [" + Container("gpu: 2, gpumem: 6144") + "{}]";
  const Pod pod = std::get<Pod>(Convert("kind: Pod\nmetadata: {name: p}\nspec: {" + spec + "}").value);
  const std::vector<CardUse> cards = {{.card_id = "a", .position = 1, .memory = 6144 * kMiB, .cores = 25},
                                      {.card_id = "b", .position = 1, .memory = 6144 * kMiB, .cores = 25}};
  const Inventory shared{.dialect = &hami::kTraits};
  const absl::Time now = absl::FromUnixSeconds(1700000000);
  const std::string devices = ";a,NVIDIA,6144,25:b,NVIDIA,6144,25:;;";
  const kube::Record record = converter.WriteRecord({pod, "n", shared, cards, now});
  EXPECT_THAT(record.annotations,
              ElementsAre(Pair("hami.io/bind-phase", "allocating"), Pair("hami.io/bind-time", "1700000000"),
                          Pair("hami.io/vgpu-devices-allocated", devices),
                          Pair("hami.io/vgpu-devices-to-allocate", devices), Pair("hami.io/vgpu-node", "n"),
                          Pair("hami.io/vgpu-time", "1700000000")));
  EXPECT_THAT(record.labels, ElementsAre(Pair("hami.io/vgpu-node", "n")));
  EXPECT_EQ(std::get<Pod>(Bound(devices, spec).value).gpu.cards, cards);
  EXPECT_THAT(converter.WriteRecord({pod, std::string(64, 'n'), shared, cards, now}).labels, IsEmpty());
  EXPECT_THAT(converter.WriteRecord({pod, "n", {.dialect = &kPlainGpus}, cards, now}).annotations, IsEmpty());
}

TEST(NodeLock, HasHamisFormat) {
  const kube::Converter converter = dialects::MakeConverter().value();
  const kube::NodeLock& lock = *converter.dialect(&hami::kTraits)->node_lock();
  const std::string value = "2026-03-09T14:05:07Z,team-a,trainer-0";
  EXPECT_EQ(lock.Format(lock.Parse("2026-03-09T22:05:07+08:00,team-a,trainer-0").value()), value);
  EXPECT_EQ(lock.Parse("2026-03-09T14:05:07Z").value().name, "");
  for (const char* malformed : {"", "noon,a,b", "2026-03-09T14:05:07Z,a", "2026-03-09T14:05:07Z,a,b,c"}) {
    EXPECT_FALSE(lock.Parse(malformed)) << malformed;
  }
}

TEST(Quota, ReadsMemoryAndCores) {
  const auto quota = [](const std::string& hard) {
    return std::get<Quota>(Convert("kind: ResourceQuota\nmetadata: {name: q}\nspec: {hard: {" + hard + "}}",
                                   {.memory_factor = 2})
                               .value);
  };
  EXPECT_EQ(quota("limits.nvidia.com/gpumem: 3k, limits.nvidia.com/gpucores: 0"),
            (Quota{"default", "q", {{"", 6000 * kMiB, 0}}}));
  EXPECT_EQ(quota("cpu: 1, limits.cpu: 2, requests.nvidia.com/gpu: 4, requests.storage: 1Gi, count/pods: 3"),
            (Quota{"default",
                   "q",
                   {},
                   {{"cpu", 1000}, {"nvidia.com/gpu", 4}, {"pods", 3}},
                   /*limits_more=*/true}));
  EXPECT_EQ(quota("limits.nvidia.com/gpumem: some").cards.at(0).memory, 0);
  EXPECT_GT(quota("limits.nvidia.com/gpumem: 8Ei").cards.at(0).memory, kMaxAmount);
  EXPECT_THAT(quota("limits.iluvatar.ai/MR-V50.vMem: 2, limits.hygon.com/dcucores: 30").cards,
              ElementsAre(CardQuota{"DCU", {}, 30}, CardQuota{"MR-V50", 512 * kMiB, {}}));
}

TEST(Sample, ReadsWhatHamiWroteAndFindsTheOverCommittedCards) {
  std::stringstream text;
  text << std::ifstream("test/data/hami-cluster.yaml").rdbuf();
  const std::vector<kube::Conversion> conversions =
      dialects::MakeConverter().value().ConvertText(text.str()).value();
  std::map<std::string, int64_t> free_mib;
  std::vector<std::string> pending;
  for (const kube::Conversion& conversion : conversions) {
    EXPECT_FALSE(conversion.ignored());
    EXPECT_THAT(conversion.warnings, IsEmpty());
    if (const auto* node = std::get_if<Node>(&conversion.value)) {
      EXPECT_EQ(node->unusable + node->gpus.unusable, "");
      for (const Card& card : node->gpus.cards) free_mib[card.id.substr(0, 8)] += card.memory / kMiB;
    } else if (const auto* pod = std::get_if<Pod>(&conversion.value)) {
      for (const CardUse& use : pod->gpu.cards) free_mib[use.card_id.substr(0, 8)] -= use.memory / kMiB;
      if (pod->pending && pod->pending->gpu.size() == 1) pending.push_back(pod->name);
    }
  }
  EXPECT_THAT(pending, ElementsAre("lab-9", "deadline-0", "rerank-0", "speech-0"));
  EXPECT_EQ(free_mib.size(), 12);
  std::erase_if(free_mib, [](const auto& card) { return card.second >= 0; });
  EXPECT_THAT(free_mib, ElementsAre(Pair("GPU-6513", 81920 - 112000), Pair("GPU-d23f", 81920 - 112000)));
}

}  // namespace
}  // namespace cardroom::hami
