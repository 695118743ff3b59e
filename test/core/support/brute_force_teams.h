// The rules of teams, for the brute force. The pending pods are all of one team, or of none.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "test/core/support/brute_force_claims.h"
#include "test/core/support/brute_force_quotas.h"

namespace cardroom::testing {

class TeamRules {
 public:
  using Pods = std::vector<const Pod*>;

  TeamRules(const World& world, const ClaimRules& claims);

  // Whether the pending pods' own quota lets them evict.
  bool MayEvictAtAll() const { return !IsBroken(own_); }
  // Whether each team stays within its max.
  bool LimitsHold(const Outlook& outlook) const;
  // Whether no other team falls below its guarantee.
  bool GuaranteesHold(const Pods& victims) const;
  // Whether each victim of that priority which has no cards goes with all of its groups, and one has cards.
  bool CardlessGoAlong(const Pods& victims, const Pods& left, int32_t priority) const;
  // Whether pods that are placed so may reclaim a victim of their own priority. With nothing placed, whether
  // any pods could.
  bool MayReclaim(const Pod& victim, const Outlook& outlook) const;
  // What runs of the team and those below it, in units of kTeamCard.
  int64_t Running(const std::string& team, const std::string& vendor) const;
  // The sizes of card below which pods may do without any, so as to count for less. The first is 0.
  std::set<int64_t> CardSizes() const;

 private:
  std::vector<std::string> LineOf(const std::string& team) const;  // It and those above it.
  bool IsIn(const Pod& pod, const std::string& team) const;
  bool IsBroken(const std::string& team) const;
  int64_t MinOf(const std::string& team, const std::string& vendor) const;
  std::vector<std::string> BindingGroupsOf(const Pod& pod) const;
  int64_t Has(const Pod& pod) const;
  int64_t Needs(const Pod& pod, const Node& node, int64_t least_card) const;
  int64_t Needs(const Outlook& outlook, const std::string& vendor) const;

  const World& world_;
  const ClaimRules& claims_;
  std::map<std::string, const TeamQuota*> quotas_;
  Pods pending_;
  std::string own_;
  std::string vendor_;  // Whose cards the pending pods may reclaim. Empty if none.
};

// Across namespaces, both must declare the link.
bool AreLinked(const GangSpec& a, const GangSpec& b);

// Whose cards the pod has or wants.
std::string VendorOfPod(const Pod& pod);

}  // namespace cardroom::testing
