#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "adapters/dialects/dialects.h"
#include "adapters/kube/apply.h"
#include "core/cluster/cluster.h"

namespace cardroom::kube {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;

Value Read(const std::string& yaml) {
  return dialects::MakeConverter().value().ConvertText(yaml).value().at(0).value;
}

// The arguments are the insides of flow mappings.
Pod PodWith(const std::string& metadata, const std::string& spec = "") {
  return std::get<Pod>(
      Read("{kind: Pod, metadata: {name: p, namespace: ml, " + metadata + "}, spec: {" + spec + "}}"));
}

Value Object(const std::string& api, const std::string& kind, const std::string& spec,
             const std::string& annotations = "") {
  return Read("{apiVersion: " + api + ", kind: " + kind +
              ", metadata: {name: g, namespace: ml, annotations: {" + annotations + "}}, spec: {" + spec +
              "}}");
}

GangSpec Group(const std::string& api, const std::string& spec, const std::string& annotations = "") {
  return std::get<GangSpec>(Object(api, "PodGroup", spec, annotations));
}

// While it has a hold, room is kept on its node only if it will end.
TEST(PodEndTest, APendingPodSaysWhetherItWillEnd) {
  const Pod pod = PodWith("", "restartPolicy: Never, activeDeadlineSeconds: 60");
  EXPECT_TRUE(pod.ends);
  EXPECT_EQ(pod.time_limit, absl::Minutes(1));
  EXPECT_FALSE(PodWith("").ends);
}

constexpr const char* kPlugins = "scheduling.x-k8s.io/v1alpha1";
constexpr const char* kKoordinator = "scheduling.sigs.k8s.io/v1alpha1";
constexpr const char* kVolcano = "scheduling.volcano.sh/v1beta1";
constexpr const char* kKai = "scheduling.run.ai/v2alpha2";
constexpr const char* kKubernetes = "scheduling.k8s.io/v1beta1";

TEST(Gangs, PodGroupsOfOneNameStayApart) {
  const std::vector<std::pair<Pod, GangSpec>> spellings = {
      {PodWith("labels: {scheduling.x-k8s.io/pod-group: g}"), Group(kPlugins, "minMember: 3")},
      {PodWith("labels: {pod-group.scheduling.sigs.k8s.io: g}"), Group(kKoordinator, "minMember: 3")},
      {PodWith("annotations: {scheduling.k8s.io/group-name: g}"), Group(kVolcano, "minMember: 3")},
      {PodWith("annotations: {pod-group-name: g}"), Group(kKai, "minMember: 3")},
      {PodWith("", "schedulingGroup: {podGroupName: g}"),
       Group(kKubernetes, "schedulingPolicy: {gang: {minCount: 3}}")}};
  for (const auto& [pod, own] : spellings) {
    EXPECT_EQ(own.minimum, 3) << own.key;
    EXPECT_EQ(own.problem, "");
    for (const auto& [other, spec] : spellings)
      EXPECT_EQ(pod.gang()->key == spec.key, &other == &pod) << spec.key;
  }
}

TEST(Gangs, AMalformedMinimumIsAProblem) {
  for (const auto& [spec, field] : std::vector<std::pair<GangSpec, std::string>>{
           {Group(kPlugins, "minMember: many"), "spec.minMember"},
           {Group(kKoordinator, "minMember: -1"), "spec.minMember"},
           {Group(kKoordinator, "minMember: 1", "gang.scheduling.koordinator.sh/groups: '[\"a\"]'"),
            "namespace/name"},
           {Group(kKoordinator, "minMember: 1", "gang.scheduling.koordinator.sh/groups: 'ml/a'"),
            "invalid JSON"},
           {Group(kVolcano, "minMember: 1.5"), "spec.minMember"},
           {Group(kVolcano, "minTaskMember: {ps: x}"), "spec.minTaskMember.ps"},
           {Group(kVolcano, "subGroupPolicy: [{subGroupSize: 0}]"), "subGroupSize"},
           {Group(kKai, ""), "spec.minMember"},
           {Group(kKai, "subGroups: [{name: a, parent: a}]"), "cycle"},
           {Group(kKubernetes, "schedulingPolicy: {}"), "exactly one of gang and basic"},
           {Group(kKubernetes, "schedulingPolicy: {gang: {minCount: 0}}"), "minCount"},
           {Group(kKubernetes, "schedulingPolicy: {basic: {}}, disruptionMode: All"), "disruptionMode"},
           {*PodWith("annotations: {gang.scheduling.koordinator.sh/name: g, "
                     "gang.scheduling.koordinator.sh/min-available: 2k}")
                 .gang()
                 ->declared,
            "min-available"},
           {*PodWith(
                 "annotations: {kueue.x-k8s.io/pod-group-name: g, kueue.x-k8s.io/pod-group-total-count: '0'}")
                 .gang()
                 ->declared,
            "at least 1"}}) {
    EXPECT_THAT(spec.problem, HasSubstr(field));
  }
}

TEST(Gangs, KoordinatorsLabelsBeatItsAnnotations) {
  const Pod pod = PodWith(
      "labels: {pod-group.scheduling.sigs.k8s.io/name: g, pod-group.scheduling.sigs.k8s.io/min-available: "
      "'2'}, "
      "annotations: {gang.scheduling.koordinator.sh/name: other, "
      "gang.scheduling.koordinator.sh/min-available: '5', "
      "gang.scheduling.koordinator.sh/groups: '[\"ml/g\", \"data/loader\"]'}");
  EXPECT_EQ(pod.gang()->key, Group(kKoordinator, "").key);
  EXPECT_EQ(pod.gang()->declared->minimum, 2);
  EXPECT_THAT(pod.gang()->declared->linked, ElementsAre("scheduling.sigs.k8s.io/data/loader"));
}

TEST(Gangs, ReadsVolcanosQueueClassAndRoles) {
  const GangSpec spec = Group(
      kVolcano, "minMember: 3, queue: q, priorityClassName: c, minTaskMember: {ps: 1, worker: 2, idle: 0}");
  EXPECT_EQ(spec.queue, "q");
  EXPECT_EQ(spec.priority_class, "c");
  EXPECT_TRUE(spec.default_class);
  EXPECT_THAT(spec.roles, ElementsAre(RoleMinimum{.name = "ps", .minimum = 1},
                                      RoleMinimum{.name = "worker", .minimum = 2}));
  EXPECT_THAT(Group(kVolcano, "minMember: 2, minTaskMember: {worker: 4}").roles, IsEmpty());

  const RoleMinimum subgroups =
      Group(kVolcano,
            "subGroupPolicy: [{subGroupSize: 4, minSubGroups: 2, labelSelector: {matchLabels: {a: b}}, "
            "matchLabelKeys: [part]}]")
          .roles.at(0);
  EXPECT_EQ(subgroups.minimum, 8);
  EXPECT_TRUE(subgroups.indivisible);
  EXPECT_TRUE(subgroups.selector->Matches({{"a", "b"}, {"part", "0"}}));
  EXPECT_FALSE(subgroups.selector->Matches({{"a", "b"}}));
}

TEST(Gangs, OnlyVolcanosPodsHaveATaskPriority) {
  const std::string metadata =
      "labels: {volcano.sh/task-spec: ps, scheduling.x-k8s.io/pod-group: x}, annotations: "
      "{scheduling.k8s.io/group-name: g, ";
  const Membership gang =
      *PodWith(metadata + "volcano.sh/task-priority: '7'}", "schedulerName: volcano, priority: 3").gang();
  EXPECT_EQ(gang.name, "ml/g");
  EXPECT_EQ(gang.role, "ps");
  EXPECT_EQ(gang.task_priority, 7);
  EXPECT_EQ(PodWith(metadata + "}", "schedulerName: volcano, priority: 3").gang()->task_priority, 3);
  EXPECT_EQ(PodWith(metadata + "}", "schedulerName: volcano").gang()->task_priority, 1);
  EXPECT_EQ(PodWith(metadata + "}").gang()->name, "ml/x");
  EXPECT_FALSE(PodWith("annotations: {scheduling.k8s.io/group-name: g, volcano.sh/task-priority: '7'}")
                   .gang()
                   ->task_priority);
}

TEST(Gangs, KaisLeafSubgroupsReplaceItsMinimum) {
  const GangSpec spec = Group(kKai,
                              "minMember: 9, subGroups: [{name: all}, {name: a, parent: all, minMember: 1}, "
                              "{name: b, parent: all, minMember: 2}]");
  EXPECT_EQ(spec.problem, "");
  EXPECT_EQ(spec.minimum, 3);
  EXPECT_THAT(spec.roles, ElementsAre(Field(&RoleMinimum::name, "a"), Field(&RoleMinimum::name, "b")));
}

TEST(Gangs, ReadsBothFormsOfDisruptionMode) {
  for (const auto& [mode, whole] : {std::pair("null", false),
                                    {"Pod", false},
                                    {"PodGroup", true},
                                    {"{single: {}}", false},
                                    {"{all: {}}", true}}) {
    const GangSpec spec =
        Group(kKubernetes, std::string("schedulingPolicy: {basic: {}}, disruptionMode: ") + mode);
    EXPECT_EQ(spec.problem, "");
    EXPECT_FALSE(spec.is_gang);
    EXPECT_EQ(spec.indivisible, whole) << mode;
  }
}

TEST(Gangs, AWorkloadOwnsItsGroups) {
  const auto workload = [](const std::string& groups) {
    return Object("scheduling.k8s.io/v1alpha1", "Workload", "podGroups: [" + groups + "]");
  };
  const std::string b = "{name: b, policy: {gang: {minCount: 2}}}";
  const Membership gang = *PodWith("", "workloadRef: {name: g, podGroup: b, podGroupReplicaKey: '1'}").gang();
  EXPECT_NE(gang.key,
            PodWith("", "workloadRef: {name: g, podGroup: b, podGroupReplicaKey: '2'}").gang()->key);
  Cluster cluster;
  ASSERT_TRUE(Apply(workload("{name: a, policy: {basic: {}}}, " + b), cluster).ok());
  EXPECT_EQ(cluster.store().gang_specs.size(), 2);
  ASSERT_TRUE(Apply(workload(b), cluster).ok());
  EXPECT_THAT(cluster.store().gang_specs, ElementsAre(Key(gang.spec_key)));
  Remove(workload(""), cluster);
  EXPECT_THAT(cluster.store().gang_specs, IsEmpty());
  EXPECT_TRUE(std::holds_alternative<std::monostate>(Object("kueue.x-k8s.io/v1beta1", "Workload", "")));
}

TEST(VictimGroups, KnowWhoIsEssential) {
  struct Case {
    std::string labels, nodes, name;
    bool essential;
    int least_peers;
  };
  const std::string job = "training.kubeflow.org/job-name: j, training.kubeflow.org/";
  for (const Case& c :
       std::vector<Case>{{job + "job-role: launcher", "", "ml/j", true, 0},
                         {job + "replica-index: '1'", "4", "ml/j", true, 0},
                         {job + "replica-index: '1'", "2:4", "ml/j", false, 2},
                         {job + "replica-index: '0'", "2:4", "ml/j", true, 2},
                         {job + "replica-type: evaluator", "", "ml/j", false, 0},
                         {"jobset.sigs.k8s.io/jobset-name: s", "", "ml/s", true, 0},
                         {"leaderworkerset.sigs.k8s.io/name: l, leaderworkerset.sigs.k8s.io/group-index: '3'",
                          "", "ml/l/3", true, 0},
                         {"ray.io/cluster: r, ray.io/node-type: head", "", "ml/r", true, 0},
                         {"ray.io/cluster: r, ray.io/node-type: worker", "", "ml/r", false, 0}}) {
    SCOPED_TRACE(c.labels);
    const Pod pod = PodWith("labels: {" + c.labels + "}",
                            "containers: [{env: [{name: PET_NNODES, value: '" + c.nodes + "'}]}]");
    ASSERT_EQ(pod.groups.size(), 1);
    EXPECT_EQ(pod.gang(), nullptr);
    EXPECT_EQ(pod.groups[0].name, c.name);
    EXPECT_EQ(pod.groups[0].essential, c.essential);
    EXPECT_EQ(pod.groups[0].least_peers, c.least_peers);
  }
  EXPECT_THAT(PodWith("labels: {leaderworkerset.sigs.k8s.io/name: l}").groups, IsEmpty());
}

TEST(VictimGroups, RefuseIncompleteRules) {
  EXPECT_TRUE(Validate(DefaultVictimGroups()).ok());
  for (const auto& rules : std::vector<std::vector<VictimGroupRule>>{
           {{"", {"a"}}}, {{"x", {}}}, {{"x", {"a"}}, {"x", {"b"}}}, {{"x", {"a"}, "role"}}}) {
    EXPECT_FALSE(Validate(rules).ok());
  }
}

PreemptionPolicy Policy(const std::string& spec) {
  return std::get<PreemptionPolicy>(Object("cardroom.io/v1alpha1", "PreemptionPolicy", spec));
}

TEST(Policies, ReadEveryField) {
  EXPECT_EQ(Policy(""), PreemptionPolicy{.name = "g"});
  const PodSelection selection = {{"ml"}, {{{.key = "a", .values = {"b"}}}}};
  const std::string selects = "{namespaces: [ml], selector: {matchLabels: {a: b}}}";
  const PreemptionRules rules = {.mode = PreemptionMode::kOnApproval,
                                 .min_wait = absl::Seconds(90),
                                 .max_victims = 0,
                                 .min_victim_runtime = absl::Minutes(90),
                                 .same_namespace_only = true,
                                 .protected_pods = {selection},
                                 .mark_namespaces = std::vector<std::string>(),
                                 .max_exit_time = absl::ZeroDuration()};
  EXPECT_EQ(
      Policy("preemptors: " + selects +
             ", mode: OnApproval, minWait: 90s, maxVictims: 0, minVictimRuntime: 1h30m, "
             "allowCrossNamespace: false, doNotPreemptNamespaces: [], maxExitTime: 0, protectedPods: [" +
             selects + "]"),
      (PreemptionPolicy{"g", selection, rules}));
}

TEST(Policies, AreBrokenByWhatIsUnknownOrBad) {
  for (const auto& [spec, field] : std::vector<std::pair<std::string, std::string>>{
           {"maxVictim: 1", "spec.maxVictim: unknown field"},
           {"mode: never", "spec.mode"},
           {"minWait: 30", "spec.minWait"},
           {"minWait: ''", "spec.minWait"},
           {"minVictimRuntime: -1m", "spec.minVictimRuntime"},
           {"maxExitTime: inf", "spec.maxExitTime"},
           {"maxVictims: -1", "spec.maxVictims"},
           {"allowCrossNamespace: maybe", "spec.allowCrossNamespace"},
           {"doNotPreemptNamespaces: ml", "spec.doNotPreemptNamespaces"},
           {"protectedPods: [{matchLabels: {a: b}}]", "spec.protectedPods[0].matchLabels: unknown field"},
           {"protectedPods: [{selector: {a: b}}]", "selector.a: unknown field"},
           {"protectedPods: [{selector: {matchLabels: {a b: c}}}]", "not a valid label key"},
           {"protectedPods: [{selector: {matchExpressions: [{key: a, operator: In}]}}]", "need values"},
           {"protectedPods: [{selector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}}]",
            "operator"}}) {
    EXPECT_THAT(Policy(spec).problem, HasSubstr(field));
  }
}

TEST(Policies, WithoutANameAreBrokenAndNotIgnored) {
  const Value value = Read("{kind: PreemptionPolicy, spec: {mode: Never}}");
  EXPECT_THAT(std::get<PreemptionPolicy>(value).problem, HasSubstr("metadata.name"));
}

TEST(Policies, SelectMoreWhereTheSelectionIsUnreadable) {
  EXPECT_EQ(Policy("preemptors: {namespaces: [ml], selector: {matchLabels: [a]}}").preemptors,
            PodSelection{{"ml"}});
  EXPECT_EQ(Policy("preemptors: {namespaces: [ml, Not A Name]}").preemptors, PodSelection{});
}

}  // namespace
}  // namespace cardroom::kube
