// What a ResourceClaim was given, and who keeps it.
#include <algorithm>

#include "adapters/kube/device_readers.h"
#include "adapters/kube/selectors.h"

namespace cardroom::kube {
namespace {

// A hand-written claim that states no finalizers has the usual one.
void ReadClaimMetadata(const Field& object, DeviceClaim& claim) {
  const Field metadata = object["metadata"];
  claim.uid = metadata["uid"].String();
  if (claim.uid.empty()) claim.uid = claim.Key();
  for (const Field& owner : metadata["ownerReferences"].Items()) {
    if (owner["controller"].Bool().value_or(false) && owner["kind"].Text() == "Pod")
      claim.owner = owner["uid"].String();
  }
  claim.extended = metadata["annotations"][kExtendedClaimAnnotation].Text() == "true";
  claim.deleting = metadata["deletionTimestamp"].present();
  const Field finalizers = metadata["finalizers"];
  claim.finalizer = finalizers.present() ? std::ranges::count(finalizers.Strings(), kClaimFinalizer) > 0
                                         : !IsServed(object);
}

// One with an unreadable amount takes the whole device. A hand-written share needs no shareID.
AllocatedDevice ReadAllocatedDevice(const Field& object, const Field& result) {
  AllocatedDevice device{.request = result["request"].String(),
                         .driver = ReadRequiredName(result["driver"]),
                         .pool = ReadRequiredName(result["pool"]),
                         .device = ReadRequiredName(result["device"]),
                         .admin = result["adminAccess"].Bool().value_or(false)};
  if (result["shareID"].Text().empty() && (!result["consumedCapacity"].present() || IsServed(object)))
    return device;
  device.shared = !result.reader().FirstWarningOf([&] {
    for (const Field& amount : result["consumedCapacity"].Members())
      device.consumed.push_back({std::string(amount.key()), ReadDeviceAmount(amount, kMaxDeviceAmount + 1)});
  });
  if (!device.shared) device.consumed.clear();
  std::ranges::sort(device.consumed, {}, &NamedAmount::name);
  return device;
}

void ReadClaimAllocation(const Field& object, DeviceClaim& claim) {
  const Field status = object["status"];
  const auto problem = status.reader().FirstWarningOf([&] {
    const Field allocation = status["allocation"];
    claim.allocated = allocation.present();
    const std::vector<Field> results = allocation["devices"]["results"].Items();
    claim.devices.reserve(results.size());
    for (const Field& result : results) {
      claim.devices.push_back(ReadAllocatedDevice(object, result));
      if (!result["bindingConditions"].Items().empty())
        claim.unserved = "its allocation has binding conditions";
    }
    claim.nodes = ReadNodeTerms(allocation["nodeSelector"]);
  });
  if (!problem) return;
  claim.allocated = true;
  claim.unserved = "its allocation is unreadable: " + *problem;
}

// An entry without a UID means the pod of that name that has none either. One that is unreadable is no pod.
void ReadConsumers(const Field& status, DeviceClaim& claim) {
  const auto problem = status.reader().FirstWarningOf([&] {
    for (const Field& consumer : status["reservedFor"].Items()) {
      const std::string_view resource = consumer["resource"].Text();
      if (!consumer["apiGroup"].Text().empty() || (!resource.empty() && resource != "pods")) {
        claim.other_consumers = true;
      } else if (const std::string_view uid = consumer["uid"].Text(); !uid.empty()) {
        claim.pods.emplace_back(uid);
      } else {
        claim.pods.push_back(claim.ns + "/" + ReadRequiredName(consumer["name"]));
      }
    }
  });
  if (problem) claim.other_consumers = true;
}

}  // namespace

DeviceClaim ReadDeviceClaimState(const Field& object) {
  DeviceClaim claim{.ns = NamespaceOf(object), .name = object["metadata"]["name"].String()};
  ReadClaimAllocation(object, claim);
  ReadConsumers(object["status"], claim);
  ReadClaimMetadata(object, claim);
  return claim;
}

}  // namespace cardroom::kube
