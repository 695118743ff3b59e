// From a candidate plan to a decision.
#pragma once

#include "core/model/decision.h"
#include "core/search/candidate_plan.h"

namespace cardroom {

// What a candidate plan must wait for, and whose room it takes.
struct Disturbance {
  int64_t displaced_priority = kNoVictims;  // The highest of the holds that it takes over.
  absl::Time free_at = absl::InfinitePast();
};

Disturbance DisturbanceOf(SearchContext& search, const CandidatePlan& candidate);

// Takes over no more holds and awaits no more pods than it must, gives each member the cards that it prefers
// among those that are left, and names everything. Leaves the reason, the proof and the bound to the caller.
Decision MakeDecision(SearchContext& search, const CandidatePlan& candidate);

// The set's pods, by name.
std::vector<Victim> DescribeVictims(const SearchContext& search, VictimSet& victims);
// Sets Plan::reclaims_for, by the victims that DescribeVictims has given it.
void NameReclaimer(const Request& request, Plan& plan);

// The entries of the record for a member whose containers have `cards`.
std::vector<CardUse> RecordOf(const NodeState& node, const MemberClass& member_class,
                              absl::Span<const Grant> cards);

}  // namespace cardroom
