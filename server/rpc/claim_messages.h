// Writes what ResourceClaims are given into the API's messages.
#pragma once

#include <string>
#include <string_view>

#include "cardroom/v1/types.pb.h"
#include "core/model/device_claim.h"

namespace cardroom::server {

// In the place of a dialect's name, where there are only claims or only DRA drivers' cards.
inline constexpr std::string_view kClaimsOnly = "dra";

void Write(const AllocatedDevice& device, v1::ClaimedDevice* out);
// `ns` is the pod's.
void Write(const ClaimGrant& grant, const std::string& ns, v1::ClaimAllocation* out);

}  // namespace cardroom::server
