// Writes who a card's tenant is. Both functions return `out`.
#pragma once

#include "cardroom/v1/cluster.pb.h"
#include "core/view/node_state.h"
#include "server/rpc/messages.h"

namespace cardroom::server {

inline v1::Tenant* WriteTenant(const Resident& resident, v1::Tenant* out) {
  Write(*resident.pod, out->mutable_pod());
  out->set_priority(resident.priority);
  out->set_state(resident.leaving ? v1::TENANT_STATE_TERMINATING : v1::TENANT_STATE_RUNNING);
  out->set_doubted(resident.doubted);
  return out;
}

inline v1::Tenant* WriteTenant(const HeldRoom& held, v1::Tenant* out) {
  Write(*held.pod, out->mutable_pod());
  out->set_priority(held.priority);
  out->set_state(v1::TENANT_STATE_HELD);
  return out;
}

}  // namespace cardroom::server
