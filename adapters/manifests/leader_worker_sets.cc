// LeaderWorkerSet: a StatefulSet of leaders, and one of workers for each leader.
#include <algorithm>

#include "adapters/manifests/expanders.h"

namespace cardroom::manifests {
namespace {

std::string LwsKey(const char* name) { return absl::StrCat("leaderworkerset.sigs.k8s.io/", name); }

struct LeaderGroups {
  std::string name;
  int64_t size = 1;
  std::string topology_key;
  int64_t subgroup_size = 0;  // 0 if there are no subgroups.
  bool leader_excluded = false;
  std::string subgroup_topology_key;

  std::string Leader(int64_t group) const { return absl::StrCat(name, "-", group); }
};

void JoinSubgroup(const LeaderGroups& groups, const std::string& key, int64_t worker, Json& pod) {
  const int64_t size = groups.subgroup_size;
  if (size == 0 || (worker == 0 && groups.leader_excluded)) return;
  // A leader that is one too many joins the first subgroup.
  const bool leader_is_extra = (groups.size - 1) % size == 0 && groups.size % size != 0;
  const int64_t subgroup = (leader_is_extra && worker > 0 ? worker - 1 : worker) / size;
  SetLabel(LwsKey("subgroup-index"), std::to_string(subgroup), pod);
  SetLabel(LwsKey("subgroup-key"), absl::StrCat(key, "_", subgroup), pod);
  if (!groups.subgroup_topology_key.empty())
    KeepExclusive(groups.subgroup_topology_key, LwsKey("subgroup-key"), {}, {}, pod);
}

// Really only the leader gets the affinity, and its workers a node selector for the leader's domain.
void FinishGroupPod(const LeaderGroups& groups, int64_t group, int64_t worker, Json& pod) {
  const std::string leader = groups.Leader(group);
  MarkStatefulPod(worker == 0 ? groups.name : leader, worker == 0 ? group : worker, pod);
  SetLabel(kLeaderWorkerSetLabel, groups.name, pod);
  SetLabel(LwsKey("group-index"), std::to_string(group), pod);
  SetLabel(LwsKey("worker-index"), std::to_string(worker), pod);
  SetLabel(LwsKey("group-key"), leader, pod);
  SetAnnotation(LwsKey("size"), std::to_string(groups.size), pod);
  if (!groups.topology_key.empty()) KeepExclusive(groups.topology_key, LwsKey("group-key"), {}, {}, pod);
  JoinSubgroup(groups, leader, worker, pod);
}

}  // namespace

void ExpandLeaderWorkerSet(Expansion& expansion) {
  const Part spec = expansion.root["spec"];
  const Part from = spec["leaderWorkerTemplate"];
  const Json& annotations = At(expansion.object.body, {"metadata", "annotations"});
  const LeaderGroups groups{
      .name = expansion.object.name,
      .size = from["size"].Count(1, 1),
      .topology_key = TextAt(annotations, {LwsKey("exclusive-topology")}),
      .subgroup_size = from["subGroupPolicy"]["subGroupSize"].Count(0, 1),
      .leader_excluded = from["subGroupPolicy"]["subGroupPolicyType"].Text() == "LeaderExcluded",
      .subgroup_topology_key = TextAt(annotations, {LwsKey("subgroup-exclusive-topology")})};
  const int64_t replicas = spec["replicas"].Count(1);

  const Part leader = from["leaderTemplate"].present() ? from["leaderTemplate"] : from["workerTemplate"];
  PodSet leaders = SetFrom(expansion, expansion.object, leader, replicas);
  leaders.name = [=](int64_t group) { return groups.Leader(group); };
  leaders.finish = [=](int64_t group, Json& pod) { FinishGroupPod(groups, group, 0, pod); };

  PodSet workers = SetFrom(expansion, expansion.object, from["workerTemplate"], replicas * (groups.size - 1));
  const int64_t each = workers.group_size = std::max<int64_t>(groups.size - 1, 1);
  workers.name = [=](int64_t index) {
    return absl::StrCat(groups.Leader(index / each), "-", index % each + 1);
  };
  workers.finish = [=](int64_t index, Json& pod) {
    FinishGroupPod(groups, index / each, index % each + 1, pod);
  };

  Workload& workload = expansion.workload;
  workload.mark = kLeaderWorkerSetLabel;
  workload.update = Update::kByName;
  workload.keeps_replicas = !spec["replicas"].present();
  workload.partition = spec["rolloutStrategy"]["rollingUpdateConfiguration"]["partition"].Count(0);
  workload.sets = {std::move(leaders), std::move(workers)};
  for (PodSet& set : workload.sets) {
    AddClaimTemplates(expansion, from["volumeClaimTemplates"], set);
    set.volcano_minimum = VolcanoMinimum(annotations);
  }
  if (groups.size > 1 && spec["startupPolicy"].Text() == "LeaderReady") NoteStages(expansion);
}

}  // namespace cardroom::manifests
