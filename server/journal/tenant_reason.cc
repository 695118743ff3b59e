#include "server/journal/tenant_reason.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "adapters/documents/tenant_text.h"
#include "core/plan/reasons.h"

namespace cardroom::server {
namespace {

bool AwaitsOthers(const Plan& plan, std::string_view ns) {
  const auto other = [&](const PodPtr& pod) { return pod->ns != ns; };
  return std::ranges::any_of(plan.placements, [&](const Placement& placement) {
    return std::ranges::any_of(placement.awaited, other) ||
           std::ranges::any_of(placement.awaited_elsewhere, other);
  });
}

// In place of DescribeEvictions, for a plan that has victims outside `ns`.
std::string OwnEvictions(const Plan& plan, std::string_view ns) {
  Plan own;
  for (const Victim& victim : plan.victims) {
    if (victim.pod->ns != ns) continue;
    Victim& told = own.victims.emplace_back(victim);
    if (!documents::IsIn(told.group, ns)) told.group.clear();
    own.cost.highest_priority = static_cast<int32_t>(std::max<int64_t>(own.cost.ceiling(), victim.priority));
    own.cost.share += victim.share;
    own.cost.work_at_risk += victim.share * victim.minutes_at_risk;
  }
  if (own.victims.empty()) return "evicts pods of other namespaces";
  return InWords(DescribeEvictions(own)) + "; also evicts pods of other namespaces";
}

// An older release stored every name in a hold's reason.
bool NamesOthers(const std::string& text, std::string_view ns) {
  const std::vector<std::string> words = absl::StrSplit(text, ' ');
  return std::ranges::any_of(words, [&](const std::string& word) {
    return word.find('/') != word.npos && word.find('/') < word.find('.') && !documents::IsIn(word, ns);
  });
}

}  // namespace

std::string ReasonForTenant(const Plan& plan, std::string_view ns) {
  const bool evicts_others =
      std::ranges::any_of(plan.victims, [&](const Victim& victim) { return victim.pod->ns != ns; });
  Reasons reasons = plan.reasons;
  std::erase_if(reasons, [&](const Reason& reason) {
    return evicts_others &&
           (reason.code == "AT_RISK" || reason.code == "BREAKS_GROUP" || reason.code == "EXCEEDS_BUDGET");
  });
  for (Reason& reason : reasons) {
    if (reason.code == "EVICTS" && evicts_others) reason = {reason.code, "{}", {OwnEvictions(plan, ns)}};
    if (reason.code == "CONFLICTS" && evicts_others) reason.values = {"some of them"};
    if (reason.code == "WAITS" && AwaitsOthers(plan, ns)) reason.values = {"other pods"};
    if (reason.code == "RESTORED" && NamesOthers(reason.InWords(), ns))
      reason = {reason.code, "room is held for it from before a restart"};
  }
  return documents::WithoutOtherPods(InWords(reasons), ns);
}

std::string ReasonForHolder(Plan plan, std::string_view ns) {
  for (Reason& reason : plan.reasons) {
    if (reason.code == "NEEDS_APPROVAL") reason = {reason.code, "an operator has approved this"};
  }
  return ReasonForTenant(plan, ns);
}

}  // namespace cardroom::server
