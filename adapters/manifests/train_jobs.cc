// Kubeflow Trainer's TrainJob: the JobSet of its runtime, with the job's own changes.
#include <algorithm>

#include "adapters/manifests/check_fields.h"
#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

const Object* FindRuntime(const Expansion& expansion) {
  const Part reference = expansion.root["spec"]["runtimeRef"];
  const std::string name = reference["name"].Name();
  const bool namespaced =
      reference["kind"].present() &&
      reference["kind"].OneOf<bool>({{"ClusterTrainingRuntime", false}, {"TrainingRuntime", true}}) == true;
  for (const Object& runtime : expansion.surroundings.runtimes) {
    if (runtime.name == name && runtime.ns == (namespaced ? expansion.object.ns : "")) return &runtime;
  }
  const std::string which = namespaced ? absl::StrCat("trainingruntime -n ", expansion.object.ns, " ", name)
                                       : "clustertrainingruntime " + name;
  reference["name"].Warn(absl::StrCat("the runtime ", name, " is not in the files; add what `kubectl get ",
                                      which, " -o yaml` prints, with another -f"));
  return nullptr;
}

bool IsTrainer(const ReplicatedJob& job) {
  return job.part["template"]["metadata"]["labels"]["trainer.kubeflow.org/trainjob-ancestor-step"].Text() ==
         "trainer";
}

// Under MPI the trainer is the launcher, and the Job named `node` has the nodes.
struct Training {
  bool mpi = false;
  bool launcher_is_node = false;

  bool HasNodes(const ReplicatedJob& job) const {
    return mpi ? job.part["name"].Text() == "node" : IsTrainer(job);
  }
  bool TakesResources(const ReplicatedJob& job) const {
    return IsTrainer(job) || (launcher_is_node && HasNodes(job));
  }
};

void MergeResources(const Expansion& expansion, const Part& resources, Made& pod) {
  Json& containers = pod.body["spec"]["containers"];
  for (size_t i = 0; i < containers.size(); ++i) {
    if (TextAt(containers[i], {"name"}) != "node") continue;
    for (const char* list : {"limits", "requests"}) {
      for (const Part& amount : resources[list].Members()) {
        containers[i]["resources"][list][std::string(amount.key())] = amount.json();
        const std::string within = amount.Path().substr(resources.Path().size());
        pod.origins.push_back({absl::StrCat("spec.containers[", i, "].resources", within),
                               expansion.object.Place(), amount.Path()});
      }
    }
    return;
  }
}

void MergeMap(const Json& more, Json& map) {
  for (auto entry = more.begin(); more.is_object() && entry != more.end(); ++entry) map[entry.key()] = *entry;
}

// As a strategic merge patch does, for the fields that bear on a plan.
void PatchPod(const Expansion& expansion, const Json& metadata, const Part& spec, Made& pod) {
  for (const char* map : {"labels", "annotations"}) MergeMap(At(metadata, {map}), pod.body["metadata"][map]);
  Json& own = pod.body["spec"];
  MergeMap(spec["nodeSelector"].json(), own["nodeSelector"]);
  for (const Part& volume : TemplatesIn(spec["volumes"])) PutVolume(volume.json(), pod.body);
  for (const char* field : {"affinity", "tolerations", "schedulingGates", "terminationGracePeriodSeconds"}) {
    if (!spec[field].present()) continue;
    own[field].merge_patch(spec[field].json());
    pod.origins.push_back({absl::StrCat("spec.", field), expansion.object.Place(), spec[field].Path()});
  }
}

// Each release of Trainer has had its own field for such changes.
void PatchJob(const Expansion& expansion, std::string_view job, Made& pod) {
  const Part spec = expansion.root["spec"];
  const auto is_for_job = [&](const Json& target) { return TextAt(target, {"name"}) == job; };
  const auto targets_job = [&](const Part& patch) {
    const Json& targets = At(patch.json(), {"targetJobs"});
    return std::any_of(targets.begin(), targets.end(), is_for_job);
  };
  for (const Part& patch : TemplatesIn(spec["podSpecOverrides"])) {
    if (targets_job(patch)) PatchPod(expansion, {}, patch, pod);
  }
  for (const Part& patch : TemplatesIn(spec["podTemplateOverrides"])) {
    if (targets_job(patch)) PatchPod(expansion, patch["metadata"].json(), patch["spec"], pod);
  }
  for (const Part& patch : TemplatesIn(spec["runtimePatches"])) {
    for (const Part& target :
         TemplatesIn(patch["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"])) {
      if (!is_for_job(target.json())) continue;
      const Part from = target["template"]["spec"]["template"];
      if (!from.reader().FirstWarningOf([&] { CheckFields(from, "metadata=metadata spec=podPatch"); }))
        PatchPod(expansion, from["metadata"].json(), from["spec"], pod);
    }
  }
}

Json JobSetAnnotations(const Part& spec, const Part& job_set) {
  Json annotations = job_set["metadata"]["annotations"].json();
  MergeMap(spec["annotations"].json(), annotations);
  for (const Part& patch : TemplatesIn(spec["runtimePatches"]))
    MergeMap(patch["trainingRuntimeSpec"]["template"]["metadata"]["annotations"].json(), annotations);
  return annotations;
}

void AddTrainingGang(const Expansion& expansion, const Part& policy, const std::vector<ReplicatedJob>& jobs,
                     const Json& annotations) {
  int64_t minimum = 0;
  for (const ReplicatedJob& job : jobs) minimum += job.pods;
  if (policy["coscheduling"].present()) AddPluginsGroup(expansion, minimum);
  if (!policy["volcano"].present()) return;
  Json group = {{"minMember", minimum},
                {"queue", TextAt(annotations, {kVolcanoQueueKey})},
                {"networkTopology", ReadNetworkTopology(policy["volcano"]["networkTopology"])}};
  for (const PodSet& set : expansion.workload.sets) {
    if (const Json& name = At(set.pod.body, {"spec", "priorityClassName"}); !name.is_null())
      group["priorityClassName"] = name;
  }
  AddVolcanoGroup(expansion, std::move(group));
}

void AddTraining(const Expansion& expansion, const Object& runtime, const Part& from) {
  const Part trainer = expansion.root["spec"]["trainer"];
  const Part policy = from["mlPolicy"];
  const Training training{policy["mpi"].present(), policy["mpi"]["runLauncherAsNode"].Bool().value_or(false)};
  const int64_t nodes = trainer["numNodes"].Count(policy["numNodes"].Count(1));
  std::vector<ReplicatedJob> jobs = ReplicatedJobsOf(from["template"]);
  for (ReplicatedJob& job : jobs) {
    if (IsTrainer(job)) job.replicas = 1;
    if (!training.HasNodes(job) || (training.mpi && !trainer["numNodes"].present())) continue;
    job.pods = training.launcher_is_node ? std::max<int64_t>(nodes - 1, 1) : nodes;
  }
  const Json annotations = JobSetAnnotations(expansion.root["spec"], from["template"]);
  AddJobSet(expansion, runtime, from["template"], jobs, annotations);
  for (size_t i = 0; i < jobs.size(); ++i) {
    Made& pod = expansion.workload.sets[i].pod;
    PatchJob(expansion, jobs[i].part["name"].Text(), pod);
    if (training.TakesResources(jobs[i])) MergeResources(expansion, trainer["resourcesPerNode"], pod);
    if (IsTrainer(jobs[i]) && policy["torch"].present()) SetNodeCount(std::to_string(nodes), pod.body);
  }
  AddTrainingGang(expansion, from["podGroupPolicy"], jobs, annotations);
}

}  // namespace

void ExpandTrainJob(Expansion& expansion) {
  const Object* runtime = FindRuntime(expansion);
  if (runtime == nullptr) return;
  Reading reading(runtime->body);
  AddTraining(expansion, *runtime, reading.root()["spec"]);
  expansion.status = reading.StatusFor(*runtime);
}

}  // namespace cardroom::manifests
