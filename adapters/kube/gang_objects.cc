// The objects that give a gang its minimum.
#include <algorithm>
#include <limits>
#include <set>

#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

constexpr std::string_view kCompositeFamily = "scheduling.k8s.io/CompositePodGroup";
constexpr int64_t kMaxCount = std::numeric_limits<int32_t>::max();

int32_t OptionalCount(const Field& count, int32_t least, int32_t otherwise) {
  return static_cast<int32_t>(count.Integer(least, kMaxCount).value_or(otherwise));
}

int32_t RequiredCount(const Field& count) {
  if (!count.present()) count.WarnExpected("a whole number of at least 1");
  return OptionalCount(count, 1, 1);
}

int32_t Saturated(int64_t count) { return static_cast<int32_t>(std::min(count, kMaxCount)); }

int64_t SumOfMinimums(const std::vector<RoleMinimum>& roles) {
  int64_t sum = 0;
  for (const RoleMinimum& role : roles) sum += role.minimum;
  return sum;
}

void ReadPluginsGroup(const Field& object, GangSpec& spec) {
  spec.minimum = OptionalCount(object["spec"]["minMember"], 0, 0);
  spec.is_gang = spec.minimum > 0;
}

void ReadKoordinatorGroup(const Field& object, GangSpec& spec) {
  spec.minimum = OptionalCount(object["spec"]["minMember"], 0, 0);
  ReadKoordinatorAnnotations(object["metadata"]["annotations"], spec);
}

// The role counts the pods of all subgroups, and no pod of a subgroup goes singly.
RoleMinimum ReadVolcanoSubgroups(const Field& policy) {
  const Field labels = policy["labelSelector"];
  Selector selector = labels.present() ? ReadLabelSelector(labels) : Selector{};
  for (std::string& key : policy["matchLabelKeys"].Strings()) {
    selector.requirements.push_back({.key = std::move(key), .op = Requirement::Op::kExists});
  }
  const int64_t size = OptionalCount(policy["subGroupSize"], 1, 1);
  return {.name = policy["name"].String(),
          .selector = std::move(selector),
          .minimum = Saturated(size * OptionalCount(policy["minSubGroups"], 0, 0)),
          .indivisible = size > 1,
          .subgroup_by = policy["matchLabelKeys"].Strings(),
          .subgroup_size = Saturated(size)};
}

void ReadVolcanoGroup(const Field& object, GangSpec& spec) {
  const Field fields = object["spec"];
  spec.minimum = OptionalCount(fields["minMember"], 0, 0);
  spec.queue = fields["queue"].String();
  spec.priority_class = fields["priorityClassName"].String();
  spec.default_class = true;
  for (const Field& task : fields["minTaskMember"].Members()) {
    const int32_t minimum = OptionalCount(task, 0, 0);
    if (minimum > 0) spec.roles.push_back({.name = std::string(task.key()), .minimum = minimum});
  }
  // Volcano's job controller lists every task's replicas here, also for an elastic job. So its scheduler
  // disregards them where they exceed the job's minimum.
  if (spec.minimum > 0 && spec.minimum < SumOfMinimums(spec.roles)) spec.roles.clear();
  ReadVolcanoTopology(fields["networkTopology"], {}, spec);
  for (const Field& policy : fields["subGroupPolicy"].Items()) {
    RoleMinimum role = ReadVolcanoSubgroups(policy);
    ReadVolcanoTopology(policy["networkTopology"],
                        {.selector = role.selector, .split_by = policy["matchLabelKeys"].Strings()}, spec);
    if (role.minimum > 0 || role.indivisible) spec.roles.push_back(std::move(role));
  }
}

// The subgroup, and all below it.
std::vector<std::string> SubgroupsWithin(const Field& top, const std::vector<Field>& subgroups) {
  std::vector<std::string> names = {top["name"].String()};
  for (size_t i = 0; i < names.size(); ++i) {
    for (const Field& subgroup : subgroups) {
      std::string name = subgroup["name"].String();
      if (subgroup["parent"].Text() == names[i] && std::ranges::count(names, name) == 0)
        names.push_back(std::move(name));
    }
  }
  return names;
}

// Pods join the leaves of the tree of subgroups.
void ReadKaiSubgroups(const std::vector<Field>& subgroups, GangSpec& spec) {
  std::set<std::string_view> parents;
  for (const Field& subgroup : subgroups) parents.insert(subgroup["parent"].Text());
  for (const Field& subgroup : subgroups) {
    if (const Field constraint = subgroup["topologyConstraint"]; constraint.present())
      ReadKaiTopology(constraint, {.roles = SubgroupsWithin(subgroup, subgroups)}, spec);
    const Field name = subgroup["name"];
    if (name.Text().empty()) name.WarnExpected("a name");
    if (parents.contains(name.Text())) continue;
    spec.roles.push_back({.name = name.String(), .minimum = RequiredCount(subgroup["minMember"])});
  }
  if (spec.roles.empty()) subgroups.front()["parent"].Warn("the subgroups' parents form a cycle");
  spec.minimum = Saturated(SumOfMinimums(spec.roles));
}

void ReadKaiPreemptibility(const Field& field, GangSpec& spec) {
  if (field.Text().empty()) {
    spec.do_not_preempt = "KAI's default preemptibility at a priority of 100 or more";
    spec.marked_from = 100;
  } else if (!field.OneOf<bool>({{"preemptible", true}, {"non-preemptible", false}}).value_or(false)) {
    spec.do_not_preempt = "spec.preemptibility of its PodGroup";
  }
}

void ReadKaiGroup(const Field& object, GangSpec& spec) {
  const Field fields = object["spec"];
  spec.queue = fields["queue"].String();
  spec.priority_class = fields["priorityClassName"].String();
  ReadKaiPreemptibility(fields["preemptibility"], spec);
  ReadKaiTopology(fields["topologyConstraint"], {}, spec);
  if (const std::vector<Field> subgroups = fields["subGroups"].Items(); !subgroups.empty()) {
    ReadKaiSubgroups(subgroups, spec);
  } else {
    spec.minimum = RequiredCount(fields["minMember"]);
  }
}

// Kubernetes' unions: a mapping with exactly one of two keys.
bool ChoosesFirst(const Field& choice, std::string_view first, std::string_view second) {
  const bool has_first = choice[first].present();
  if (has_first == choice[second].present()) {
    choice.Warn("expected exactly one of " + std::string(first) + " and " + std::string(second));
  }
  return has_first;
}

void ReadSchedulingPolicy(const Field& policy, std::string_view count, GangSpec& spec) {
  spec.is_gang = ChoosesFirst(policy, "gang", "basic");
  if (spec.is_gang) spec.minimum = RequiredCount(policy["gang"][count]);
}

// A string in Kubernetes 1.36, and a union since.
bool DisruptedWhole(const Field& mode) {
  if (!mode.present()) return false;
  if (mode.is_mapping()) return ChoosesFirst(mode, "all", "single");
  return mode.OneOf<bool>({{"Pod", false}, {"PodGroup", true}}).value_or(true);
}

void ReadKubernetesFields(const Field& object, std::string_view count, GangSpec& spec) {
  const Field fields = object["spec"];
  ReadSchedulingPolicy(fields["schedulingPolicy"], count, spec);
  spec.indivisible = DisruptedWhole(fields["disruptionMode"]);
  spec.priority_class = fields["priorityClassName"].String();
  spec.priority = fields["priority"].Int32();
  ReadKubernetesTopology(fields["schedulingConstraints"], spec);
  if (NeverPreempts(fields["preemptionPolicy"])) spec.no_eviction = "its group's preemptionPolicy is Never";
  const std::string_view parent = fields["parentCompositePodGroupName"].Text();
  if (!parent.empty()) spec.parent = GroupKey(kCompositeFamily, NamespaceOf(object), parent);
}

void ReadKubernetesGroup(const Field& object, GangSpec& spec) {
  ReadKubernetesFields(object, "minCount", spec);
}

void ReadCompositeGroup(const Field& object, GangSpec& spec) {
  ReadKubernetesFields(object, "minGroupCount", spec);
}

// Whatever `read` warns of makes the spec malformed.
GangSpec ReadSpec(std::string key, const Field& object, absl::FunctionRef<void(GangSpec&)> read) {
  GangSpec spec{.key = std::move(key)};
  spec.problem = object.reader().FirstWarningOf([&] { read(spec); }).value_or("");
  return spec;
}

// Only Kubernetes 1.35 has pod groups here. Later Workloads hold templates, which no pod refers to.
GangSpecs ReadWorkload(const Field& object, const Context& /*context*/) {
  GangSpecs workload{.prefix = WorkloadPrefix(NamespaceOf(object), object["metadata"]["name"].Text())};
  for (const Field& group : object["spec"]["podGroups"].Items()) {
    workload.specs.push_back(ReadSpec(workload.prefix + group["name"].String(), object, [&](GangSpec& spec) {
      ReadSchedulingPolicy(group["policy"], "minCount", spec);
    }));
  }
  return workload;
}

Kind GroupKind(std::string_view api, std::string_view version, std::string name, std::string resource) {
  return {.api_version = std::string(api) + "/" + std::string(version),
          .name = std::move(name),
          .resource = std::move(resource),
          .namespaced = true,
          .optional = true};
}

KindReader SpecReader(Kind kind, std::string_view family, void (*read)(const Field&, GangSpec&)) {
  return {std::move(kind), [family, read](const Field& object, const Context&) {
            return ReadSpec(GroupKey(family, NamespaceOf(object), object["metadata"]["name"].Text()), object,
                            [&](GangSpec& spec) { read(object, spec); });
          }};
}

KindReader PodGroupReader(std::string_view api, std::string_view version,
                          void (*read)(const Field&, GangSpec&)) {
  return SpecReader(GroupKind(api, version, "PodGroup", "podgroups"), api, read);
}

std::vector<std::string> ReadGangGroups(const Field& annotation) {
  std::vector<std::string> keys;
  if (annotation.Text().empty()) return keys;
  annotation.ReadJsonOrWarn([&](const Field& list) {
    for (const Field& gang : list.Items()) {
      const std::vector<std::string_view> parts = Split(gang.Text(), '/');
      if (parts.size() == 2 && !parts[0].empty() && !parts[1].empty()) {
        keys.push_back(GroupKey(kKoordinatorApi, parts[0], parts[1]));
      } else {
        gang.WarnExpected("namespace/name");
      }
    }
  });
  return keys;
}

}  // namespace

std::string GroupKey(std::string_view family, std::string_view ns, std::string_view name) {
  return std::string(family).append("/").append(ns).append("/").append(name);
}

std::string WorkloadPrefix(std::string_view ns, std::string_view name) {
  return GroupKey("scheduling.k8s.io/Workload", ns, name) + "/";
}

// The mode and the match policy say when Coscheduling lets pods pass. They do not change what a job needs
// to run, so they are not read.
void ReadKoordinatorAnnotations(const Field& annotations, GangSpec& spec) {
  spec.linked = ReadGangGroups(annotations["gang.scheduling.koordinator.sh/groups"]);
  std::erase(spec.linked, spec.key);
  const std::string own_namespace = spec.key.substr(0, spec.key.find('/', kKoordinatorApi.size() + 1) + 1);
  std::ranges::copy_if(spec.linked, std::back_inserter(spec.foreign),
                       [&](const std::string& key) { return !key.starts_with(own_namespace); });
  spec.is_gang = spec.minimum > 0 || !spec.linked.empty();
  ReadKoordinatorTopology(annotations["gang.scheduling.koordinator.sh/network-topology-spec"], spec);
}

std::vector<KindReader> GroupKinds() {
  return {
      PodGroupReader(kPluginsApi, "v1alpha1", ReadPluginsGroup),
      PodGroupReader(kKoordinatorApi, "v1alpha1", ReadKoordinatorGroup),
      PodGroupReader(kVolcanoApi, "v1beta1", ReadVolcanoGroup),
      PodGroupReader(kKaiApi, "v2alpha2", ReadKaiGroup),
      // Each release of Kubernetes serves other versions.
      PodGroupReader(kKubernetesApi, "v1beta1", ReadKubernetesGroup),
      PodGroupReader(kKubernetesApi, "v1alpha3", ReadKubernetesGroup),
      PodGroupReader(kKubernetesApi, "v1alpha2", ReadKubernetesGroup),
      SpecReader(GroupKind(kKubernetesApi, "v1alpha3", "CompositePodGroup", "compositepodgroups"),
                 kCompositeFamily, ReadCompositeGroup),
      {GroupKind(kKubernetesApi, "v1alpha1", "Workload", "workloads"), ReadWorkload},
  };
}

}  // namespace cardroom::kube
