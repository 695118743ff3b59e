// What pods' volume claims demand of a node, as kube-scheduler's volume plugins see it.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/cluster/rule_lookup.h"

namespace cardroom {

// For the members of one request.
class ClaimLookup {
 public:
  ClaimLookup(absl::Span<const Member> members, const Store& store, const Ledger& ledger);

  void Run(Member& member, RuleFindings& findings);

 private:
  // These return false if the claim cannot be checked.
  bool AddClaim(const ClaimUse& use, Member& member, RuleFindings& findings);
  bool AddBound(const VolumeClaim& claim, bool ephemeral, MemberRules& rules, RuleFindings& findings) const;
  bool AddUnbound(const VolumeClaim& claim, bool alone, Member& member, RuleFindings& findings);
  std::vector<std::shared_ptr<const Volume>> VolumesFor(const VolumeClaim& claim) const;
  const std::set<std::string>& TakenByHolds();

  const absl::Span<const Member> members_;
  const Store& store_;
  const RuleStore& rules_;
  const Ledger& ledger_;
  std::map<std::string, int> members_using_;  // By claim.
  std::optional<std::set<std::string>> taken_;
};

// Sets `attach_limits`, `attached` and what follows from them. Call it with the residents and holds in place.
void CountAttachedVolumes(const RuleStore& rules, NodeState& state);

}  // namespace cardroom
