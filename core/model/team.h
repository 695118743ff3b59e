// Teams: what a quota promises one, and how a pod counts in it. docs/teams.md has the rules.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/gpu.h"

namespace cardroom {

inline constexpr int32_t kNoTeam = -1;
inline constexpr int32_t kNoVendor = -1;

// One card, in the unit of a team's amounts. GPU shares would not do: they are rounded up, so the pods that
// fill one card would come to more than a card.
inline constexpr int64_t kTeamCard = 5'040'000;
// Amounts are rounded down instead. A team may lose this much more than it seems to have borrowed.
inline constexpr int64_t kTeamRounding = 1000;

// That part of `of`, rounded down.
int64_t TeamAmountOf(int64_t part, int64_t whole, int64_t of = kTeamCard);

// Such as "1.5 cards", to the nearest thousandth.
std::string FormatTeamAmount(int64_t amount);

// Whose cards a resource or a DRA driver stands for: "amd.com" for both amd.com/gpu and gpu.amd.com.
std::string_view VendorOf(std::string_view name);

// An ElasticQuota of either kind, as the team that it declares.
struct TeamQuota {
  std::string object;  // "namespace/name".
  bool of_koordinator = false;
  std::string team;                     // Empty if the object declares none.
  std::string parent;                   // Empty at the top.
  std::vector<std::string> namespaces;  // Whose pods are in it unless they name another.
  // By vendor, in thousandths of a card. A vendor that is left out has no guarantee, or no limit.
  std::vector<NamedAmount> min;
  std::vector<NamedAmount> max;
  // Of scheduler-plugins' kind: both lists as they are stated, with CPU in thousandths.
  std::vector<NamedAmount> stated_min;
  std::vector<NamedAmount> stated_max;
  std::string problem;  // If set the object is malformed. Names the field, and is safe to print.

  bool operator==(const TeamQuota&) const = default;
};

// How a pod counts. Teams and vendors are positions in the view's TeamTree.
struct TeamUse {
  int32_t team = kNoTeam;
  int32_t cards = 0;           // In units of kTeamCard.
  int16_t vendor = kNoVendor;  // Also where no quota names the vendor of its cards.
  bool asks = false;           // It is a member of the request, and neither runs nor holds room.
  bool shares = false;         // Other pods have a claim of its too, so its leaving frees no quota.

  int64_t amount() const { return vendor == kNoVendor ? 0 : cards; }
  bool operator==(const TeamUse&) const = default;
};

}  // namespace cardroom
