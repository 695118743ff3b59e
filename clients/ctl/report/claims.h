// The claims and the devices of Dynamic Resource Allocation in words, for the terminal and for the page.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cardroom/v1/cluster.pb.h"

namespace cardroom::report {

// Whether it is a DRA driver's card whose memory says nothing of how full it is. It is then shown in percent.
bool IsShownInPercent(const v1::Card& card);
int64_t InPercent(const v1::CardAmount& amount);  // Rounded up.

// Its pod's "namespace/name", or else its claim's with a remark.
std::string TenantName(const v1::Tenant& tenant);

// "claim pair, shared by 2 pods", or nothing. With `brief`, a claim that is simply its pod's is not named.
std::string ClaimFacts(const v1::Card& card, const v1::Tenant& tenant, bool brief);

// "2 devices of dra.net, 1 in use".
std::string OtherDevicesText(const v1::OtherDevices& devices);

// "gpu-1", or "hami-gpu-0 (cores 20, memory 12Gi)", for each device. With several claims, each device says
// which it is for.
std::vector<std::string> ClaimsInShort(const v1::Placement& placement);

// "ml/a-gpu-x7k2p gets gpu.nvidia.com/n1/gpu-1 for its request gpu".
std::string ClaimInFull(const v1::ClaimAllocation& claim);

// What a claim's device has of the card, in MiB or percent as the card is shown, and 0 if that is not known.
// Nothing if it is not of that card.
std::optional<int64_t> SizeOn(const v1::Card& card, const v1::ClaimedDevice& device);

}  // namespace cardroom::report
