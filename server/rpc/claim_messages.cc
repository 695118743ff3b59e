#include "server/rpc/claim_messages.h"

#include "core/model/device_slice.h"

namespace cardroom::server {

void Write(const AllocatedDevice& device, v1::ClaimedDevice* out) {
  out->set_request(device.request);
  out->set_driver(device.driver);
  out->set_pool(device.pool);
  out->set_device(device.device);
  out->set_admin_access(device.admin);
  out->set_shared(device.shared);
  for (const NamedAmount& consumed : device.consumed)
    (*out->mutable_consumed_capacity())[consumed.name] = AsQuantity(consumed.amount);
}

void Write(const ClaimGrant& grant, const std::string& ns, v1::ClaimAllocation* out) {
  out->set_pod_claim(grant.ref);
  if (!grant.claim.empty()) out->set_claim(ns + "/" + grant.claim);
  out->set_claim_uid(grant.uid);
  for (const AllocatedDevice& device : grant.devices) Write(device, out->add_devices());
  for (const ExtendedMapping& mapping : grant.mappings) {
    v1::ExtendedResourceMapping* written = out->add_extended_resources();
    written->set_container(mapping.container);
    written->set_resource(mapping.resource);
    written->set_request(mapping.request);
    written->set_device_class(mapping.device_class);
  }
}

}  // namespace cardroom::server
