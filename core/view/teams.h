// The teams of a cluster, and what each has of every vendor's cards.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/view/node_state.h"

namespace cardroom {

struct Team {
  std::string name;
  std::string object;  // "namespace/name" of its ElasticQuota.
  int32_t parent = kNoTeam;
  int32_t end = 0;  // The teams below it follow it, up to this position.
  // If set, its quota or one above it is malformed or contradictory. Names the object, and is safe to print.
  std::string problem;
  // By vendor, in units of kTeamCard.
  std::vector<int64_t> min;
  std::vector<std::optional<int64_t>> max;

  bool operator==(const Team&) const = default;
};

// Of one vendor's cards, for a team with those below it, in units of kTeamCard.
struct TeamTally {
  int64_t running = 0;
  int64_t leaving = 0;  // Terminating, or claimed by a plan.
  int64_t held = 0;

  int64_t kept() const { return running + held; }
};

struct TeamTree {
  std::vector<Team> teams;           // Each before those below it, and otherwise by name.
  std::vector<std::string> vendors;  // Those that some quota names, in order.
  absl::flat_hash_map<std::string, int32_t> by_namespace;
  absl::flat_hash_map<std::string, int32_t> by_label;  // Those that a pod may name.

  int32_t TeamOf(const Pod& pod) const;
  int32_t FindVendor(std::string_view name) const;  // Or kNoVendor.
  // How the pod counts with that amount. `driver` is that of the cards of its claims, if it has any.
  TeamUse UseOf(const Pod& pod, int32_t team, int64_t amount, std::string_view driver) const;

  // Whether `inner` is `outer` or below it. Every pod is within kNoTeam.
  bool Contains(int32_t outer, int32_t inner) const {
    return outer == kNoTeam || (inner >= outer && inner < teams[outer].end);
  }
  // A position in View::team_use.
  int32_t Account(int32_t team, int32_t vendor) const {
    return team * static_cast<int32_t>(vendors.size()) + vendor;
  }
  // Adds the pod's amount to that field of its team and of those above, `sign` times.
  void Count(const TeamUse& use, int64_t TeamTally::*field, int sign, std::vector<TeamTally>& tallies) const;

  bool operator==(const TeamTree&) const = default;
};

// That of the first device resource that the pod asks for. Empty if there is none, as with claims alone.
std::string_view VendorAskedBy(const Pod& pod);

// How a request stands among the teams.
struct TeamStanding {
  int32_t team = kNoTeam;  // The lowest that has all of its members.
  // Set by the builder where the request may reclaim if it stays within its guarantee, and cleared once that
  // has been looked into. See core/fit/reclaim.h.
  bool may_reclaim = false;
  // If set, it stays within the guarantee of `team` and of those above, up to this one.
  int32_t reclaims_up_to = kNoTeam;
  int32_t vendor = kNoVendor;     // Whose cards it reclaims.
  int64_t least_card_memory = 0;  // Its members do without smaller cards, of which they would take more.

  bool reclaims() const { return reclaims_up_to != kNoTeam; }
};

}  // namespace cardroom
