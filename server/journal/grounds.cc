#include "server/journal/grounds.h"

#include <algorithm>
#include <array>

namespace cardroom::server {
namespace {

constexpr std::array kChoiceNames = {"unknown", "proven",    "prompt",   "unproven",
                                     "kept",    "reclaimed", "inherited"};

const Reason* FindReason(const Plan& plan, std::string_view code) {
  const auto found = std::ranges::find(plan.reasons, code, &Reason::code);
  return found == plan.reasons.end() ? nullptr : &*found;
}

Choice ChoiceOf(const Plan& plan) {
  if (FindReason(plan, "RECLAIMS") != nullptr) return Choice::kReclaimed;
  if (FindReason(plan, "KEPT") != nullptr) return Choice::kKept;
  if (FindReason(plan, "NOT_PROVEN") != nullptr) return Choice::kUnproven;
  const Reason* proof = FindReason(plan, "PROVEN");
  if (proof == nullptr) return Choice::kUnknown;
  return proof->values.empty() ? Choice::kProven : Choice::kPrompt;  // Its value is the patience.
}

}  // namespace

Grounds GroundsOf(const Plan& plan) {
  return {.choice = ChoiceOf(plan),
          .approved = FindReason(plan, "NEEDS_APPROVAL") != nullptr,
          .over_budget = plan.cost.budget_violations > 0,
          .team = plan.reclaims_for};
}

const char* Name(Choice choice) { return kChoiceNames.at(static_cast<size_t>(choice)); }

Choice ChoiceNamed(std::string_view name) {
  const auto* found = std::ranges::find(kChoiceNames, name);
  return found == kChoiceNames.end() ? Choice::kUnknown : static_cast<Choice>(found - kChoiceNames.begin());
}

}  // namespace cardroom::server
