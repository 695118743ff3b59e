// How a pod names its gang.
#include <algorithm>

#include "adapters/kube/readers.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

Field FirstSet(const Field& first, const Field& second) { return first.Text().empty() ? second : first; }

// A member of the PodGroup that `name` names, if it names one.
std::optional<Membership> InPodGroup(std::string_view api, const Pod& pod, const Field& name) {
  if (name.Text().empty()) return std::nullopt;
  const std::string title = pod.ns + "/" + name.String();
  return Membership{.key = GroupKey(api, pod.ns, name.Text()),
                    .name = title,
                    .spec_name = "PodGroup " + title + " (" + std::string(api) + ")"};
}

// Gives the gang the minimum that the pod itself carries, if it does.
void Declare(const Field& minimum, int32_t least, Membership& gang,
             absl::FunctionRef<void(GangSpec&)> read_more) {
  if (!minimum.present()) return;
  GangSpec spec{.key = gang.key};
  const auto problem = minimum.reader().FirstWarningOf([&] {
    const std::optional<int32_t> count = ParseCount(minimum.Text());
    if (count < least) minimum.WarnExpected("a whole number of at least " + std::to_string(least));
    spec.minimum = count.value_or(1);
    read_more(spec);
  });
  spec.problem = problem.value_or("");
  gang.declared = std::move(spec);
}

std::optional<Membership> ReadWorkloadRef(const PodView& view, const Pod& pod) {
  const Field ref = view.spec["workloadRef"];
  const std::string workload = ref["name"].String();
  if (workload.empty()) return std::nullopt;
  const std::string group = ref["podGroup"].String();
  const std::string replica = ref["podGroupReplicaKey"].String();
  const std::string suffix = replica.empty() ? "" : "/" + replica;
  const std::string spec_key = WorkloadPrefix(pod.ns, workload) + group;
  return Membership{.key = spec_key + suffix,
                    .name = pod.ns + "/" + workload + "/" + group + suffix,
                    .spec_key = spec_key,
                    .spec_name = "pod group " + group + " of Workload " + pod.ns + "/" + workload};
}

// Its three spellings share one set of names, as they do in Koordinator.
std::optional<Membership> ReadKoordinatorGang(const PodView& view, const Pod& pod) {
  auto gang = InPodGroup(kKoordinatorApi, pod, view.labels["pod-group.scheduling.sigs.k8s.io"]);
  if (gang) return gang;
  gang = InPodGroup(kKoordinatorApi, pod,
                    FirstSet(view.labels["pod-group.scheduling.sigs.k8s.io/name"],
                             view.annotations["gang.scheduling.koordinator.sh/name"]));
  if (!gang) return std::nullopt;
  gang->spec_name = "a member's min-available or else " + gang->spec_name;
  Declare(FirstSet(view.labels["pod-group.scheduling.sigs.k8s.io/min-available"],
                   view.annotations["gang.scheduling.koordinator.sh/min-available"]),
          0, *gang, [&](GangSpec& spec) { ReadKoordinatorAnnotations(view.annotations, spec); });
  return gang;
}

std::optional<Membership> ReadVolcanoGang(const PodView& view, const Pod& pod) {
  auto gang = InPodGroup(kVolcanoApi, pod, view.annotations["scheduling.k8s.io/group-name"]);
  constexpr std::string_view kRole = "volcano.sh/task-spec";
  if (gang) gang->role = FirstSet(view.annotations[kRole], view.labels[kRole]).String();
  return gang;
}

std::optional<Membership> ReadKaiGang(const PodView& view, const Pod& pod) {
  auto gang = InPodGroup(kKaiApi, pod, view.annotations["pod-group-name"]);
  if (gang) gang->role = view.labels[kKaiSubgroupLabel].String();
  return gang;
}

std::optional<Membership> ReadKueueGang(const PodView& view, const Pod& pod) {
  constexpr std::string_view kName = "kueue.x-k8s.io/pod-group-name";
  constexpr std::string_view kCount = "kueue.x-k8s.io/pod-group-total-count";
  auto gang = InPodGroup("kueue.x-k8s.io", pod, FirstSet(view.annotations[kName], view.labels[kName]));
  if (!gang) return std::nullopt;
  gang->spec_name = "the annotation " + std::string(kCount);
  Declare(view.annotations[kCount], 1, *gang, [](GangSpec&) {});
  return gang;
}

std::optional<Membership> ReadKubernetesGang(const PodView& view, const Pod& pod) {
  return InPodGroup(kKubernetesApi, pod, view.spec["schedulingGroup"]["podGroupName"]);
}

std::optional<Membership> ReadPluginsGang(const PodView& view, const Pod& pod) {
  return InPodGroup(kPluginsApi, pod, view.labels["scheduling.x-k8s.io/pod-group"]);
}

// Volcano and KAI each read their own kind of group, and other schedulers read neither. Only a hand-written
// pod names no scheduler.
bool Honours(std::string_view scheduler, const Membership& gang, const Options& options) {
  if (scheduler.empty()) return true;
  const bool kai = std::ranges::count(options.kai_schedulers, scheduler) > 0;
  const bool volcano = std::ranges::count(options.volcano_schedulers, scheduler) > 0;
  return kai == gang.key.starts_with(kKaiApi) && volcano == gang.key.starts_with(kVolcanoApi);
}

}  // namespace

std::optional<Membership> ReadGang(const PodView& view, const Pod& pod, const Options& options) {
  const std::string_view scheduler = view.spec["schedulerName"].Text();
  // Volcano knows no other spelling, and only Volcano ranks a job's members.
  if (std::ranges::count(options.volcano_schedulers, scheduler) > 0) {
    if (auto gang = ReadVolcanoGang(view, pod)) {
      gang->task_priority =
          view.annotations["volcano.sh/task-priority"].Int32().value_or(pod.priority.value_or(1));
      return gang;
    }
  }
  for (const auto read : {ReadKubernetesGang, ReadWorkloadRef, ReadPluginsGang, ReadKoordinatorGang,
                          ReadVolcanoGang, ReadKaiGang, ReadKueueGang}) {
    std::optional<Membership> gang = read(view, pod);
    if (!gang) continue;
    gang->honoured = Honours(scheduler, *gang, options);
    return gang;
  }
  return std::nullopt;
}

}  // namespace cardroom::kube
