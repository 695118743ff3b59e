#include "server/manifests/request_quotas.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"

namespace cardroom::server {
namespace {

std::vector<NamedAmount> QuotaAmountsOf(const Pod& pod) {
  const Resources& requests = pod.requests;
  std::vector<NamedAmount> amounts = {{"pods", 1},
                                      {"cpu", requests.cpu_millis},
                                      {"memory", requests.memory},
                                      {"ephemeral-storage", requests.ephemeral_storage}};
  std::ranges::copy(requests.extended, std::back_inserter(amounts));
  std::ranges::copy(requests.devices, std::back_inserter(amounts));
  std::erase_if(amounts, [](const NamedAmount& wanted) { return wanted.amount == 0; });
  return amounts;
}

void AddAmounts(const std::vector<NamedAmount>& amounts, std::map<std::string, int64_t, std::less<>>& sums) {
  for (const auto& [name, amount] : amounts) sums[name] = std::min(sums[name] + amount, 2 * kMaxAmount);
}

std::string AsQuantity(const std::string& resource, int64_t amount) {
  if (resource == "cpu") return amount % 1000 == 0 ? absl::StrCat(amount / 1000) : absl::StrCat(amount, "m");
  if (resource != "memory" && resource != "ephemeral-storage") return absl::StrCat(amount);
  for (const auto& [unit, suffix] : {std::pair(1024 * kMiB, "Gi"), std::pair(kMiB, "Mi")}) {
    if (amount > 0 && amount % unit == 0) return absl::StrCat(amount / unit, suffix);
  }
  return absl::StrCat(amount);
}

}  // namespace

RequestQuotas::Sums& RequestQuotas::UsedIn(const std::string& ns) {
  const auto [found, is_first] = used_.try_emplace(ns);
  if (!is_first) return found->second;
  for (const PodPtr& pod : store_.PodsIn(ns)) {
    const bool is_real = pod->kind != PodKind::kPlaceholder && pod->kind != PodKind::kRemnant;
    if (is_real && pod->phase == PodPhase::kActive && pod->deadline.value_or(now_) >= now_)
      AddAmounts(QuotaAmountsOf(*pod), found->second);
  }
  return found->second;
}

std::string RequestQuotas::Charge(const Pod& pod) {
  const auto quotas = store_.quotas.find(pod.ns);
  if (quotas == store_.quotas.end()) return "";
  for (const auto& [name, quota] : quotas->second) {
    if (!quota.limits_more || used_.contains(pod.ns)) continue;
    warnings_.push_back(documents::Printable(absl::StrCat(
        "ResourceQuota ", pod.ns, "/", name,
        " may refuse new pods: the plan leaves out quotas with scopes, and limits.cpu and its like")));
  }
  Sums& used = UsedIn(pod.ns);
  const std::vector<NamedAmount> amounts = QuotaAmountsOf(pod);
  for (const auto& [name, quota] : quotas->second) {
    for (const auto& [resource, most] : quota.requests) {
      const auto wanted = std::ranges::find(amounts, resource, &NamedAmount::name);
      if (wanted == amounts.end() || used[resource] + wanted->amount <= most) continue;
      return documents::Printable(absl::StrCat(
          "the API server would not create it: ResourceQuota ", pod.ns, "/", name, " limits ", resource,
          " to ", AsQuantity(resource, most), ", with ", AsQuantity(resource, used[resource]),
          " in use, and it asks for ", AsQuantity(resource, wanted->amount)));
    }
  }
  AddAmounts(amounts, used);
  return "";
}

}  // namespace cardroom::server
