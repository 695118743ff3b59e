// The one path from a question to a commit.
//
//   1. Build: under the lock, build the request and restrict it by what is remembered (restrictions.h).
//   2. Search: with no lock, find the cheapest plan on the request's view (core/plan/planner.h).
//   3. Clear: see whether the plan must first be approved (approvals.h), or wait for a limit (server/limits).
//   4. Commit: hold its room and claim its victims, unless something that it relied on has changed.
//
// If something has, the steps are repeated, in the end while no other thread may change the cluster. Nothing
// is evicted here: server/live/executor finds the claims in the ledger. Volcano's rounds build and search in
// their own way, and share the last two steps.
#pragma once

#include "server/engine/engine.h"

namespace cardroom::server {

struct Caller {
  const Offer* offer = nullptr;    // Null unless a scheduler asks.
  bool binds = false;              // It will bind the pod. Otherwise the server is asking itself.
  const Plan* approved = nullptr;  // Take this plan and no other.
  Abandoned abandoned;             // Once it has gone, the search stops and nothing is taken.
};

// The call Reserve: remembers the question, and answers it.
absl::StatusOr<Answer> Reserve(Engine& engine, const Question& question, const Offer* offer,
                               const Abandoned& abandoned = {}) CARDROOM_UNLOCKED;

// The four steps. A pod that holds room already gets that as its answer.
absl::StatusOr<Answer> PlanAndCommit(Engine& engine, Question question,
                                     const Caller& caller) CARDROOM_UNLOCKED;

// What a person has said to a plan.
enum class Consent : uint8_t {
  kNone,
  kJustGiven,
  kGivenEarlier,
  kNotSought,  // Nobody has asked about the pod, so its plan is neither listed nor carried out.
};

struct Clearance {
  bool propose = false;  // It is listed, and not committed.
  DecisionPtr refusal;   // If set it must wait, for this reason.
};

// Step 3. Call it for a decision without a plan too, so that others need not wait for it.
Clearance Clear(const Engine& engine, State& state, const Request& request, const Decision& decision,
                Consent consent) CARDROOM_LOCKED;

// Step 4. kAborted if the plan has been overtaken.
absl::StatusOr<ReservationPtr> Commit(WritableState& state, const Request& request, const Decision& decision,
                                      bool draft) CARDROOM_LOCKED;

// What a refusal says, without the numbers. Empty if the answer is no refusal.
Reasons GistOf(const Answer& answer);

}  // namespace cardroom::server
