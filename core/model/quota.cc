#include "core/model/quota.h"

#include <algorithm>

namespace cardroom {
namespace {

// Absurd requests are cut to this, so that they can be added up.
constexpr int64_t kMostOfOnePod = int64_t{1} << 46;

int64_t Requested(const Resources& requests, std::string_view resource) {
  if (resource == "cpu") return requests.cpu_millis;
  if (resource == "memory") return requests.memory;
  if (resource == "ephemeral-storage") return requests.ephemeral_storage;
  for (const auto* list : {&requests.devices, &requests.extended}) {
    const auto found = std::ranges::find(*list, resource, &NamedAmount::name);
    if (found != list->end()) return found->amount;
  }
  return 0;
}

}  // namespace

int64_t QuotaLimit::AmountOf(const Pod& pod, const QuotaUse& use) const {
  if (of_team()) {
    const bool counts = use.team.team >= account && use.team.team < end && use.team.vendor == vendor;
    return counts && (use.team.asks || (kind == QuotaKind::kTeamMax && !use.team.shares)) ? use.team.amount()
                                                                                          : 0;
  }
  if (end > 0) {  // A parent among Koordinator's quotas.
    const bool counts = use.team.team >= account && use.team.team < end;
    return counts ? std::min(Requested(pod.requests, resource), kMostOfOnePod) : 0;
  }
  if (kind == QuotaKind::kPooled ? use.account(QuotaKind::kCapacity) == kNoAccount
                                 : use.account(kind) != account)
    return 0;
  if (kind == QuotaKind::kNamespace) {
    if (pod.CardFamily() != family) return 0;
    return resource == kCardCoresQuota ? use.cards.cores : std::min(use.cards.memory, kMostOfOnePod);
  }
  if (kind == QuotaKind::kQueue && resource == "pods") return 1;
  return std::min(Requested(pod.requests, resource), kMostOfOnePod);
}

}  // namespace cardroom
