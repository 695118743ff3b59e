#include "adapters/manifests/expand.h"

#include <algorithm>

#include "adapters/manifests/expanders.h"
#include "core/base/status.h"

namespace cardroom::manifests {
namespace {

absl::StatusOr<Workload> ExpandOne(const Object& object, const Surroundings& surroundings) {
  const auto kind = std::ranges::find_if(WorkloadKinds(), [&](const WorkloadKind& known) {
    return known.name == object.kind && known.group == ApiGroup(object.api_version);
  });
  Workload workload{.object = &object};
  Reading reading(object.body);
  Expansion expansion{object, reading.root(), surroundings, workload};
  kind->expand(expansion);
  CARDROOM_RETURN_IF_ERROR(reading.StatusFor(object));
  CARDROOM_RETURN_IF_ERROR(expansion.status);
  if (object.generated_name) workload.mark.clear();
  return workload;
}

int64_t BytesOf(const std::vector<Made>& objects) {
  int64_t bytes = 0;
  for (const Made& made : objects) bytes += std::ssize(made.body.dump());
  return bytes;
}

class PodTally {
 public:
  absl::Status Add(const Workload& workload) {
    bytes_ += BytesOf(workload.objects);
    for (const PodSet& set : workload.sets) {
      if (set.count > kMaxNewPods - pods_) {
        return workload.object->Error(absl::StrCat("with its ", set.count,
                                                   " pods the files describe more than the limit of ",
                                                   kMaxNewPods, " pods"));
      }
      pods_ += set.count;
      const int64_t each = std::ssize(set.PodAt(0, set.name(0)).dump()) + BytesOf(set.claim_templates);
      bytes_ += std::max<int64_t>(set.count, 1) * each;
    }
    if (bytes_ <= kMaxNewPodBytes) return absl::OkStatus();
    return workload.object->Error(absl::StrCat(
        "with its pods, those of the files are larger than the limit of ", kMaxNewPodBytes >> 20, " MiB"));
  }

 private:
  int64_t pods_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

const std::vector<WorkloadKind>& WorkloadKinds() {
  static const std::vector<WorkloadKind> kKinds = {
      {"", "Pod", "spec=pod!", ExpandPod},
      {"apps", "Deployment", "spec=deployment!", ExpandDeployment},
      {"apps", "ReplicaSet", "spec=replicaSet!", ExpandReplicaSet},
      {"apps", "StatefulSet", "spec=statefulSet!", ExpandStatefulSet},
      {"batch", "Job", "spec=job!", ExpandJob},
      {"batch", "CronJob", "spec=cronJob!", ExpandCronJob},
      {"jobset.x-k8s.io", "JobSet", "spec=jobSet!", ExpandJobSet},
      {"leaderworkerset.x-k8s.io", "LeaderWorkerSet", "spec=leaderWorkerSet!", ExpandLeaderWorkerSet},
      {"batch.volcano.sh", "Job", "spec=volcanoJob!", ExpandVolcanoJob},
      {"kubeflow.org", "PyTorchJob", "spec=pytorchJob!", ExpandKubeflowJob},
      {"kubeflow.org", "TFJob", "spec=tfJob!", ExpandKubeflowJob},
      {"kubeflow.org", "XGBoostJob", "spec=xgboostJob!", ExpandKubeflowJob},
      {"kubeflow.org", "PaddleJob", "spec=paddleJob!", ExpandKubeflowJob},
      {"kubeflow.org", "JAXJob", "spec=jaxJob!", ExpandKubeflowJob},
      {"kubeflow.org", "MPIJob", "spec=mpiJob!", ExpandKubeflowJob},
      {"trainer.kubeflow.org", "TrainJob", "spec=trainJob!", ExpandTrainJob},
  };
  return kKinds;
}

absl::StatusOr<std::vector<Workload>> Expand(const std::vector<Object>& objects,
                                             const Surroundings& surroundings) {
  std::vector<Workload> workloads;
  PodTally tally;
  for (const Object& object : objects) {
    CARDROOM_ASSIGN(workload, ExpandOne(object, surroundings));
    CARDROOM_RETURN_IF_ERROR(tally.Add(workload));
    workloads.push_back(std::move(workload));
  }
  return workloads;
}

}  // namespace cardroom::manifests
