// The rules that put pods into victim groups.
#include <algorithm>
#include <set>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

// The values of the rule's labels, joined by slashes, if the pod has them all.
std::optional<std::string> GroupName(const Pod& pod, const VictimGroupRule& rule) {
  std::string name;
  for (const std::string& key : rule.labels) {
    const std::string_view value = pod.labels.Get(key).value_or("");
    if (value.empty()) return std::nullopt;
    name.append(name.empty() ? "" : "/").append(value);
  }
  return name;
}

// torchrun's PET_NNODES is a number or, for an elastic job, a range "least:most". Kubeflow sets it.
std::vector<std::string_view> NodeCount(const PodView& view) {
  if (const Field saved = view.root[kNodeCountField]; saved.present()) return Split(saved.Text(), ':');
  for (const ContainerView& container : view.containers) {
    for (const Field& variable : container.spec["env"].Items()) {
      if (variable["name"].Text() == kNodeCountVariable) return Split(variable["value"].Text(), ':');
    }
  }
  return {};
}

// A LeaderWorkerSet may create its workers only once their leader runs, so the leader does not tell.
std::optional<int32_t> WorkersOfLeader(const PodView& view) {
  if (view.labels["leaderworkerset.sigs.k8s.io/worker-index"].Text() == "0") return std::nullopt;
  const std::optional<int32_t> size = ParseCount(view.annotations["leaderworkerset.sigs.k8s.io/size"].Text());
  return size > 0 ? std::optional(*size - 1) : std::nullopt;
}

// An elastic job ends with the pod that hosts its rendezvous: the master, or the first worker.
bool HostsRendezvous(const Labels& labels) {
  return labels.Get("training.kubeflow.org/job-role") == "master" ||
         labels.Get("training.kubeflow.org/replica-index") == "0" ||
         labels.Get("batch.kubernetes.io/job-completion-index") == "0" ||
         labels.Get("leaderworkerset.sigs.k8s.io/worker-index") == "0";
}

}  // namespace

std::vector<VictimGroupRule> DefaultVictimGroups() {
  return {
      {"kubeflow", {"training.kubeflow.org/job-name"}, "training.kubeflow.org/replica-type", {"evaluator"}},
      {"leaderworkerset", {"leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"}},
      {"ray", {"ray.io/cluster"}, "ray.io/node-type", {"worker", "redis-cleanup"}},
      {"jobset", {"jobset.sigs.k8s.io/jobset-name"}},
  };
}

absl::Status Validate(const std::vector<VictimGroupRule>& rules) {
  std::set<std::string_view> names;
  for (const VictimGroupRule& rule : rules) {
    const auto refuse = [&](const char* problem) {
      return absl::InvalidArgumentError("the victim group " + documents::Quoted(rule.name) + problem);
    };
    if (rule.name.empty() || !names.insert(rule.name).second) return refuse(" needs a name of its own");
    if (rule.labels.empty() || std::ranges::count(rule.labels, "") > 0)
      return refuse(" needs labels, and none may be empty");
    if (rule.role_label.empty() != rule.spare_roles.empty())
      return refuse(" needs both a role label and spare roles, or neither");
  }
  return absl::OkStatus();
}

std::optional<Membership> ReadVictimGroup(const PodView& view, const Pod& pod,
                                          const std::vector<VictimGroupRule>& rules) {
  for (const VictimGroupRule& rule : rules) {
    const std::optional<std::string> name = GroupName(pod, rule);
    if (!name) continue;
    const std::optional<std::string_view> role = pod.labels.Get(rule.role_label);
    const bool spare = role && std::ranges::count(rule.spare_roles, *role) > 0;
    const std::vector<std::string_view> nodes = NodeCount(view);
    const std::optional<int32_t> least = nodes.size() == 2 ? ParseCount(nodes.front()) : std::nullopt;
    const std::optional<int32_t> size = nodes.size() == 1 ? ParseCount(nodes.front()) : std::nullopt;
    return Membership{
        .key = GroupKey("labels/" + rule.name, pod.ns, *name),
        .name = pod.ns + "/" + *name,
        .victim_group = true,
        .essential = !spare && (!least || HostsRendezvous(pod.labels)),
        .least_peers = least.value_or(0),
        .size =
            (pod.labels.Get("leaderworkerset.sigs.k8s.io/name") ? WorkersOfLeader(view) : size).value_or(0)};
  }
  return std::nullopt;
}

}  // namespace cardroom::kube
