// Who may be a victim.
#pragma once

#include <cstdint>
#include <string>

#include "core/view/request.h"

namespace cardroom {

// What keeps a resident from being the victim of one request.
enum class Protection : uint8_t {
  kNone,
  kLeaving,
  kPriority,
  kNotBorrowed,  // Its priority equals the request's, which reclaims, but not from it.
  kGuarantee,
  kOtherJob,  // The request may only replace members of its own gang.
  kDaemonSet,
  kMirror,
  kCardHolder,
  kPlaceholder,
  kTwoBudgets,
  kSlow,
  kUnreadable,
  kMarked,
  kJobMarked,
  kSystem,
  kCooldown,
  kTooYoung,
  kOtherQueue,
  kOtherNamespace,
  kPolicy,
  kSlowExit,
  kSpared,
};

// Does not look at Request::allowed_victims, which does not bind the rest of a group that goes whole.
Protection ProtectionOf(const Resident& resident, const Request& request);

// Whether only priority and Resident::guarded can protect a resident that is not leaving.
bool HasPlainRules(const Request& request);
// Whether only those and its team can.
bool HasPlainRulesButTeams(const Request& request);

// The highest priority that a victim may have.
int64_t HighestVictimPriority(const Request& request);

// For people, such as "it belongs to a DaemonSet".
std::string Describe(Protection protection, const Resident& resident, const Request& request);

}  // namespace cardroom
