// Volcano's Job, with the defaults of its webhook.
#include <algorithm>

#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

constexpr char kTaskKey[] = "volcano.sh/task-spec";
constexpr char kPartitionKey[] = "volcano.sh/partition-id";

// Makes the claims that the job describes, and returns the volumes that each of its pods gets.
Json AddJobVolumes(const Expansion& expansion) {
  const Object& job = expansion.object;
  Json volumes = Json::array();
  for (const Part& volume : TemplatesIn(expansion.root["spec"]["volumes"])) {
    const std::string name = absl::StrCat(job.name, "-pvc-", kNew, "-", volumes.size());
    const bool described = volume["volumeClaim"].present() && !volume["volumeClaimName"].present();
    volumes.push_back(ClaimVolume(name, described ? name : volume["volumeClaimName"].Name()));
    if (!described) continue;
    expansion.workload.objects.push_back(
        {ClaimBody(job.ns, name, {{"spec", volume["volumeClaim"].json()}}),
         {{"", job.Place(), ""}, {"spec", job.Place(), volume["volumeClaim"].Path()}}});
  }
  return volumes;
}

void InheritFromJob(const Expansion& expansion, const std::string& queue, Made& pod) {
  const Object& job = expansion.object;
  const Part spec = expansion.root["spec"];
  SetOwner(job.api_version, job.kind, job.name, pod.body);
  SetIfEmpty("schedulerName", spec["schedulerName"].String(), pod.body);
  for (const std::string& name : expansion.surroundings.volcano_schedulers)
    SetIfEmpty("schedulerName", name, pod.body);
  if (SetIfEmpty("priorityClassName", spec["priorityClassName"].String(), pod.body))
    pod.origins.push_back({"spec.priorityClassName", job.Place(), "spec.priorityClassName"});
  SetLabel("volcano.sh/job-name", job.name, pod.body);
  SetLabel("volcano.sh/job-namespace", job.ns, pod.body);
  SetLabel("volcano.sh/queue-name", queue, pod.body);
  for (const char* map : {"labels", "annotations"}) {
    for (const char* key : {"volcano.sh/preemptable", "volcano.sh/cooldown-time"}) {
      const Part value = expansion.root["metadata"][map][key];
      if (!value.present()) continue;
      pod.body["metadata"][map][key] = value.String();
      pod.origins.push_back({value.Path(), job.Place(), value.Path()});
    }
  }
}

PodSet TaskPods(const Expansion& expansion, const Part& task, const std::string& name, const Json& volumes) {
  PodSet set = SetFrom(expansion, expansion.object, task["template"], task["replicas"].Count(0));
  SetLabel(kTaskKey, name, set.pod.body);
  SetAnnotation(kTaskKey, name, set.pod.body);
  for (const Json& volume : volumes) PutVolume(volume, set.pod.body);
  set.name = [prefix = absl::StrCat(expansion.object.name, "-", name, "-")](int64_t index) {
    return absl::StrCat(prefix, index);
  };
  set.finish = [size = task["partitionPolicy"]["partitionSize"].Count(0, 1)](int64_t index, Json& pod) {
    SetLabel("volcano.sh/task-index", std::to_string(index), pod);
    if (size > 0) SetLabel(kPartitionKey, std::to_string(index / size), pod);
  };
  if (!task["replicas"].present()) expansion.Note("gives its task " + name + " no replicas, which means 0.");
  return set;
}

// Adds the task to the PodGroup's spec.
void AddTaskMinimum(const Part& task, const std::string& name, Json& group) {
  const Part partitions = task["partitionPolicy"];
  const int64_t replicas = task["replicas"].Count(0);
  const int64_t size = partitions["partitionSize"].Count(0, 1);
  const int64_t least = partitions["minPartitions"].Count(0);
  const int64_t minimum = task["minAvailable"].Count(least > 0 ? least * size : replicas);
  if (minimum > replicas)
    (task["minAvailable"].present() ? task["minAvailable"] : partitions).Warn("needs more than the replicas");
  if (group["minTaskMember"].contains(name)) task["name"].Warn("is that of an earlier task");
  group["minTaskMember"][name] = std::min(minimum, replicas);
  if (!partitions.present()) return;
  if (partitions["totalPartitions"].Count(1, 1) * size != replicas)
    task["replicas"].Warn("must be totalPartitions times partitionSize");
  group["subGroupPolicy"].push_back(
      {{"name", name},
       {"subGroupSize", size},
       {"minSubGroups", least},
       {"labelSelector", {{"matchLabels", {{kTaskKey, name}}}}},
       {"matchLabelKeys", Json::array({kPartitionKey})},
       {"networkTopology", ReadNetworkTopology(partitions["networkTopology"])}});
}

}  // namespace

void ExpandVolcanoJob(Expansion& expansion) {
  const Part spec = expansion.root["spec"];
  const std::string queue = spec["queue"].Text().empty() ? "default" : spec["queue"].Name();
  const Json volumes = AddJobVolumes(expansion);
  Json group = {{"queue", queue},
                {"priorityClassName", spec["priorityClassName"].String()},
                {"networkTopology", ReadNetworkTopology(spec["networkTopology"])}};
  std::vector<PodSet>& sets = expansion.workload.sets;
  int64_t replicas = 0;
  bool staged = false;
  for (const Part& task : TemplatesIn(spec["tasks"])) {
    const std::string name =
        task["name"].Text().empty() ? absl::StrCat("default", sets.size()) : task["name"].Name();
    PodSet& set = sets.emplace_back(TaskPods(expansion, task, name, volumes));
    InheritFromJob(expansion, queue, set.pod);
    AddTaskMinimum(task, name, group);
    replicas += set.count;
    staged = staged || task["dependsOn"].present();
  }
  int64_t of_tasks = 0;
  for (const Json& minimum : At(group, {"minTaskMember"})) of_tasks += minimum.get<int64_t>();
  const int64_t stated = spec["minAvailable"].Count(0);
  if (stated > replicas)
    spec["minAvailable"].Warn(absl::StrCat("exceeds the tasks' ", replicas, " replicas"));
  group["minMember"] = stated > 0 ? stated : of_tasks;
  AddVolcanoGroup(expansion, std::move(group));
  expansion.workload.mark = "batch.volcano.sh/Job";
  if (staged) NoteStages(expansion);
}

}  // namespace cardroom::manifests
