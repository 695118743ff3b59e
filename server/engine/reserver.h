// Takes room: Reserve, approvals, and a second look at the pods that wait.
#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/decision_cache.h"
#include "server/engine/restrictions.h"
#include "server/state/guarded_state.h"
#include "server/state/watched_cluster.h"

namespace cardroom::server {

// A reservation as it stands now.
Answer AnswerOf(const ReservationPtr& reservation);

// Thread-safe. A search runs on a view, with no lock. If its plan has been overtaken when it is committed,
// it runs again, in the end while no other thread may change the cluster.
class Reserver {
 public:
  struct Options {
    bool dry_run = false;
    absl::Duration decline_grace;
    std::function<Health()> health;
    std::function<bool()> evicts;               // It watches a cluster, and so carries plans out by itself.
    std::function<bool(const Answer&)> stored;  // Whether that approval would outlast the process.
  };

  Reserver(GuardedState& guarded, Options options) : guarded_(guarded), options_(std::move(options)) {}

  // `offer` is null unless a scheduler asks. Once the caller has gone, the search stops and nothing is taken.
  absl::StatusOr<Answer> Reserve(const Question& question, const Offer* offer,
                                 const Abandoned& abandoned = {});

  // Carries a proposed plan out if a new search finds exactly its victims, and is kAborted otherwise.
  // A plan of the Session is only marked as approved, and the answer has no reservation.
  // It returns once the approval is stored in the cluster, and is kDeadlineExceeded if that takes long.
  absl::StatusOr<Answer> Approve(const std::string& plan_id);

  // Counts the failure, and looks for another place if there have been several.
  void BindFailed(const PodPtr& pod, const std::string& node);

  // Takes every pending GPU pod for one that waits: an earlier process may have refused it.
  void AdoptPending();

  // Asks again for the pods that wait, by priority, so that those and only those that can go on are woken.
  void Revisit(const std::stop_token& stop);

  DecisionCache& decision_cache() { return decision_cache_; }

 private:
  struct Goal {
    const Offer* offer = nullptr;
    bool caller_waits = false;           // The answer goes to the one who binds the pod.
    const Decision* approved = nullptr;  // Take this plan and no other.
    Abandoned abandoned;
  };

  // Returns whether the offer is the nominated node alone, which a scheduler tries before all others.
  bool TakeOffer(const Question& question, const Offer& offer);
  void DropIfDeclined(const PodPtr& pod, const Offer& offer);
  void DropIfRoomElsewhere(const Question& question);

  void RenewOutdatedPlans();

  absl::StatusOr<Answer> TakeApproved(const std::string& plan_id);
  absl::StatusOr<Answer> Attempt(Question question, const Goal& goal);
  DecisionPtr Search(Restricted& restricted, const Offer* offer);
  absl::StatusOr<Answer> Conclude(State& state, const Question& question, const Goal& goal,
                                  Restricted restricted, const DecisionPtr& decision);

  GuardedState& guarded_;
  const Options options_;
  DecisionCache decision_cache_;
  NodeList last_offer_;  // Pods share it while the scheduler offers the same. Guarded by the state's lock.
};

}  // namespace cardroom::server
