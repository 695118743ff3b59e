// What may truthfully be said of how a plan's victims were chosen.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/model/decision.h"

namespace cardroom::server {

enum class Choice : uint8_t {
  kUnknown,    // The plan has ended, or an older release stored it.
  kProven,     // No plan is cheaper.
  kPrompt,     // None is, but for those that wait for a pod that is slow to leave.
  kUnproven,   // The search reached its limit.
  kKept,       // It was the cheapest when it was proposed.
  kReclaimed,  // The cheapest of the pods that Volcano offered from other queues.
  kInherited,  // The victim was chosen for a plan whose room this one took over.
};

struct Grounds {
  Choice choice = Choice::kUnknown;
  bool approved = false;
  bool over_budget = false;  // The search knew that the plan exceeds a disruption budget.
  std::string team;          // Plan::reclaims_for.

  auto operator<=>(const Grounds&) const = default;
};

// For a plan that a search of this process found, and that was committed.
Grounds GroundsOf(const Plan& plan);

// One word, as it is stored and audited.
const char* Name(Choice choice);
Choice ChoiceNamed(std::string_view name);  // kUnknown for any other word.

}  // namespace cardroom::server
