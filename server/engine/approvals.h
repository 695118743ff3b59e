// Plans that wait for a person, or that a dry run only reports.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/decision_cache.h"
#include "server/state/guarded_state.h"

namespace cardroom::server {

// Stands for the plan's pods with exactly its victims, in any process.
std::string PlanId(const Decision& decision);

// Where plans need approval: the request's cheapest plan that leaves the listed ones possible, so that any of
// them can be approved, in any order. One that depends on them sets Request::follows, and is only to be
// proposed. Leaves in `request` what the answer is to be committed with. Takes the lock.
DecisionPtr PlanBesideProposals(GuardedState& guarded, DecisionCache& decision_cache, Request& request,
                                DecisionPtr alone);

// Lists the plan in place of any earlier one for its pod or gang. Returns the answer for the caller, whose
// reason says what the plan waits for. A plan that follows another is kept, and the answer is a refusal.
Answer Propose(State& state, const Question& question, const Request& request, const DecisionPtr& decision,
               bool dry_run);

// NotFound for an unknown id.
absl::StatusOr<Proposal*> FindProposal(State& state, const std::string& id);

// Lets the Session carry the plan out in a round in which it finds exactly these victims.
Answer ApproveForRound(State& state, Proposal proposal);

absl::StatusOr<Proposal> Reject(State& state, const std::string& id, const std::string& reason);

// By priority, then by the age of their pods.
std::vector<Proposal> ListProposals(State& state);

}  // namespace cardroom::server
