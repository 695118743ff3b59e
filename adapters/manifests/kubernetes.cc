// Kubernetes' own workloads.
#include <algorithm>

#include "adapters/kube/selectors.h"
#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

// The replicas of a workload that finds its pods by a selector.
PodSet& AddSelectedSet(const Expansion& expansion, Update update) {
  const Part spec = expansion.root["spec"];
  const Selector selector = kube::ReadLabelSelector(spec["selector"]);
  if (selector.requirements.empty()) spec["selector"].Warn("must select by at least one label");
  if (!selector.Matches(kube::ReadLabels(spec["template"]["metadata"]["labels"])))
    spec["selector"].Warn("does not match spec.template.metadata.labels");
  expansion.workload.mark = "apps/" + expansion.object.kind;
  expansion.workload.update = update;
  expansion.workload.keeps_replicas = !spec["replicas"].present();
  PodSet& set = expansion.workload.sets.emplace_back(
      SetFrom(expansion, expansion.object, spec["template"], spec["replicas"].Count(1)));
  set.volcano_minimum = VolcanoMinimum(expansion.root["metadata"]["annotations"].json());
  return set;
}

PodSet& AddReplicaSet(const Expansion& expansion, const std::string& replica_set) {
  PodSet& set = AddSelectedSet(expansion, Update::kByCount);
  SetOwner("apps/v1", "ReplicaSet", replica_set, set.pod.body);
  set.name = [name = expansion.object.name](int64_t index) { return JobPodName(name, index, false); };
  set.random_names = true;
  return set;
}

// `job` is a Job or a template of one.
void AddJob(const Expansion& expansion, const Part& job, const std::string& name) {
  const Part spec = job["spec"];
  const bool indexed = IsIndexed(spec, false);
  if (indexed && spec["parallelism"].present() && !spec["completions"].present())
    spec["completions"].Warn("is missing, and an Indexed Job needs it");
  PodSet set = SetFrom(expansion, expansion.object, spec["template"], PodsOfJob(spec));
  set.name = [=](int64_t index) { return JobPodName(name, index, indexed); };
  set.random_names = true;
  set.finish = [=](int64_t index, Json& pod) { MarkJobPod(name, index, indexed, pod); };
  set.volcano_minimum = VolcanoMinimum(job["metadata"]["annotations"].json());
  if (IsSuspended(expansion, spec["suspend"])) set.count = 0;
  expansion.workload.sets.push_back(std::move(set));
}

}  // namespace

int64_t PodsOfJob(const Part& spec) {
  const int64_t parallelism = spec["parallelism"].Count(1);
  return std::min(parallelism, spec["completions"].Count(parallelism));
}

bool IsIndexed(const Part& spec, bool otherwise) {
  const Part mode = spec["completionMode"];
  return mode.present() ? mode.OneOf<bool>({{"NonIndexed", false}, {"Indexed", true}}) == true : otherwise;
}

std::string JobPodName(const std::string& job, int64_t index, bool indexed) {
  return indexed ? absl::StrCat(job, "-", index, "-", kNew) : absl::StrCat(job, "-", kNew, "-", index);
}

void MarkJobPod(const std::string& job, int64_t index, bool indexed, Json& pod) {
  SetOwner("batch/v1", "Job", job, pod);
  const std::string uid = TextAt(pod["metadata"]["ownerReferences"][0], {"uid"});
  for (const std::string prefix : {"", "batch.kubernetes.io/"}) {
    SetLabel(prefix + "job-name", job, pod);
    SetLabel(prefix + "controller-uid", uid, pod);
  }
  if (indexed) SetLabel("batch.kubernetes.io/job-completion-index", std::to_string(index), pod);
}

void MarkStatefulPod(const std::string& set, int64_t ordinal, Json& pod) {
  SetOwner("apps/v1", "StatefulSet", set, pod);
  SetLabel("statefulset.kubernetes.io/pod-name", absl::StrCat(set, "-", ordinal), pod);
  SetLabel("apps.kubernetes.io/pod-index", std::to_string(ordinal), pod);
  SetLabel("controller-revision-hash", absl::StrCat(set, "-", kNew), pod);
}

void ExpandPod(Expansion& expansion) {
  PodSet& set = expansion.workload.sets.emplace_back(SetFrom(expansion, expansion.object, expansion.root, 1));
  set.pod.body["metadata"]["ownerReferences"] = expansion.root["metadata"]["ownerReferences"].json();
  set.name = [name = expansion.object.name](int64_t /*index*/) { return name; };
  set.random_names = expansion.object.generated_name;
  expansion.workload.mark = kBarePodMark;
}

void ExpandDeployment(Expansion& expansion) {
  const Part spec = expansion.root["spec"];
  PodSet& set = AddReplicaSet(expansion, absl::StrCat(expansion.object.name, "-", kNew));
  SetLabel("pod-template-hash", kNew, set.pod.body);
  expansion.workload.surges = spec["strategy"]["type"].Text() != "Recreate";
  const std::string_view surge = spec["strategy"]["rollingUpdate"]["maxSurge"].Text();
  if (surge == "0" || surge == "0%") expansion.workload.surges = false;
  if (spec["paused"].Bool() == true) expansion.Note("is paused, and is planned as if it were resumed.");
}

void ExpandReplicaSet(Expansion& expansion) {
  AddReplicaSet(expansion, expansion.object.name);
  expansion.workload.replaces = false;
}

void ExpandStatefulSet(Expansion& expansion) {
  const Part spec = expansion.root["spec"];
  const std::string& name = expansion.object.name;
  const int64_t start = spec["ordinals"]["start"].Count(0);
  PodSet& set = AddSelectedSet(expansion, Update::kByName);
  set.name = [=](int64_t index) { return absl::StrCat(name, "-", start + index); };
  set.finish = [=](int64_t index, Json& pod) { MarkStatefulPod(name, start + index, pod); };
  AddClaimTemplates(expansion, spec["volumeClaimTemplates"], set);
  expansion.workload.replaces = spec["updateStrategy"]["type"].Text() != "OnDelete";
  expansion.workload.partition = spec["updateStrategy"]["rollingUpdate"]["partition"].Count(0);
  if (set.count > 1 && spec["podManagementPolicy"].Text() != "Parallel")
    expansion.Note(
        "creates each pod once the one before it is ready, so it stops at one that finds no room.");
}

void ExpandJob(Expansion& expansion) {
  expansion.workload.mark = "batch/Job";
  AddJob(expansion, expansion.root, expansion.object.name);
}

void ExpandCronJob(Expansion& expansion) {
  const Part spec = expansion.root["spec"];
  AddJob(expansion, spec["jobTemplate"], expansion.object.name + "-next");
  if (spec["suspend"].Bool() == true) {
    expansion.workload.sets.back().count = 0;
    return expansion.Note("is suspended, so it creates no pod.");
  }
  expansion.Note("is planned as if its next Job started now.");
}

}  // namespace cardroom::manifests
