#include "server/manifests/device_objects.h"

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/apply.h"
#include "core/base/text.h"

namespace cardroom::server {
namespace {

// One that exists keeps its allocation, and an API server lets nobody change its spec.
absl::Status AddDeviceClaim(const Made& made, const DeviceClaim& claim, Trial& trial) {
  const auto warn = [&](const std::string& text) { trial.remarks.warnings.push_back(made.Located(text)); };
  if (const DeviceClaimPtr old = trial.cluster.store().dra.FindClaim(claim.ns, claim.name)) {
    if (old->spec != claim.spec)
      warn("spec: the claim exists with another, which cannot be changed; the plan keeps that");
    return absl::OkStatus();
  }
  const std::string limit = trial.claim_quotas.Charge(claim);
  if (limit.empty()) return kube::Apply(DeviceObject(claim), trial.cluster);
  warn("spec: the API server would not create it: " + limit);
  return absl::OkStatus();
}

std::string WhyUnused(const DeviceSlice& slice, const Store& store) {
  if (!slice.node.empty() && !store.nodes.contains(slice.node))
    return "spec.nodeName: neither the cluster nor the files have a Node " + documents::Quoted(slice.node);
  const std::vector<DeviceSlicePtr> pool = store.dra.CurrentSlicesOf(PoolOf(slice));
  if (pool.front()->generation != slice.generation)
    return absl::StrCat("spec.pool.generation: the pool is at ", pool.front()->generation);
  if (std::ssize(pool) == slice.slice_count) return "";
  return absl::StrCat("spec.pool.resourceSliceCount: is ", slice.slice_count, ", but the pool would have ",
                      Counted(std::ssize(pool), "slice"), " of this generation");
}

}  // namespace

absl::Status AddDeviceObject(const Made& made, DeviceObject object, Trial& trial) {
  if (const auto* claim = std::get_if<DeviceClaim>(&object)) return AddDeviceClaim(made, *claim, trial);
  const auto* rule = std::get_if<DeviceTaintRule>(&object);
  if (rule != nullptr && rule->taint.effect == TaintEffect::kNoExecute) {
    trial.remarks.warnings.push_back(
        made.Located("spec.taint: the plan leaves in place the pods that a NoExecute taint would evict"));
  }
  return kube::Apply(std::move(object), trial.cluster);
}

void CheckSlice(const manifests::Object& object, Trial& trial) {
  const Store& store = trial.cluster.store();
  const DeviceSlicePtr slice = store.dra.FindSlice(object.name);
  if (slice == nullptr) return;
  if (const std::string why = WhyUnused(*slice, store); !why.empty())
    trial.remarks.warnings.push_back(
        absl::StrCat(object.Place(), ": ", why, ", so its devices are not used"));
}

}  // namespace cardroom::server
