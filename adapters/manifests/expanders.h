// Within this folder: the function that expands each kind, and what those share.
//
// An object's fields have been checked against its shape by then, so its JSON has the types that the shape
// gives. Whatever a part warns of is an error.
#pragma once

#include "absl/strings/str_cat.h"
#include "adapters/manifests/expand.h"

namespace cardroom::manifests {

struct Expansion {
  const Object& object;
  Part root;
  const Surroundings& surroundings;
  Workload& workload;
  absl::Status status;  // An error in another object.

  void Note(std::string note) const { workload.notes.push_back(std::move(note)); }
};

void ExpandPod(Expansion& expansion);
void ExpandDeployment(Expansion& expansion);
void ExpandReplicaSet(Expansion& expansion);
void ExpandStatefulSet(Expansion& expansion);
void ExpandJob(Expansion& expansion);
void ExpandCronJob(Expansion& expansion);
void ExpandJobSet(Expansion& expansion);
void ExpandLeaderWorkerSet(Expansion& expansion);
void ExpandVolcanoJob(Expansion& expansion);
void ExpandKubeflowJob(Expansion& expansion);
void ExpandTrainJob(Expansion& expansion);

// What stands for the random part of a name.
inline constexpr char kNew[] = "new";
inline constexpr char kVolcanoQueueKey[] = "scheduling.volcano.sh/queue-name";

// `source` is the object that `from`, a pod template, is a part of.
PodSet SetFrom(const Expansion& expansion, const Object& source, const Part& from, int64_t count);
Made ClaimFrom(const Expansion& expansion, const Object& source, const Part& from, const std::string& name);
void AddClaimTemplates(const Expansion& expansion, const Part& list, PodSet& set);
// The entries of a list of templates, unless they are too many.
std::vector<Part> TemplatesIn(const Part& list);
// Notes it, if so.
bool IsSuspended(const Expansion& expansion, const Part& suspend);
void NoteStages(const Expansion& expansion);

void SetLabel(std::string_view key, const std::string& value, Json& pod);
void SetAnnotation(std::string_view key, const std::string& value, Json& pod);
void SetOwner(std::string_view api_version, std::string_view kind, const std::string& name, Json& pod);
// Unless the pod has a value for that field of its spec, or `value` is empty. Returns whether it set one.
bool SetIfEmpty(std::string_view field, const std::string& value, Json& pod);
void SetNodeCount(const std::string& value, Json& pod);  // torchrun's PET_NNODES.
Json ClaimBody(const std::string& ns, const std::string& name, const Json& from);
Json ClaimVolume(const std::string& name, const std::string& claim);
void PutVolume(Json volume, Json& pod);  // In the place of one with its name.

// Gives the pods whose `label` has this pod's value a domain of `topology_key` to themselves. The others are
// those that have the label and meet `rivals`, a list of selector requirements. `term` has further fields.
void KeepExclusive(const std::string& topology_key, const std::string& label, const Json& rivals, Json term,
                   Json& pod);

// kubernetes.cc
int64_t PodsOfJob(const Part& spec);  // That run at once.
bool IsIndexed(const Part& spec, bool otherwise);
std::string JobPodName(const std::string& job, int64_t index, bool indexed);
void MarkJobPod(const std::string& job, int64_t index, bool indexed, Json& pod);
void MarkStatefulPod(const std::string& set, int64_t ordinal, Json& pod);

// job_sets.cc. `job_set` is a JobSet or a template of one. `pods` replaces the number of pods in each Job.
struct ReplicatedJob {
  Part part;
  int64_t replicas = 1;
  int64_t pods = 1;
};
std::vector<ReplicatedJob> ReplicatedJobsOf(const Part& job_set);
void AddJobSet(const Expansion& expansion, const Object& source, const Part& job_set,
               const std::vector<ReplicatedJob>& jobs, const Json& annotations);

// groups.cc. Both put every pod of the workload into a PodGroup with its name and this spec.
Made& AddVolcanoGroup(const Expansion& expansion, Json spec);
void AddPluginsGroup(const Expansion& expansion, int64_t minimum);
Json ReadNetworkTopology(const Part& topology);
int64_t VolcanoMinimum(const Json& annotations);  // Those of the pods' owner.

}  // namespace cardroom::manifests
