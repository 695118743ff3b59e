// JobSet.
#include <algorithm>
#include <set>

#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

constexpr char kExclusiveJobKey[] = "alpha.jobset.sigs.k8s.io/exclusive-topology";

// What the Jobs of one entry of replicatedJobs have in common.
struct JobSetEntry {
  std::string prefix;  // Of their names.
  int64_t pods = 1;    // In each.
  bool indexed = true;
  int64_t first = 0;  // The first one's index among all Jobs of the set.
  std::string topology_key;
  bool by_node_selector = false;

  std::string JobOf(int64_t index) const { return absl::StrCat(prefix, "-", index / pods); }
};

// Really only a Job's first pod gets the affinity, and the others a node selector for that pod's domain.
void KeepJobExclusive(const JobSetEntry& entry, const std::string& key, Json& pod) {
  if (entry.by_node_selector) {
    pod["spec"]["nodeSelector"]["alpha.jobset.sigs.k8s.io/namespaced-job"] = key;
    pod["spec"]["tolerations"].push_back(
        {{"key", "alpha.jobset.sigs.k8s.io/no-schedule"}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
    return;
  }
  constexpr char kPriority[] = "jobset.sigs.k8s.io/priority";
  const std::string priority = At(pod, {"spec", "priority"}).dump();
  SetLabel(kPriority, priority, pod);
  const Json rivals =
      Json::array({{{"key", kPriority}, {"operator", "In"}, {"values", Json::array({priority})}}});
  KeepExclusive(entry.topology_key, "jobset.sigs.k8s.io/job-key", rivals,
                {{"namespaceSelector", Json::object()}}, pod);
}

void FinishJobSetPod(const JobSetEntry& entry, int64_t index, Json& pod) {
  const std::string job = entry.JobOf(index);
  const std::string key = absl::StrCat(TextAt(pod, {"metadata", "namespace"}), "_", job);
  MarkJobPod(job, index % entry.pods, entry.indexed, pod);
  SetLabel("jobset.sigs.k8s.io/job-index", std::to_string(index / entry.pods), pod);
  SetLabel("jobset.sigs.k8s.io/job-global-index", std::to_string(entry.first + index / entry.pods), pod);
  SetLabel("jobset.sigs.k8s.io/job-key", key, pod);
  if (!entry.topology_key.empty()) KeepJobExclusive(entry, key, pod);
}

void ReadExclusivity(const Json& annotations, JobSetEntry& entry) {
  if (At(annotations, {kExclusiveJobKey}).is_null()) return;
  entry.topology_key = TextAt(annotations, {kExclusiveJobKey});
  if (annotations.contains("alpha.jobset.sigs.k8s.io/node-selector")) entry.by_node_selector = true;
}

bool Mounts(const Json& pod, const std::string& volume) {
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : At(pod, {"spec", list})) {
      for (const Json& mount : At(container, {"volumeMounts"})) {
        if (TextAt(mount, {"name"}) == volume) return true;
      }
    }
  }
  return false;
}

void AddSharedClaims(const Expansion& expansion, const Object& source, const Part& policies) {
  for (const Part& policy : TemplatesIn(policies)) {
    for (const Part& from : TemplatesIn(policy["templates"])) {
      const std::string volume = from["metadata"]["name"].Name();
      const std::string claim = absl::StrCat(volume, "-", expansion.object.name);
      expansion.workload.objects.push_back(ClaimFrom(expansion, source, from, claim));
      for (PodSet& set : expansion.workload.sets) {
        if (Mounts(set.pod.body, volume)) PutVolume(ClaimVolume(volume, claim), set.pod.body);
      }
    }
  }
}

}  // namespace

std::vector<ReplicatedJob> ReplicatedJobsOf(const Part& job_set) {
  std::vector<ReplicatedJob> jobs;
  std::set<std::string> names;
  for (const Part& job : TemplatesIn(job_set["spec"]["replicatedJobs"])) {
    if (!names.insert(job["name"].Name()).second) job["name"].Warn("is that of an earlier entry");
    jobs.push_back({job, job["replicas"].Count(1), PodsOfJob(job["template"]["spec"])});
  }
  return jobs;
}

void AddJobSet(const Expansion& expansion, const Object& source, const Part& job_set,
               const std::vector<ReplicatedJob>& jobs, const Json& annotations) {
  const std::string& name = expansion.object.name;
  bool staged = job_set["spec"]["startupPolicy"]["startupPolicyOrder"].Text() == "InOrder";
  int64_t first = 0;
  for (const auto& [job, replicas, pods] : jobs) {
    const Part from = job["template"];
    JobSetEntry entry{.prefix = absl::StrCat(name, "-", job["name"].Name()),
                      .pods = std::max<int64_t>(pods, 1),
                      .indexed = IsIndexed(from["spec"], true),
                      .first = std::exchange(first, first + replicas)};
    ReadExclusivity(annotations, entry);
    ReadExclusivity(from["metadata"]["annotations"].json(), entry);
    PodSet set = SetFrom(expansion, source, from["spec"]["template"], replicas * pods);
    SetLabel(kJobSetLabel, name, set.pod.body);
    SetLabel("jobset.sigs.k8s.io/replicatedjob-name", job["name"].Name(), set.pod.body);
    SetLabel("jobset.sigs.k8s.io/replicatedjob-replicas", std::to_string(replicas), set.pod.body);
    SetLabel("jobset.sigs.k8s.io/group-name",
             job["groupName"].present() ? job["groupName"].Name() : "default", set.pod.body);
    set.name = [=](int64_t index) {
      return JobPodName(entry.JobOf(index), index % entry.pods, entry.indexed);
    };
    set.random_names = true;
    set.finish = [=](int64_t index, Json& pod) { FinishJobSetPod(entry, index, pod); };
    set.volcano_minimum = VolcanoMinimum(from["metadata"]["annotations"].json());
    expansion.workload.sets.push_back(std::move(set));
    staged = staged || job["dependsOn"].present();
  }
  AddSharedClaims(expansion, source, job_set["spec"]["volumeClaimPolicies"]);
  expansion.workload.mark = kJobSetLabel;
  if (IsSuspended(expansion, expansion.root["spec"]["suspend"])) {
    for (PodSet& set : expansion.workload.sets) set.count = 0;
  } else if (staged && jobs.size() > 1) {
    NoteStages(expansion);
  }
}

void ExpandJobSet(Expansion& expansion) {
  AddJobSet(expansion, expansion.object, expansion.root, ReplicatedJobsOf(expansion.root),
            expansion.root["metadata"]["annotations"].json());
}

}  // namespace cardroom::manifests
