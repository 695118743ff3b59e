#include "server/manifests/new_pods.h"

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/apply.h"
#include "adapters/manifests/expand.h"
#include "core/base/status.h"
#include "server/manifests/claims.h"
#include "server/manifests/cluster_objects.h"
#include "server/manifests/existing_pods.h"
#include "server/manifests/request_quotas.h"

namespace cardroom::server {
namespace {

struct Rollout {
  manifests::Workload workload;  // Its sets have moved to `sets`.
  std::vector<AdmittedSet> sets;
  Change change;
};

// An autoscaler may own the number, and `kubectl apply` then leaves it alone.
absl::Status KeepReplicas(manifests::Workload& workload, ExistingPods& existing) {
  const int64_t replicas = std::max<int64_t>(existing.ReplicasOf(workload), 1);
  for (manifests::PodSet& set : workload.sets) {
    set.count *= replicas;
    if (set.count <= manifests::kMaxNewPods) continue;
    return workload.object->Error(
        absl::StrCat("with the replicas that it has, it describes more than the limit of ",
                     manifests::kMaxNewPods, " pods"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Rollout> PrepareRollout(manifests::Workload workload, ExistingPods& existing, Trial& trial) {
  if (workload.keeps_replicas) CARDROOM_RETURN_IF_ERROR(KeepReplicas(workload, existing));
  Rollout rollout{.workload = std::move(workload)};
  for (manifests::PodSet& set : std::exchange(rollout.workload.sets, {})) {
    CARDROOM_ASSIGN(admitted, AdmittedSet::Admit(std::move(set), trial));
    rollout.sets.push_back(std::move(admitted));
  }
  rollout.change = existing.ChangeFor(rollout.workload, rollout.sets);
  return rollout;
}

void NoteRollout(const Rollout& rollout, Trial& trial) {
  const auto note = [&](const std::string& text) {
    trial.remarks.notes.push_back(rollout.workload.object->Title() + " " + text);
  };
  if (!rollout.change.note.empty()) {
    note(rollout.change.note);
    if (rollout.change.created.empty()) return;
  }
  for (const std::string& text : rollout.workload.notes) note(text);
  for (const AdmittedSet& set : rollout.sets) {
    if (set.node_name().empty() || set.refused()) continue;
    note("names the node " + documents::Printable(set.node_name()) +
         ", so it skips the scheduler. The kubelet fails a pod for which there is no room.");
  }
}

class PodCreator {
 public:
  explicit PodCreator(Trial& trial)
      : trial_(trial),
        quotas_(trial.cluster.store(), trial.context.now, trial.remarks.warnings),
        claim_quotas_(trial.cluster.store()) {}

  absl::Status Create(Rollout& rollout) {
    if (rollout.change.created.empty()) return absl::OkStatus();
    for (Made& made : rollout.workload.objects)
      CARDROOM_RETURN_IF_ERROR(ApplyObject(std::move(made), trial_));
    for (const auto& [set, index] : rollout.change.created)
      CARDROOM_RETURN_IF_ERROR(CreatePod(rollout, rollout.sets[set], index));
    return absl::OkStatus();
  }

  absl::flat_hash_set<std::string> uids;

 private:
  // Empty if the pod must have a name that another has. One that has ended or is terminating gives way.
  std::string FreeName(const std::string& ns, const manifests::PodSet& set, int64_t index) {
    const std::string wanted = set.name(index);
    std::string name = wanted;
    while (const PodPtr holder = trial_.cluster.store().FindPod(ns, name)) {
      if (!set.random_names) return holder->deadline || holder->phase != PodPhase::kActive ? name : "";
      name = absl::StrCat(wanted, "-", ++clashes_);
    }
    return name;
  }

  absl::Status CreatePod(const Rollout& rollout, const AdmittedSet& admitted, int64_t index) {
    const manifests::Object& object = *rollout.workload.object;
    const manifests::PodSet& set = admitted.set();
    const std::string name = FreeName(object.ns, set, index);
    if (name.empty()) {
      trial_.remarks.warnings.push_back(absl::StrCat(object.Place(), ": it cannot create the pod ",
                                                     set.name(index), ", because another has that name"));
      return absl::OkStatus();
    }
    CARDROOM_ASSIGN(pod, admitted.MakePod(index, name, rollout.change.sibling.get(), trial_));
    pod.uid = "new/" + pod.Key();
    pod.created = trial_.context.now + absl::Microseconds(uids.size());
    if (!admitted.refused()) Refuse(WhyNotStarted(admitted, pod), pod);
    for (const Made& claim : set.ClaimsOf(name))
      CARDROOM_RETURN_IF_ERROR(AddClaim(claim, /*replaces=*/false, trial_));
    for (const Made& claim : set.EphemeralClaimsOf(name))
      CARDROOM_RETURN_IF_ERROR(AddClaim(claim, /*replaces=*/true, trial_));
    uids.insert(pod.uid);
    return kube::Apply(std::move(pod), trial_.cluster);
  }

  // Empty if only room can be in its way. It charges the pod to its quotas.
  std::string WhyNotStarted(const AdmittedSet& admitted, const Pod& pod) {
    if (std::string refusal = quotas_.Charge(pod); !refusal.empty()) return refusal;
    if (const std::string limit = claim_quotas_.Charge(pod); !limit.empty())
      return "the API server would not create its claims: " + limit;
    if (admitted.node_name().empty()) return "";
    for (const DeviceClaimRef& ref : pod.device_claims) {
      const DeviceClaimPtr claim = trial_.cluster.store().dra.FindClaim(pod.ns, ref.claim);
      if (claim != nullptr && claim->allocated) continue;
      return "it names its node, so no scheduler allocates its claim " + documents::Printable(ref.name) +
             " and the kubelet does not start it; use a nodeSelector instead";
    }
    return "";
  }

  static void Refuse(std::string refusal, Pod& pod) {
    if (refusal.empty()) return;
    PendingSpec pending = *pod.pending;
    pending.unsupported = std::move(refusal);
    pending.gpu.clear();
    pod.pending = std::make_shared<const PendingSpec>(std::move(pending));
  }

  Trial& trial_;
  RequestQuotas quotas_;
  ClaimQuotas claim_quotas_;
  int64_t clashes_ = 0;
};

}  // namespace

absl::StatusOr<absl::flat_hash_set<std::string>> RunControllers(std::vector<manifests::Workload> workloads,
                                                                Trial& trial) {
  trial.cluster.Publish(trial.context.now);
  ExistingPods existing(trial.cluster.store());
  std::vector<Rollout> rollouts;
  for (manifests::Workload& workload : workloads) {
    CARDROOM_ASSIGN(rollout, PrepareRollout(std::move(workload), existing, trial));
    NoteRollout(rollout, trial);
    rollouts.push_back(std::move(rollout));
  }
  for (const Rollout& rollout : rollouts) {
    for (const PodPtr& pod : rollout.change.removed) {
      trial.cluster.RemovePod(pod->ns, pod->name);
      trial.cluster.ReleaseClaimsOf(*pod);
    }
  }
  PodCreator creator(trial);
  for (Rollout& rollout : rollouts) CARDROOM_RETURN_IF_ERROR(creator.Create(rollout));
  return std::move(creator.uids);
}

}  // namespace cardroom::server
