// Turns Kubernetes objects into core's model, one at a time, for snapshots, watches and RPCs alike.
// adapters/dialects/dialects.h makes a converter that knows every dialect.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "adapters/kube/dialect.h"
#include "adapters/kube/resource_names.h"
#include "adapters/kube/value.h"

namespace cardroom::documents {
struct Object;
}

namespace cardroom::kube {

// The node label that pins a dialect by its name, or keeps Cardroom off the node with "none".
inline constexpr std::string_view kDialectLabel = "cardroom.io/dialect";

// The node label that says whether its plugin refuses a container more than one replica of a shared card.
inline constexpr std::string_view kOneReplicaLabel = "cardroom.io/one-replica";

// The node annotation that becomes Node::rest.
inline constexpr std::string_view kRestAnnotation = "cardroom.io/rest";

// The type of the pod condition whose message becomes PendingSpec::stored_hold.
inline constexpr std::string_view kHoldCondition = "cardroom.io/Hold";
// Likewise for PendingSpec::stored_keep.
inline constexpr std::string_view kKeptCondition = "cardroom.io/Kept";

// The type of the pod condition that keeps a bound pod's allocation from its owner. It overrides the record.
inline constexpr std::string_view kAllocationCondition = "cardroom.io/Allocation";

// Without this finalizer, Kubernetes' controller does not free a ResourceClaim when its pods have gone.
inline constexpr std::string_view kClaimFinalizer = "resource.kubernetes.io/delete-protection";

// The annotation, set to "true", of the claim that a scheduler makes for a pod's extended resources.
inline constexpr std::string_view kExtendedClaimAnnotation = "resource.kubernetes.io/extended-resource-claim";

// Every DeviceClass stands for the extended resource that has its name after this.
inline constexpr std::string_view kClassResourcePrefix = "deviceclass.resource.kubernetes.io/";

// The variable in which torchrun finds its job's size, and the field at the top of a pod that stands for it
// in a snapshot, which holds no variables. An API server drops that field, so no tenant can write it.
inline constexpr std::string_view kNodeCountVariable = "PET_NNODES";
inline constexpr std::string_view kNodeCountField = "cardroom.io/node-count";

// All that is looked for in a scheduler's message on a pod: kube-scheduler's words for the rules that its
// preemption cannot meet where ours may, and those of koord-scheduler and of CapacityScheduling for a quota
// that is used up.
inline constexpr std::array<std::string_view, 3> kRuleRefusals = {
    "affinity rules", "topology spread constraints", "ReadWriteOncePod"};
inline constexpr std::array<std::string_view, 2> kQuotaRefusals = {"Insufficient quotas",
                                                                   "Insufficient non-preemptible quotas"};
inline constexpr std::array<std::string_view, 2> kCapacityRefusals = {
    "is more than Max", "total ElasticQuota used is more than min"};

// For jobs that die with one pod although they declare no gang, told by their pods' labels.
// Every member is essential, so that taking it costs the whole group, but for those in a spare role and the
// workers of an elastic torchrun job.
struct VictimGroupRule {
  std::string name;
  // Pods of one namespace that have all of these labels, with equal values, are one group.
  std::vector<std::string> labels;
  std::string role_label;
  std::vector<std::string> spare_roles;  // Values of `role_label`.

  bool operator==(const VictimGroupRule&) const = default;
};

// For Kubeflow's operators, LeaderWorkerSet, Ray and JobSet, on which Kubeflow Trainer builds.
std::vector<VictimGroupRule> DefaultVictimGroups();

// InvalidArgument names the first rule that is incomplete or has another's name.
absl::Status Validate(const std::vector<VictimGroupRule>& rules);

struct Options {
  // What a plain device plugin advertises whole GPUs as.
  std::string whole_gpu_resource = "nvidia.com/gpu";
  // What plain device plugins advertise beside that. A final "*" stands for any text.
  std::vector<std::string> counted_resources = {
      "nvidia.com/gpu.shared", "nvidia.com/mig-*", "amd.com/gpu",        "gpu.intel.com/i915",
      "gpu.intel.com/xe",      "habana.ai/gaudi",  "metax-tech.com/gpu", "enflame.com/gcu"};
  // Pods with one of these scheduler names preempt within their queue only.
  std::vector<std::string> volcano_schedulers = {"volcano"};
  // Only pods with one of these take their priority, queue and preemptibility from KAI's PodGroups.
  std::vector<std::string> koord_schedulers = {"koord-scheduler"};
  std::vector<std::string> capacity_schedulers;  // Those with scheduler-plugins' CapacityScheduling.
  std::vector<std::string> kai_schedulers = {"kai-scheduler", "runai-scheduler"};
  // The pods of these namespaces hold cards for other pods.
  std::vector<std::string> kai_reservation_namespaces = {"kai-resource-reservation", "runai-reservation"};
  // The first rule whose labels a pod has puts it into a victim group.
  std::vector<VictimGroupRule> victim_groups = DefaultVictimGroups();
  // Whether to read the objects of Dynamic Resource Allocation and what pods ask of it. If not, a pod's
  // claims are left to its scheduler.
  bool claims = true;
  // Whether to read ElasticQuotas as teams, and so those of scheduler-plugins at all.
  bool teams = true;
  // The DRA drivers whose devices are cards. A pattern with a dot or a "*" is a driver's name, in which a
  // final "*" stands for any text. Any other is a word that the name has between its dots and hyphens.
  std::vector<std::string> card_drivers = {"gpu", "vgpu", "tpu", "npu", "gaudi", "neuron", "ascend"};
};

bool IsCardDriver(const Options& options, std::string_view driver);

struct Conversion {
  Value value;  // Refers to none of the object's text.
  // Such as `Pod ml/a: spec.priority: expected ..., found "high"`. Safe to print.
  std::vector<std::string> warnings;

  bool ignored() const { return std::holds_alternative<std::monostate>(value); }
};

// Immutable, thread-safe and cheap to copy.
//
// Converting never fails. Unknown kinds and fields are ignored, and an unreadable field gives a warning
// and its most cautious meaning: a node takes no pods, a bound pod is charged all that it might hold, a
// pending pod is invalid, a budget allows nothing.
class Converter {
 public:
  // Where two dialects have equal evidence on a node, the earlier wins. There are at most kMaxDialectObjects.
  Converter(Options options, std::vector<std::shared_ptr<const Dialect>> dialects);

  // `object` comes from documents/snapshot.h, or is {element, kind, api_version} made by hand. An
  // empty api_version means the kind's usual one.
  Conversion Convert(const documents::Object& object) const;
  // Unless the object is ignored, then shows `inspect` its root, whose reader knows which fields were read.
  Conversion Convert(const documents::Object& object, absl::FunctionRef<void(const Field&)> inspect) const;

  // Every object in a YAML or JSON text of any shape that a snapshot may have. Ignored objects are
  // included, and the reader's own warnings come with one. InvalidArgument for broken syntax.
  absl::StatusOr<std::vector<Conversion>> ConvertText(std::string_view text) const;

  // One Pod or Node as YAML or JSON, with or without `kind` (schedulers send none). The value is of
  // that type. InvalidArgument for broken syntax, another kind, or a node without a name.
  absl::StatusOr<Conversion> ConvertPod(std::string_view text) const { return ConvertOne("Pod", text); }
  absl::StatusOr<Conversion> ConvertNode(std::string_view text) const { return ConvertOne("Node", text); }

  // A converter for pods that the webhook has yet to see: it assumes the counts that the webhook adds, and
  // gives every pod its `pending`, even one that names a node. Its pods do not belong in a cluster.
  Converter ForRequests() const;

  // A converter that also gives each running pod with a controller its Pod::replacement. That takes time and
  // memory, which a server does not spend.
  Converter WithReplacements() const;

  const Options& options() const;

  // What Convert does not ignore. A kind with several versions comes once for each, the preferred one first.
  std::vector<Kind> kinds() const;

  // The resources that make a pod a GPU pod, sorted. A final "*" stands for any text. The shim leaves a pod
  // that names none of them to its scheduler, without asking the server.
  std::vector<std::string> GpuResourceNames() const;
  ResourceRole RoleOf(std::string_view resource) const;

  // That of NVIDIA's cards. Null for kNoGpus and kPlainGpus, which have no record and no lock, and for one
  // that is not installed.
  const Dialect* dialect(DialectId id) const;

  // In the dialect of `allocation.inventory`. Empty for a plain node or an allocation without cards.
  Record WriteRecord(const Allocation& allocation) const;

 private:
  struct State;

  Converter Changed(absl::FunctionRef<void(State&)> change) const;
  absl::StatusOr<Conversion> ConvertOne(std::string_view kind, std::string_view text) const;

  std::shared_ptr<const State> state_;
};

}  // namespace cardroom::kube
