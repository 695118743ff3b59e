#include "server/manifests/admitted_set.h"

#include <algorithm>

#include "core/base/status.h"
#include "server/admission/admission.h"
#include "server/manifests/cluster_objects.h"
#include "server/manifests/placed_alike.h"
#include "server/manifests/priorities.h"
#include "server/manifests/resource_tolerations.h"

namespace cardroom::server {
namespace {

// Such a pod skips the scheduler. Its kubelet checks only the node's room, labels and NoExecute taints.
void PinToNode(const std::string& node, Pod& pod, PendingSpec& pending) {
  pending.node_selector.requirements.push_back({std::string(kNodeNameField), Requirement::Op::kIn, {node}});
  pending.tolerations.push_back({.op = Toleration::Op::kExists, .effect = TaintEffect::kNoSchedule});
  pending.affinity.clear();
  pending.spread.clear();
  pending.extended_uses.clear();  // Only a scheduler makes a claim for them.
  pending.no_eviction = "it names its node, so no scheduler makes room for it";
  pod.terms.clear();
  pod.groups.clear();
}

void Adopt(const Pod& sibling, Json& pod) {
  Json& owner = pod["metadata"]["ownerReferences"][0];
  owner["name"] = sibling.controller.name;
  if (!sibling.owner.empty()) owner["uid"] = sibling.owner;
  for (const char* key : {"pod-template-hash", "controller-revision-hash"}) {
    if (const auto hash = sibling.labels.Get(key)) pod["metadata"]["labels"][key] = *hash;
  }
}

std::string_view PathIn(std::string_view message) { return message.substr(0, message.find(": ")); }

}  // namespace

absl::StatusOr<AdmittedSet> AdmittedSet::Admit(manifests::PodSet set, Trial& trial) {
  AdmittedSet admitted;
  admitted.set_ = std::move(set);
  Made& pod = admitted.set_.pod;
  admitted.names_class_ = !manifests::TextAt(pod.body, {"spec", "priorityClassName"}).empty();
  admitted.node_name_ = manifests::TextAt(pod.body, {"spec", "nodeName"});
  CARDROOM_RETURN_IF_ERROR(ResolvePriority(pod, trial));
  if (manifests::TextAt(pod.body, {"spec", "schedulerName"}).empty())
    pod.body["spec"]["schedulerName"] = "default-scheduler";
  CARDROOM_RETURN_IF_ERROR(admitted.CallWebhook(trial));
  AddResourceTolerations(admitted.sample_, pod.body, trial);
  return admitted;
}

// The pods differ in nothing that the webhook reads or writes, so it sees only the first.
absl::Status AdmittedSet::CallWebhook(Trial& trial) {
  const ManifestContext& context = trial.context;
  const auto first = [&] { return set_.PodAt(0, set_.name(0)); };
  const std::string text = first().dump();
  set_.pod.body["spec"].erase("nodeName");
  CARDROOM_ASSIGN(unpatched, ToPod(first(), context.converter));
  unpatched_requests_ = unpatched.requests;
  sample_ = std::move(unpatched);

  const absl::StatusOr<Admission> admission =
      AdmitPod(text, context.config, context.converter, trial.cluster.view().get());
  if (!admission.ok()) return set_.pod.Error(std::string(admission.status().message()));
  refusal_ = admission->refusal;
  if (admission->json_patch.empty()) return absl::OkStatus();
  try {
    set_.pod.body.patch_inplace(Json::parse(admission->json_patch));
  } catch (const Json::exception&) {
    return set_.pod.Error(
        "spec.containers: the webhook cannot add its defaults; put GPU resources in limits");
  }
  CARDROOM_ASSIGN(patched, ToPod(first(), context.converter));
  sample_ = std::move(patched);
  return absl::OkStatus();
}

absl::StatusOr<Pod> AdmittedSet::ToPod(const Json& body, const kube::Converter& converter) const {
  kube::Conversion conversion = manifests::Convert(body, converter);
  Pod& pod = std::get<Pod>(conversion.value);
  PendingSpec pending = *pod.pending;
  for (const std::string& warning : conversion.warnings) {
    const bool dialect_refuses = warning != pending.invalid && PathIn(warning) == PathIn(pending.invalid);
    if (!dialect_refuses) return set_.pod.Error(warning);
  }
  pending.invalid = set_.pod.Reworded(refused() ? refusal_ : pending.invalid);
  if (!pending.invalid.empty()) pending.gpu.clear();
  if (!node_name_.empty()) PinToNode(node_name_, pod, pending);
  pod.pending = std::make_shared<const PendingSpec>(std::move(pending));
  return std::move(pod);
}

bool AdmittedSet::Matches(const Pod& pod, const Store& store) const {
  if (pod.requests != sample_.requests && pod.requests != unpatched_requests_) return false;
  if (pod.priority_class != sample_.priority_class && (names_class_ || !pod.priority_class.empty()))
    return false;
  if (pod.job() != nullptr && sample_.job() != nullptr && pod.job()->size != sample_.job()->size)
    return false;
  return IsPlacedAlike(pod, sample_, store);
}

absl::StatusOr<Pod> AdmittedSet::MakePod(int64_t index, const std::string& name, const Pod* sibling,
                                         Trial& trial) const {
  Json body = set_.PodAt(index, name);
  if (sibling != nullptr) Adopt(*sibling, body);
  std::optional<Made> group;
  if (sample_.by_volcano && node_name_.empty()) group = manifests::JoinDefaultVolcanoGroup(set_, body);
  CARDROOM_ASSIGN(pod, ToPod(body, trial.context.converter));
  if (group && trial.cluster.store().GangSpecOf(pod) == nullptr)
    CARDROOM_RETURN_IF_ERROR(ApplyObject(*std::move(group), trial));
  return pod;
}

}  // namespace cardroom::server
