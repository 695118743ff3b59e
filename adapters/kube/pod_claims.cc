// What a pod asks of Dynamic Resource Allocation, by claims or by extended resources.
#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"

namespace cardroom::kube {
namespace {

constexpr std::string_view kNotUnderVolcano =
    "it asks for DRA devices, which Cardroom does not serve under Volcano; set its schedulerName to that "
    "of a kube-scheduler or koord-scheduler that calls Cardroom";

bool IsExtendedResource(std::string_view name) {
  if (name.starts_with(kClassResourcePrefix)) return true;
  return name.find('/') != std::string_view::npos && name.find("kubernetes.io/") == std::string_view::npos;
}

std::vector<ExtendedUse> ReadExtendedUses(const PodView& view) {
  std::vector<ExtendedUse> uses;
  for (const auto& [name, total] : view.requests) {
    if (total == 0 || !IsExtendedResource(name)) continue;
    for (const ContainerView& container : view.containers) {
      const Field amount = container.Resource(name);
      const int64_t count = amount.present() ? amount.Amount().value_or(Quantity{kTooMuch}).value : 0;
      if (count > 0)
        uses.push_back(
            {container.spec["name"].String(), container.position, container.kind, std::string(name), count});
    }
  }
  std::ranges::stable_sort(uses, {}, &ExtendedUse::position);
  return uses;
}

// Unset if its status says that it needs no claim.
std::optional<DeviceClaimRef> ReadClaimRef(const Field& entry, const std::vector<Field>& statuses) {
  DeviceClaimRef ref{.name = entry["name"].String(),
                     .claim = entry["resourceClaimName"].String(),
                     .from_template = entry["resourceClaimTemplateName"].String()};
  if (!ref.claim.empty() && !ref.from_template.empty())
    entry.Warn("expected exactly one of resourceClaimName and resourceClaimTemplateName");
  // Snapshots that were saved without claims have only one of the two names, and never the template's.
  if (ref.name.empty()) ref.name = ref.claim;
  if (ref.claim.empty() && ref.from_template.empty()) ref.from_template = ref.name;
  if (ref.name.empty()) entry["name"].WarnExpected("a name");
  if (!ref.claim.empty()) return ref;
  const auto status =
      std::ranges::find_if(statuses, [&](const Field& one) { return one["name"].Text() == ref.name; });
  if (status == statuses.end()) return ref;
  ref.claim = (*status)["resourceClaimName"].String();
  return ref.claim.empty() ? std::nullopt : std::optional(std::move(ref));
}

std::vector<DeviceClaimRef> ReadClaimRefs(const PodView& view) {
  constexpr size_t kMaxClaimsPerPod = 256;
  const Field list = view.spec["resourceClaims"];
  const std::vector<Field> entries = list.Items();
  if (entries.empty()) return {};
  const std::vector<Field> statuses = view.status["resourceClaimStatuses"].Items();
  if (std::max(entries.size(), statuses.size()) > kMaxClaimsPerPod) {
    list.Warn("more than the limit of " + std::to_string(kMaxClaimsPerPod) + " claims");
    return {};
  }
  std::vector<DeviceClaimRef> refs;
  for (const Field& entry : entries) {
    std::optional<DeviceClaimRef> ref = ReadClaimRef(entry, statuses);
    if (!ref || ref->name.empty()) continue;
    if (std::ranges::count(refs, ref->name, &DeviceClaimRef::name) > 0)
      entry["name"].Warn("an earlier claim has this name");
    refs.push_back(*std::move(ref));
  }
  return refs;
}

void LeaveClaimsToScheduler(const PodView& view, PendingSpec& pending) {
  for (const Field& claim : view.spec["resourceClaims"].Items()) {
    const Field name = claim["resourceClaimName"].present() ? claim["resourceClaimName"] : claim["name"];
    pending.unmodelled.push_back("resource claim " + documents::Printable(name.Text()));
  }
}

// Beside cards that Cardroom gives out, Volcano's own plugin allocates the claims, as it does while they are
// not served.
void ReadClaimsUnderVolcano(const PodView& view, PendingSpec& pending) {
  const bool names_class = std::ranges::any_of(view.requests, [](const auto& request) {
    return request.second > 0 && request.first.starts_with(kClassResourcePrefix);
  });
  if (!names_class && (pending.WantsCards() || ReadClaimRefs(view).empty()))
    return LeaveClaimsToScheduler(view, pending);
  pending.unsupported = kNotUnderVolcano;
  pending.gpu.clear();
}

}  // namespace

void ReadClaimDemand(const PodView& view, const Pod& pod, const Context& context, PendingSpec& pending) {
  if (!context.options.claims) return LeaveClaimsToScheduler(view, pending);
  if (pod.by_volcano) return ReadClaimsUnderVolcano(view, pending);
  const auto problem =
      view.root.reader().FirstWarningOf([&] { pending.claims_devices = !ReadClaimRefs(view).empty(); });
  if (problem && pending.invalid.empty()) pending.invalid = *problem;
  pending.extended_uses = ReadExtendedUses(view);
}

std::vector<DeviceClaimRef> ReadDeviceClaims(const PodView& view, const Pod& pod) {
  if (pod.pending != nullptr && !pod.pending->claims_devices) return {};
  std::vector<DeviceClaimRef> refs = ReadClaimRefs(view);
  if (pod.pending == nullptr) {
    const std::string_view claim = view.status["extendedResourceClaimStatus"]["resourceClaimName"].Text();
    if (!claim.empty()) refs.push_back({.claim = std::string(claim)});
    return refs;
  }
  // No controller makes the claims of a pod that no API server has.
  for (DeviceClaimRef& ref : refs) ref.anticipated = ref.claim.empty() && !view.served();
  return refs;
}

std::optional<PodView> WithoutClaimedResources(const PodView& view) {
  const std::vector<Field> mappings = view.status["extendedResourceClaimStatus"]["requestMappings"].Items();
  if (mappings.empty()) return std::nullopt;
  PodView rest = view;
  for (const Field& mapping : mappings) rest.requests.erase(mapping["resourceName"].Text());
  return rest;
}

}  // namespace cardroom::kube
