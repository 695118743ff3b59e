#include "clients/ctl/report/claims.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "adapters/kube/quantity.h"
#include "core/base/text.h"

namespace cardroom::report {
namespace {

std::string LastPart(const std::string& name) { return name.substr(name.rfind('/') + 1); }

std::string DeviceId(const v1::ClaimedDevice& device) {
  return absl::StrCat(device.driver(), "/", device.pool(), "/", device.device());
}

// " (cores 20, memory 12Gi)", or nothing for a device that the claim has alone.
std::string Terms(const v1::ClaimedDevice& device) {
  if (device.admin_access()) return " (admin access)";
  if (!device.shared()) return "";
  const std::map<std::string, std::string> sorted(device.consumed_capacity().begin(),
                                                  device.consumed_capacity().end());
  return " (" + (sorted.empty() ? "shared" : absl::StrJoin(sorted, ", ", absl::PairFormatter(" "))) + ")";
}

int64_t ConsumedMemory(const v1::ClaimedDevice& device) {
  for (const auto& [key, text] : device.consumed_capacity()) {
    if (LastPart(key) == "memory") return kube::ParseQuantity(text).value_or(kube::Quantity{}).value;
  }
  return 0;
}

}  // namespace

bool IsShownInPercent(const v1::Card& card) {
  const bool taken = card.used().share_millis() > 0 || card.held().share_millis() > 0;
  const bool by_memory = card.used().memory_bytes() > 0 || card.held().memory_bytes() > 0;
  return !card.driver().empty() && (card.capacity().memory_bytes() == 0 || (taken && !by_memory));
}

int64_t InPercent(const v1::CardAmount& amount) { return (amount.share_millis() + 9) / 10; }

std::string TenantName(const v1::Tenant& tenant) {
  return tenant.has_pod() ? tenant.pod().name() : tenant.claim().name() + " (a claim with no pod here)";
}

std::string ClaimFacts(const v1::Card& card, const v1::Tenant& tenant, bool brief) {
  if (!tenant.has_claim()) return "";
  const v1::TenantClaim& claim = tenant.claim();
  std::vector<std::string> facts;
  for (const v1::ClaimedDevice& device : claim.devices()) {
    if (device.admin_access()) facts.emplace_back("admin access");
    // An instance names the partition already.
    if (!card.partitions().empty() && (!brief || tenant.instances().empty()))
      facts.push_back(device.device());
  }
  const bool remarkable = claim.pod_count() > 1 || claim.fixed();
  if (tenant.has_pod() && !claim.name().empty() && (remarkable || !brief))
    facts.push_back("claim " + LastPart(claim.name()));
  if (claim.pod_count() > 1) facts.push_back("shared by " + Counted(claim.pod_count(), "pod"));
  if (claim.fixed()) facts.emplace_back("no eviction frees it");
  return absl::StrJoin(facts, ", ");
}

std::string OtherDevicesText(const v1::OtherDevices& devices) {
  return absl::StrCat(
      Counted(devices.device_count(), "device"), " of ", devices.driver(), ", ", devices.used_count(),
      " in use",
      devices.unusable_count() > 0 ? absl::StrCat(", ", devices.unusable_count(), " unusable") : "");
}

std::vector<std::string> ClaimsInShort(const v1::Placement& placement) {
  std::vector<std::string> names;
  for (const v1::ClaimAllocation& claim : placement.claims()) {
    const bool named = placement.claims_size() > 1 && !claim.pod_claim().empty();
    for (const v1::ClaimedDevice& device : claim.devices())
      names.push_back(device.device() + Terms(device) + (named ? " for " + claim.pod_claim() : ""));
  }
  return names;
}

std::string ClaimInFull(const v1::ClaimAllocation& claim) {
  std::vector<std::string> devices;
  for (const v1::ClaimedDevice& device : claim.devices())
    devices.push_back(DeviceId(device) + Terms(device) + " for its request " + device.request());
  const std::string name = !claim.claim().empty()      ? claim.claim()
                           : claim.pod_claim().empty() ? "a new claim for extended resources"
                                                       : "a new claim for " + claim.pod_claim();
  return name + " gets " + (devices.empty() ? "no device" : absl::StrJoin(devices, ", "));
}

std::optional<int64_t> SizeOn(const v1::Card& card, const v1::ClaimedDevice& device) {
  v1::CardAmount amount = card.capacity();
  if (card.partitions().empty()) {
    if (card.id() != DeviceId(device)) return std::nullopt;
  } else {
    const auto partition = std::ranges::find(card.partitions(), device.device(), &v1::CardPartition::device);
    if (partition == card.partitions().end() ||
        !card.id().starts_with(device.driver() + "/" + device.pool() + "/"))
      return std::nullopt;
    amount.set_memory_bytes(partition->memory_bytes());
    amount.set_share_millis(partition->share_millis());
  }
  if (device.admin_access()) return 0;
  if (IsShownInPercent(card)) return device.shared() ? 0 : InPercent(amount);
  return (device.shared() ? ConsumedMemory(device) : amount.memory_bytes()) >> 20;
}

}  // namespace cardroom::report
