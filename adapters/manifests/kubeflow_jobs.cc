// The jobs of Kubeflow's training-operator, and of its mpi-operator.
#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

struct Framework {
  std::string_view kind;
  const char* field;
  const char* controller;
  std::vector<std::string> roles;  // In lower case. All before "worker" are a job's master.
  bool worker_may_lead = false;    // Without a master, the first worker is it.
};

const std::array<Framework, 6> kFrameworks = {{
    {"PyTorchJob", "pytorchReplicaSpecs", "pytorchjob-controller", {"master", "worker"}, true},
    {"TFJob", "tfReplicaSpecs", "tfjob-controller", {"chief", "master", "worker", "ps", "evaluator"}, true},
    {"XGBoostJob", "xgbReplicaSpecs", "xgboostjob-controller", {"master", "worker"}},
    {"PaddleJob", "paddleReplicaSpecs", "paddlejob-controller", {"master", "worker"}},
    {"JAXJob", "jaxReplicaSpecs", "jaxjob-controller", {"worker"}, true},
    {"MPIJob", "mpiReplicaSpecs", "mpijob-controller", {"launcher", "worker"}},
}};

constexpr char kJobRoleLabel[] = "training.kubeflow.org/job-role";
constexpr char kReplicaIndexLabel[] = "training.kubeflow.org/replica-index";

struct Role {
  std::string name;
  Part spec;
  bool master = false;
};

// In the order of the framework's.
std::vector<Role> RolesOf(const Framework& framework, const Part& specs) {
  std::vector<Role> roles;
  const auto rank = [&](const std::string& name) { return std::ranges::find(framework.roles, name); };
  for (const Part& spec : specs.Members()) {
    const std::string name = absl::AsciiStrToLower(std::string(spec.key()));
    if (rank(name) == framework.roles.end() || std::ranges::count(roles, name, &Role::name) > 0) {
      spec.Warn("expected each role at most once, of " + absl::StrJoin(framework.roles, ", "));
    } else {
      roles.push_back({name, spec, rank(name) < rank("worker")});
    }
  }
  std::ranges::sort(roles, {}, [&](const Role& role) { return rank(role.name); });
  return roles;
}

bool IsMpiOperators(const Object& job) { return job.kind == "MPIJob" && !job.api_version.ends_with("/v1"); }

void MarkAsTrainingOperator(const Framework& framework, const Role& role, bool leads, PodSet& set) {
  SetLabel("training.kubeflow.org/operator-name", framework.controller, set.pod.body);
  SetLabel("training.kubeflow.org/replica-type", role.name, set.pod.body);
  if (framework.kind == "MPIJob") return;
  set.finish = [master = role.master, leads](int64_t index, Json& pod) {
    SetLabel(kReplicaIndexLabel, std::to_string(index), pod);
    if (master || (leads && index == 0)) SetLabel(kJobRoleLabel, "master", pod);
  };
}

// Its launcher is the pod of a Job.
void MarkAsMpiOperator(const Expansion& expansion, const Role& role, PodSet& set) {
  SetLabel("training.kubeflow.org/operator-name", "mpi-operator", set.pod.body);
  SetLabel(kJobRoleLabel, role.name, set.pod.body);
  const bool launcher_works = expansion.root["spec"]["runLauncherAsWorker"].Bool().value_or(false);
  if (!role.master) {
    set.count = role.spec["replicas"].Count(0);
    set.finish = [=](int64_t index, Json& pod) {
      SetLabel(kReplicaIndexLabel, std::to_string(index + int{launcher_works}), pod);
    };
    return;
  }
  const std::string job = expansion.object.name + "-launcher";
  MarkJobPod(job, 0, false, set.pod.body);
  if (launcher_works) SetLabel(kReplicaIndexLabel, "0", set.pod.body);
  set.name = [=](int64_t index) { return JobPodName(job, index, false); };
  set.random_names = true;
}

PodSet RolePods(const Expansion& expansion, const Framework& framework, const Role& role, bool leads) {
  const Object& job = expansion.object;
  PodSet set = SetFrom(expansion, job, role.spec["template"], role.spec["replicas"].Count(1));
  if (role.master && set.count > 1) role.spec["replicas"].Warn("must be 1");
  SetOwner(job.api_version, job.kind, job.name, set.pod.body);
  SetLabel(kKubeflowJobLabel, job.name, set.pod.body);
  set.name = [prefix = absl::StrCat(job.name, "-", role.name), single = role.name == "launcher"](
                 int64_t index) { return single ? prefix : absl::StrCat(prefix, "-", index); };
  if (IsMpiOperators(job)) {
    MarkAsMpiOperator(expansion, role, set);
  } else {
    MarkAsTrainingOperator(framework, role, leads, set);
  }
  return set;
}

std::string TorchNodeCount(const Part& elastic, int64_t workers, int64_t pods) {
  if (!elastic.present()) return std::to_string(pods);
  const int64_t least = elastic["minReplicas"].Count(elastic["maxReplicas"].Count(workers, 1), 1);
  return absl::StrCat(least, ":", elastic["maxReplicas"].Count(least, least));
}

void AddVolcanoGang(const Expansion& expansion, const Part& policy, int64_t minimum) {
  const Object& job = expansion.object;
  std::string queue = policy["queue"].String();
  std::string priority_class = policy["priorityClass"].String();
  if (IsMpiOperators(job) && queue.empty())
    queue = TextAt(job.body, {"metadata", "annotations", kVolcanoQueueKey});
  for (PodSet& set : expansion.workload.sets) {
    Json& pod = set.pod.body;
    for (const std::string& name : expansion.surroundings.volcano_schedulers)
      SetIfEmpty("schedulerName", name, pod);
    if (!IsMpiOperators(job)) {
      SetAnnotation("volcano.sh/task-spec",
                    TextAt(pod, {"metadata", "labels", "training.kubeflow.org/replica-type"}), pod);
    } else if (priority_class.empty()) {
      priority_class = TextAt(pod, {"spec", "priorityClassName"});
    }
  }
  Made& group = AddVolcanoGroup(
      expansion, {{"minMember", minimum}, {"queue", queue}, {"priorityClassName", priority_class}});
  group.origins.push_back({"spec.queue", job.Place(), policy["queue"].Path()});
  group.origins.push_back({"spec.priorityClassName", job.Place(), policy["priorityClass"].Path()});
}

// A flag of the operator says which gang scheduler it serves, if any. The job can only hint at that.
void AddKubeflowGang(const Expansion& expansion, int64_t pods) {
  const Part policy = expansion.root["spec"]["runPolicy"]["schedulingPolicy"];
  std::string scheduler;
  for (const PodSet& set : expansion.workload.sets) {
    if (scheduler.empty()) scheduler = TextAt(set.pod.body, {"spec", "schedulerName"});
  }
  const bool volcano = scheduler.empty()
                           ? policy["queue"].present() || policy["priorityClass"].present()
                           : std::ranges::count(expansion.surroundings.volcano_schedulers, scheduler) > 0;
  if (!volcano && !policy.present()) return;
  const int64_t minimum = policy["minAvailable"].Count(pods);
  if (volcano) {
    AddVolcanoGang(expansion, policy, minimum);
  } else {
    AddPluginsGroup(expansion, minimum);
  }
  expansion.Note(absl::StrCat("is planned as a gang of ", minimum,
                              ", as its operator makes one if it is set up for ",
                              volcano ? "Volcano." : "scheduler-plugins."));
}

}  // namespace

void ExpandKubeflowJob(Expansion& expansion) {
  const Part spec = expansion.root["spec"];
  const Framework& framework = *std::ranges::find(kFrameworks, expansion.object.kind, &Framework::kind);
  const std::vector<Role> roles = RolesOf(framework, spec[framework.field]);
  const bool worker_leads = framework.worker_may_lead && std::ranges::none_of(roles, &Role::master);
  std::vector<PodSet>& sets = expansion.workload.sets;
  int64_t pods = 0;
  int64_t workers = 0;
  for (const Role& role : roles) {
    sets.push_back(RolePods(expansion, framework, role, worker_leads && role.name == "worker"));
    pods += sets.back().count;
    if (role.name == "worker") workers = sets.back().count;
  }
  if (framework.kind == "PyTorchJob") {
    for (PodSet& set : sets) SetNodeCount(TorchNodeCount(spec["elasticPolicy"], workers, pods), set.pod.body);
  }
  expansion.workload.mark = kKubeflowJobLabel;
  if (IsSuspended(expansion, spec["runPolicy"]["suspend"])) {
    for (PodSet& set : sets) set.count = 0;
    return;
  }
  AddKubeflowGang(expansion, pods);
  if (spec["launcherCreationPolicy"].Text() == "WaitForWorkersReady") NoteStages(expansion);
}

}  // namespace cardroom::manifests
