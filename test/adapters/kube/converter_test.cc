#include "adapters/kube/converter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "adapters/dialects/dialects.h"
#include "adapters/kube/quantity.h"

namespace cardroom::kube {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using Op = Requirement::Op;

const Converter& Default() {
  static const Converter converter = dialects::MakeConverter().value();
  return converter;
}

Conversion Convert(const std::string& yaml) { return Default().ConvertText(yaml).value().at(0); }

template <typename T>
T Clean(const std::string& yaml) {
  const Conversion conversion = Convert(yaml);
  EXPECT_THAT(conversion.warnings, IsEmpty()) << yaml;
  return std::get<T>(conversion.value);
}

// The arguments are the insides of flow mappings.
std::string PodYaml(const std::string& spec, const std::string& status = "",
                    const std::string& metadata = "") {
  return "kind: Pod\nmetadata: {name: p, " + metadata + "}\nspec: {" + spec + "}\nstatus: {" + status + "}";
}

std::string NodeYaml(const std::string& allocatable, const std::string& metadata = "",
                     const std::string& spec = "") {
  return "kind: Node\nmetadata: {name: n, " + metadata + "}\nspec: {" + spec + "}\nstatus: {allocatable: {" +
         allocatable + "}}";
}

constexpr const char* kOneGpu = "containers: [{resources: {limits: {nvidia.com/gpu: 1}}}], ";

absl::Time At(int hour) { return absl::FromCivil(absl::CivilHour(2026, 3, 9, hour), absl::UTCTimeZone()); }

Inventory WholeGpus(int64_t count) {
  return {.dialect = &kPlainGpus,
          .counted = {{.resource = "nvidia.com/gpu", .count = count, .as_whole_gpus = true, .family = ""}}};
}

TEST(Quantity, FollowsTheGrammar) {
  struct Case {
    std::string text;
    int64_t value, milli;
  };
  for (const Case& c : std::vector<Case>{
           {"0", 0, 0},
           {"6k", 6000, 6000000},
           {"1.5Gi", 1610612736, 1610612736000},
           {"1e3", 1000, 1000000},
           {"1E+3", 1000, 1000000},
           {"100m", 1, 100},
           {".5", 1, 500},
           {"5.", 5, 5000},
           {"+12e-1", 2, 1200},
           {"1500u", 1, 2},
           {"1n", 1, 1},
           {"-1.5", -2, -1500},
           {"0.1Ki", 103, 102400},
           {"007", 7, 7000},
           {"1Pi", kMaxAmount, kTooMuch},
           {"1E", kTooMuch, kTooMuch},
           {"8Ei", kTooMuch, kTooMuch},
           {"1e99999999999999999999", kTooMuch, kTooMuch},
           {"0e99999999999999999999", 0, 0},
           {"1e-99999999999999999999", 1, 1},
           {std::string(400, '9'), kTooMuch, kTooMuch},
           {"1" + std::string(400, '0') + "e-400", 1, 1000},
           {"1." + std::string(400, '0') + "1", 2, 1001},
       }) {
    const std::optional<Quantity> quantity = ParseQuantity(c.text);
    ASSERT_TRUE(quantity) << c.text;
    EXPECT_EQ(quantity->value, c.value) << c.text;
    EXPECT_EQ(quantity->milli, c.milli) << c.text;
  }
  for (const char* text :
       {"", "Gi", ".", "-", "1K", "1ki", "1GB", "1 Gi", "1 ", "1e", "1e1.5", "1.2.3", "0x10", "1e3k"}) {
    EXPECT_FALSE(ParseQuantity(text)) << text;
  }
}

TEST(Converter, IgnoresWhatItDoesNotKnow) {
  for (const char* yaml :
       {"kind: Service", "{apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: n}}"}) {
    EXPECT_TRUE(Convert(yaml).ignored());
    EXPECT_THAT(Convert(yaml).warnings, IsEmpty());
  }
  EXPECT_THAT(Convert("\nkind: Node").warnings,
              ElementsAre("Node at line 2: metadata.name: expected a name, found nothing"));
}

TEST(Converter, ReadsOneObjectWithoutItsKind) {
  EXPECT_EQ(std::get<Pod>(Default().ConvertPod(R"({"metadata":{"name":"a"}})").value().value).Key(),
            "default/a");
  EXPECT_EQ(std::get<Node>(Default().ConvertNode("metadata: {name: 7}").value().value).name, "7");
  for (const char* text : {"kind: Pod", "{}", "[]", "", "{\"a\":"}) {
    EXPECT_TRUE(absl::IsInvalidArgument(Default().ConvertNode(text).status())) << text;
  }
}

TEST(Converter, EscapesWhatItQuotes) {
  EXPECT_THAT(
      Convert(R"({"kind":"Pod","metadata":{"name":"a\u001b"},"spec":{"overhead":{"\n":"\r1x"}}})").warnings,
      ElementsAre(R"(Pod default/a\x1b: spec.overhead.\x0a: expected a quantity, found "\x0d1x")"));
}

TEST(Pod, ReadsATersePod) {
  const Pod pod =
      Clean<Pod>("kind: Pod\nmetadata: {name: 1, labels: {v: 1.5, ok: true}}\nspec: {priority: '10'}");
  EXPECT_EQ(pod.uid, "default/1");
  EXPECT_EQ(pod.labels, Labels({{"v", "1.5"}, {"ok", "true"}}));
  EXPECT_EQ(pod.priority, 10);
  ASSERT_TRUE(pod.pending);
  EXPECT_FALSE(pod.pending->WantsGpu());
}

TEST(Pod, CountsEffectiveRequests) {
  const auto cpu = [](const std::string& amount, const std::string& more = "") {
    return "{resources: {requests: {cpu: " + amount + "}}, " + more + "}";
  };
  const std::string app = "containers: [" + cpu("2", "name: a") + "], ";
  const std::string sidecar = cpu("1", "restartPolicy: Always");
  const std::string resized = "containerStatuses: [{name: b}, {name: a, resources: {requests: {cpu: 1}}}], ";
  struct Case {
    std::string spec, status;
    int64_t millis;
  };
  for (const Case& c : std::vector<Case>{
           {"containers: [" + cpu("0.1") + ", " + cpu("250m") + "]", "", 350},
           {"containers: [{resources: {limits: {cpu: 3}}}]", "", 3000},
           {"containers: [{resources: {limits: {cpu: 3}, requests: {cpu: 0}}}]", "", 0},
           {app + "initContainers: [" + cpu("5") + ", " + cpu("4") + "]", "", 5000},
           {app + "initContainers: [" + sidecar + "]", "", 3000},
           {app + "initContainers: [" + sidecar + ", " + cpu("4") + "]", "", 5000},
           {app + "initContainers: [" + cpu("4") + ", " + sidecar + "]", "", 4000},
           {app + "overhead: {cpu: 100m}", "", 2100},
           {app + "overhead: {cpu: 100m}, resources: {requests: {cpu: 6}}", "", 6100},
           {app + "resources: {limits: {cpu: 6}}", "", 2000},
           {"resources: {limits: {cpu: 6}}", "", 6000},
           {app, "containerStatuses: [{name: a, allocatedResources: {cpu: 7}}]", 7000},
           {app, resized, 2000},
           {app, resized + "conditions: [{type: PodResizePending, reason: Infeasible}]", 1000},
           {"containers: [" + cpu("9E") + ", " + cpu("99999999999999999999") + "]", "", kTooMuch},
       }) {
    EXPECT_EQ(Clean<Pod>(PodYaml(c.spec, c.status)).requests.cpu_millis, c.millis) << c.spec << c.status;
  }
  const Pod pod =
      Clean<Pod>(PodYaml("containers: [{resources: {limits: {rdma/hca: 2, memory: 1Ki, a/none: 0, "
                         "ephemeral-storage: 1k, hugepages-2Mi: 2Mi, nvidia.com/gpu: 1}}}]"));
  EXPECT_EQ(
      pod.requests,
      (Resources{0, 1024, 1000, {{"hugepages-2Mi", 2 * kMiB}, {"rdma/hca", 2}}, {{"nvidia.com/gpu", 1}}}));
}

TEST(Pod, ReadsTimes) {
  const std::string created = "creationTimestamp: 2026-03-09T03:00:00+02:00, ";
  const std::string scheduled =
      "conditions: [{type: PodScheduled, lastTransitionTime: 2026-03-09 02:00:00+00:00}], ";
  EXPECT_EQ(Clean<Pod>(PodYaml("nodeName: n", "", created)).started, At(1));
  EXPECT_EQ(Clean<Pod>(PodYaml("nodeName: n", scheduled, created)).started, At(2));
  EXPECT_EQ(
      Clean<Pod>(PodYaml("nodeName: n", scheduled + "startTime: 2026-03-09T03:00:00.0Z", created)).started,
      At(3));
  EXPECT_EQ(Clean<Pod>(PodYaml("nodeName: n", "", "creationTimestamp: null")).started, std::nullopt);
  EXPECT_EQ(Clean<Pod>(PodYaml("", "", "deletionTimestamp: 2026-03-09")).deadline, At(0));
  for (const std::string time :
       {"yesterday", "infinite-future", "2026-13-01T00:00:00Z", "99999-01-01T00:00:00Z"}) {
    const Conversion conversion = Convert(PodYaml("nodeName: n", "", "deletionTimestamp: " + time));
    EXPECT_THAT(conversion.warnings, ElementsAre(HasSubstr("metadata.deletionTimestamp: expected a time")));
    EXPECT_EQ(std::get<Pod>(conversion.value).deadline, absl::UnixEpoch());
  }
}

TEST(Pod, KnowsWhoIsProtected) {
  const auto with = [](const std::string& metadata) {
    return Clean<Pod>(PodYaml("nodeName: n", "", metadata));
  };
  EXPECT_EQ(with("ownerReferences: [{kind: DaemonSet}]").kind, PodKind::kDaemonSet);
  EXPECT_EQ(with("ownerReferences: [{kind: DaemonSet}, {kind: Job, uid: j, controller: true}]").kind,
            PodKind::kOrdinary);
  EXPECT_EQ(with("annotations: {kubernetes.io/config.mirror: x}").kind, PodKind::kMirror);
  EXPECT_EQ(with("labels: {volcano.sh/cooldown-time: 1h30m}").cooldown, absl::Minutes(90));
  EXPECT_TRUE(with("namespace: kube-system").system);
  EXPECT_EQ(Clean<Pod>(PodYaml("priorityClassName: system-node-critical")).priority, 2000001000);
  for (const auto& [metadata, marked] : std::vector<std::pair<std::string, bool>>{
           {"annotations: {volcano.sh/preemptable: false}", true},
           {"labels: {volcano.sh/preemptable: maybe}", true},
           {"annotations: {volcano.sh/preemptable: 'true'}, labels: {volcano.sh/preemptable: 'false'}",
            false},
           {"labels: {scheduling.koordinator.sh/disable-preemptible: 'true'}", true},
           {"labels: {quota.scheduling.koordinator.sh/preemptible: 'false'}", true},
           {"labels: {quota.scheduling.koordinator.sh/preemptible: 'true'}", false},
       }) {
    EXPECT_EQ(!with(metadata).do_not_preempt.empty(), marked) << metadata;
  }
}

TEST(Pod, ReadsPlacementRules) {
  const Pod pod = Clean<Pod>(R"(
kind: Pod
metadata: {name: p, namespace: ml, labels: {rev: a}}
spec:
  preemptionPolicy: Never
  schedulerName: volcano
  schedulingGates: [{name: g}]
  hostNetwork: true
  initContainers: [{ports: [{hostPort: 1}]}]
  containers: [{ports: [{containerPort: 80}, {hostPort: 53, protocol: UDP, hostIP: 0.0.0.0}]}]
  nodeSelector: {gpus: 8}
  tolerations: [{operator: Exists}, {key: k, value: v, effect: NoExecute}]
  volumes: [{name: a, emptyDir: {}}, {name: b, persistentVolumeClaim: {claimName: data-0}}, {name: c, rbd: {}}]
  topologySpreadConstraints: [{maxSkew: 2, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{}, {matchFields: [{key: metadata.name, operator: NotIn, values: [n]}]}]
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 7, preference: {matchExpressions: [{key: k, operator: Gt, values: [3]}]}}
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {}, topologyKey: zone}]
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {}, matchLabelKeys: [rev]}
      - {topologyKey: kubernetes.io/hostname, labelSelector: {}, namespaceSelector: {}}
      - {topologyKey: kubernetes.io/hostname, labelSelector: {}, namespaceSelector: {matchLabels: {a: b}}}
      - {topologyKey: zone, labelSelector: {}, namespaces: [web]}
status: {nominatedNodeName: n, conditions: [{type: cardroom.io/Hold, status: "True", message: m}]})");
  const PendingSpec& pending = *pod.pending;
  EXPECT_TRUE(pending.never_preempts && pending.gated() && pending.within_queue);
  EXPECT_EQ(pending.nominated_node + pending.stored_hold, "nm");
  EXPECT_THAT(pod.host_ports, ElementsAre(HostPort{80}, HostPort{53, "UDP"}));
  EXPECT_EQ(pending.node_selector, (Selector{{{"gpus", Op::kIn, {"8"}}}}));
  EXPECT_THAT(pending.tolerations,
              ElementsAre(Toleration{.op = Toleration::Op::kExists},
                          Toleration{.key = "k", .value = "v", .effect = TaintEffect::kNoExecute}));
  EXPECT_THAT(pending.node_affinity,
              ElementsAre(Selector{.matches_nothing = true},
                          Selector{{{std::string(kNodeNameField), Op::kNotIn, {"n"}}}}));
  EXPECT_THAT(pending.preferred_nodes, ElementsAre(PreferredNodes{7, {{{"k", Op::kGt, {"3"}}}}}));
  EXPECT_THAT(pending.unmodelled, ElementsAre("inline volume c"));
  EXPECT_THAT(pod.claims, ElementsAre(ClaimUse{"data-0"}));
  EXPECT_THAT(pending.affinity, ElementsAre(PodTerm{.pods = {{"ml"}}, .topology_key = "zone"}));
  const std::string host = "kubernetes.io/hostname";
  EXPECT_THAT(
      pod.terms,
      ElementsAre(PodTerm{{{"ml"}, {{{"rev", Op::kIn, {"a"}}}}}, {}, host}, PodTerm{{}, {}, host},
                  PodTerm{{}, Selector{{{"a", Op::kIn, {"b"}}}}, host}, PodTerm{{{"web"}}, {}, "zone"}));
}

TEST(Pod, AnUnreadableBoundPodIsNeverFreeRoom) {
  for (const auto& [spec, field] : std::vector<std::pair<std::string, std::string>>{
           {"containers: [{resources: {requests: {cpu: lots}}}]",
            "spec.containers[0].resources.requests.cpu"},
           {"containers: [{resources: {requests: {cpu: -1}}}]", "spec.containers[0].resources.requests.cpu"},
           {"containers: [{resources: {limits: [1]}}]", "spec.containers[0].resources.limits"},
           {"containers: [{resources: 4}]", "spec.containers[0].resources"},
           {"containers: {a: b}", "spec.containers"},
       }) {
    const Conversion conversion = Convert(PodYaml("nodeName: n, " + spec));
    EXPECT_THAT(conversion.warnings, ElementsAre(StartsWith("Pod default/p: " + field + ": expected")));
    EXPECT_TRUE(std::get<Pod>(conversion.value).unreadable);
    EXPECT_EQ(std::get<Pod>(conversion.value).requests.cpu_millis, kTooMuch) << spec;
  }
  EXPECT_TRUE(std::get<Pod>(Convert(PodYaml("nodeName: n, priority: 3000000000")).value).unreadable);
  EXPECT_EQ(std::get<Pod>(Convert("kind: Pod\nspec: {nodeName: n}").value).name, "unnamed-at-line-1");
}

TEST(Pod, UnreadableContainersMayHoldEveryGpu) {
  std::string entries;
  for (int i = 0; i < 300; ++i) entries += "{},";
  const std::string too_many_containers = "[" + entries + "]";
  while (entries.size() < 3 * 60000) entries += "{},";
  for (const std::string& containers : {std::string("7"), too_many_containers, "[" + entries + "]"}) {
    const Conversion conversion = Convert(PodYaml("nodeName: n, containers: " + containers));
    EXPECT_THAT(conversion.warnings, ElementsAre(HasSubstr("spec.containers: ")));
    EXPECT_EQ(std::get<Pod>(conversion.value).gpu,
              (GpuUse{.cards = {{.memory_percent = 100, .cores = 100}}, .whole_gpus = kMaxCardUnits + 1}));
  }
}

TEST(Pod, AnUnreadablePendingPodIsInvalidOnlyIfItWantsAGpu) {
  for (const std::string fault : {"priority: high", "tolerations: [{operator: Like}]", "nodeSelector: [a]"}) {
    const Pod pod = std::get<Pod>(Convert(PodYaml(kOneGpu + fault)).value);
    EXPECT_THAT(pod.pending->invalid, StartsWith("spec." + fault.substr(0, fault.find(':'))));
    EXPECT_FALSE(std::get<Pod>(Convert(PodYaml(fault)).value).pending->WantsGpu());
  }
}

TEST(Pod, WorksWithNoDialectAtAll) {
  const Converter plain({.whole_gpu_resource = "example.com/gpu"}, {});
  const auto pending = [&](const std::string& count) {
    const std::string spec = "containers: [{resources: {limits: {example.com/gpu: " + count + "}}}]";
    return *std::get<Pod>(plain.ConvertPod(PodYaml(spec)).value().value).pending;
  };
  EXPECT_THAT(
      pending("2").gpu,
      ElementsAre(GpuRequest{.dialect = &kPlainGpus, .whole_gpus = 2, .several = {"example.com/gpu"}}));
  EXPECT_THAT(pending("0.5").invalid, HasSubstr("limits[example.com/gpu]: counts whole cards"));
}

TEST(Node, ReadsResourcesAndTaints) {
  const Node node =
      Clean<Node>(NodeYaml("cpu: 7500m, memory: 9Ei, pods: 3, nvidia.com/gpu: 2, rdma/hca: 1k", "",
                           "unschedulable: yes, taints: [{key: k, effect: PreferNoSchedule}]"));
  EXPECT_EQ(node.allocatable,
            (Resources{7500, kMaxAmount, 0, {{"rdma/hca", 1000}}, {{"nvidia.com/gpu", 2}}}));
  EXPECT_EQ(node.max_pods, 3);
  EXPECT_TRUE(node.cordoned);
  EXPECT_THAT(node.taints, ElementsAre(Taint{"k", "", TaintEffect::kPreferNoSchedule}));
  EXPECT_EQ(node.gpus, WholeGpus(2));

  const Node terse = Clean<Node>(
      "kind: Node\nmetadata: {name: n}\nstatus: {capacity: {cpu: 1}, conditions: [{type: Ready, status: "
      "False}]}");
  EXPECT_EQ(terse.allocatable.cpu_millis, 1000);
  EXPECT_THAT(terse.taints, ElementsAre(Taint{"node.kubernetes.io/not-ready"}));
  EXPECT_EQ(terse.gpus, Inventory{});
}

TEST(Node, AnUnreadableNodeTakesNoPods) {
  for (const std::string& yaml :
       {NodeYaml("cpu: many"), NodeYaml("", "labels: [a]"), NodeYaml("", "annotations: x"),
        NodeYaml("", "", "taints: [{key: k, effect: Never}]"), NodeYaml("", "", "unschedulable: 2")}) {
    const Conversion conversion = Convert(yaml);
    EXPECT_THAT(conversion.warnings, ElementsAre(StartsWith("Node n: "))) << yaml;
    EXPECT_THAT(std::get<Node>(conversion.value).unusable, StartsWith("it is unreadable")) << yaml;
  }
}

TEST(Node, ALabelPinsTheDialect) {
  const auto pinned = [](const std::string& name) {
    const std::string metadata =
        "annotations: {hami.io/node-handshake: x}, labels: {cardroom.io/dialect: " + name + "}";
    return std::get<Node>(Convert(NodeYaml("nvidia.com/gpu: 8", metadata)).value);
  };
  EXPECT_EQ(pinned("plain").gpus, WholeGpus(8));
  EXPECT_TRUE(pinned("plain").dialect_pinned && !pinned("plain").accepts_devices);
  EXPECT_EQ(pinned("none").gpus, Inventory{.unusable = "labelled cardroom.io/dialect=none"});
  EXPECT_THAT(pinned("hami").gpus.unusable, HasSubstr("not ready"));
  EXPECT_THAT(pinned("hamy").gpus.unusable, HasSubstr("unknown dialect"));
}

TEST(Budget, AllowsOnlyWhatItsCurrentStatusSays) {
  const auto budget = [](const std::string& version, const std::string& rest) {
    return std::get<Budget>(Convert("apiVersion: policy/" + version +
                                    "\nkind: PodDisruptionBudget\nmetadata: {name: b, generation: 2}\n" +
                                    rest)
                                .value);
  };
  EXPECT_EQ(budget("v1",
                   "spec: {selector: {matchLabels: {a: b}}}\nstatus: {disruptionsAllowed: 2, currentHealthy: "
                   "3, disruptedPods: {x: t}}"),
            (Budget{"default", "b", {{{"a", Op::kIn, {"b"}}}}, 2, 3, false, {"x"}}));
  EXPECT_EQ(budget("v1", "status: {disruptionsAllowed: 2, observedGeneration: 1}").allowed, 0);
  EXPECT_TRUE(budget("v1", "spec: {}").selector.matches_nothing);
  EXPECT_FALSE(budget("v1", "spec: {selector: {}}").selector.matches_nothing);
  EXPECT_TRUE(budget("v1beta1", "spec: {selector: {}}").selector.matches_nothing);
  EXPECT_EQ(budget("v1", "spec: {selector: all}\nstatus: {disruptionsAllowed: 2}"), (Budget{"default", "b"}));
}

TEST(PriorityClass, IsRead) {
  const std::string head = "kind: PriorityClass\nmetadata: {name: c}\n";
  EXPECT_EQ(Clean<PriorityClass>(head + "value: -5\nglobalDefault: true\npreemptionPolicy: Never"),
            (PriorityClass{"c", -5, true, true}));
  EXPECT_EQ(std::get<PriorityClass>(Convert(head + "value: high").value),
            (PriorityClass{"c", INT32_MAX, false, true}));
}

}  // namespace
}  // namespace cardroom::kube
