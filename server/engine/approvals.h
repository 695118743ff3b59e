// Plans that wait for a person, or that a dry run only reports.
#pragma once

#include <string>
#include <vector>

#include "server/engine/engine.h"

namespace cardroom::server {

// Where plans need approval: the request's cheapest plan that leaves the listed ones possible, so that any of
// them can be approved, in any order. One that depends on them has Decision::follows, and is only to be
// proposed. Leaves in `request` what the answer is to be committed with.
DecisionPtr PlanBesideProposals(Engine& engine, Request& request, DecisionPtr alone) CARDROOM_UNLOCKED;

// Lists the plan in place of any earlier one for its pod or gang. Returns the answer for the caller, whose
// reason says what the plan waits for. A plan that follows another is kept, and the answer is a refusal.
Answer Propose(State& state, const Question& question, const Request& request, const DecisionPtr& decision,
               bool dry_run);

// Carries a proposed plan out if a new search finds exactly its victims, and is kAborted otherwise. A plan of
// the Session is only marked as approved, and the answer has no reservation. It returns once the approval is
// stored in the cluster, and is kDeadlineExceeded if that takes long. Both are kNotFound for an unknown id.
absl::StatusOr<Answer> Approve(Engine& engine, const std::string& id);
absl::StatusOr<Proposal> Reject(Engine& engine, const std::string& id, const std::string& reason);

// By priority, then by the age of their pods.
std::vector<Proposal> ListProposals(Engine& engine);

}  // namespace cardroom::server
