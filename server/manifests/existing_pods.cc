#include "server/manifests/existing_pods.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_join.h"
#include "core/base/text.h"

namespace cardroom::server {
namespace {

using manifests::Workload;

// The marks and names of the workloads that the pod may be of.
std::vector<std::pair<std::string, std::string>> OwnersOf(const Pod& pod) {
  std::vector<std::pair<std::string, std::string>> owners;
  const Controller& controller = pod.controller;
  std::string group(manifests::ApiGroup(controller.api_version));
  // A hand-written reference may have no apiVersion.
  if (controller.api_version.empty()) group = controller.kind == "Job" ? "batch" : "apps";
  if (!controller.kind.empty()) owners.emplace_back(group + "/" + controller.kind, controller.name);
  if (pod.replica)
    owners.emplace_back("apps/Deployment", controller.name.substr(0, controller.name.rfind('-')));
  for (const std::string_view label :
       {manifests::kJobSetLabel, manifests::kLeaderWorkerSetLabel, manifests::kKubeflowJobLabel}) {
    if (const auto name = pod.labels.Get(label)) owners.emplace_back(label, *name);
  }
  return owners;
}

// What becomes of the existing pods, and how many come.
struct Fates {
  int64_t kept = 0;
  int64_t replaced = 0;
};

void CreateAll(const std::vector<AdmittedSet>& sets, Change& change) {
  for (size_t set = 0; set < sets.size(); ++set) {
    for (int64_t index = 0; index < sets[set].set().count; ++index) change.created.push_back({set, index});
  }
}

// A ReplicaSet first removes pods without a node, then unready ones, and then the newest.
Fates UpdateByCount(const Workload& workload, const AdmittedSet& set, std::vector<PodPtr> pods,
                    const Store& store, Change& change) {
  std::ranges::sort(pods, {}, [](const PodPtr& pod) {
    return std::tuple(pod->node.empty(), pod->readiness, pod->created, std::string_view(pod->name));
  });
  Fates fates;
  for (const PodPtr& pod : pods) {
    if (fates.kept < set.set().count && (!workload.replaces || set.Matches(*pod, store))) {
      ++fates.kept;
      change.sibling = pod;
    } else {
      change.removed.push_back(pod);
    }
  }
  for (int64_t index = 0; index < set.set().count - fates.kept; ++index) change.created.push_back({0, index});
  fates.replaced = std::min(std::ssize(change.removed), std::ssize(change.created));
  return fates;
}

// A replica of several pods stays or is replaced as a whole.
Fates UpdateByName(const Workload& workload, const std::vector<AdmittedSet>& sets,
                   const std::vector<PodPtr>& pods, const Store& store, Change& change) {
  std::map<std::string, PodPtr> left;
  for (const PodPtr& pod : pods) left[pod->name] = pod;
  CreateAll(sets, change);
  const auto name_of = [&](const Change::Slot& slot) { return sets[slot.set].set().name(slot.index); };
  const auto replica_of = [&](const Change::Slot& slot) {
    return slot.index / sets[slot.set].set().group_size;
  };
  std::set<int64_t> renewed;
  for (const Change::Slot& slot : change.created) {
    const auto found = left.find(name_of(slot));
    const bool replaces = workload.replaces && replica_of(slot) >= workload.partition;
    if (found == left.end() || (replaces && !sets[slot.set].Matches(*found->second, store)))
      renewed.insert(replica_of(slot));
  }
  Fates fates;
  std::erase_if(change.created, [&](const Change::Slot& slot) {
    if (renewed.contains(replica_of(slot))) {
      fates.replaced += int{left.contains(name_of(slot))};
      return false;
    }
    ++fates.kept;
    const auto stays = left.extract(name_of(slot));
    if (sets.size() == 1) change.sibling = stays.mapped();
    return true;
  });
  for (const auto& [name, pod] : left) change.removed.push_back(pod);
  return fates;
}

std::string UpdateNote(const Workload& workload, const Fates& fates, const Change& change) {
  std::vector<std::string> parts;
  const auto say = [&](const char* verb, int64_t count) {
    if (count > 0) parts.push_back(absl::StrCat(verb, " ", Counted(count, "pod")));
  };
  say("keeps", fates.kept);
  say("replaces", fates.replaced);
  say("removes", std::ssize(change.removed) - fates.replaced);
  say("adds", std::ssize(change.created) - fates.replaced);
  std::string note = "exists: it " + absl::StrJoin(parts, ", ") + ".";
  if (workload.keeps_replicas)
    note +=
        " The file gives no replicas, so their number stays, unless the last file that was applied gave one.";
  if (fates.kept > 0 && change.sibling && change.sibling->replacement == nullptr &&
      !change.sibling->node.empty())
    note += " A server knows little of what running pods asked for, so it may miss a change of the template.";
  if (!change.removed.empty()) note += " The plan counts the room of those that go as free.";
  if (fates.replaced > 0 && workload.surges)
    note += " Its rolling update starts new pods before old ones leave, and needs more room meanwhile.";
  return note;
}

}  // namespace

std::vector<PodPtr> ExistingPods::PodsOf(const Workload& workload) {
  const manifests::Object& object = *workload.object;
  if (workload.mark == manifests::kBarePodMark) {
    const PodPtr pod = store_.FindPod(object.ns, object.name);
    return pod ? std::vector{pod} : std::vector<PodPtr>();
  }
  const auto [by_owner, is_first] = by_namespace_.try_emplace(object.ns);
  if (is_first) {
    for (const PodPtr& pod : store_.PodsIn(object.ns)) {
      for (auto& owner : OwnersOf(*pod)) by_owner->second[std::move(owner)].push_back(pod);
    }
  }
  return by_owner->second[{workload.mark, object.name}];
}

int64_t ExistingPods::ReplicasOf(const Workload& workload) {
  const std::vector<PodPtr> pods = PodsOf(workload);
  if (workload.update == manifests::Update::kByCount)
    return std::ranges::count_if(
        pods, [](const PodPtr& pod) { return !pod->deadline && pod->phase == PodPhase::kActive; });
  // Some may be missing, as while they are replaced.
  std::set<std::string_view> names;
  for (const PodPtr& pod : pods) names.insert(pod->name);
  int64_t replicas = 2 * std::ssize(pods);
  while (replicas > 0 && !names.contains(workload.sets.front().name(replicas - 1))) --replicas;
  return replicas;
}

Change ExistingPods::ChangeFor(const Workload& workload, const std::vector<AdmittedSet>& sets) {
  std::vector<PodPtr> pods = PodsOf(workload);
  // Those of a workload that was deleted are on their way out, and a controller replaces those that end.
  std::erase_if(pods, [&](const PodPtr& pod) {
    return pod->deadline ||
           (workload.update != manifests::Update::kNothing && pod->phase != PodPhase::kActive);
  });
  Change change;
  if (pods.empty()) {
    CreateAll(sets, change);
  } else if (workload.update == manifests::Update::kNothing) {
    change.note = "exists, so applying it creates no pod. Give it another name to plan a new one.";
  } else {
    const Fates fates = workload.update == manifests::Update::kByCount
                            ? UpdateByCount(workload, sets.front(), pods, store_, change)
                            : UpdateByName(workload, sets, pods, store_, change);
    change.note = UpdateNote(workload, fates, change);
  }
  return change;
}

}  // namespace cardroom::server
