// Everything that Guardedthe state's lock guards: the cluster, and what the server remembers beside it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "core/cluster/cluster.h"
#include "server/limits/backoff.h"
#include "server/limits/eviction_cap.h"
#include "server/limits/first_picks.h"
#include "server/state/passed_nodes.h"
#include "server/state/question.h"
#include "server/state/rests.h"
#include "server/state/shared_turns.h"

namespace cardroom::server {

// How long a node that the scheduler declined stays ruled out, unless it is offered again.
inline constexpr absl::Duration kRuledOutTime = absl::Minutes(10);

// Allows something at once, and then after 1 s, 2 s and so on, up to about a minute.
class Pace {
 public:
  bool Allows(absl::Time now);

 private:
  absl::Time next_ = absl::InfinitePast();
  int count_ = 0;
};

// A pending pod that has been asked about.
struct TrackedPod {
  Question question;  // The latest.
  absl::Time asked_at;
  bool was_stored = false;  // The cluster has had it, so if it is not there it is deleted.
  // It was refused, so it is looked at again as the cluster changes.
  bool waiting = false;
  bool adopted = false;           // It was found pending; nobody has asked this process about it.
  int64_t looked_elsewhere = -1;  // The view in which free room was last sought while it waited.
  std::string refusal;            // The reason that was last journalled.
  ReservationId passed = 0;       // The reservation whose node the caller has been given.

  PassedNodes offers;  // Kept only while it has a constraint that is not modelled.
  // When its nominated node was offered alone and refused. The full offer comes next.
  absl::Time probed_at = absl::InfinitePast();
  // Since when the scheduler has declined the node of reservation `declined`.
  ReservationId declined = 0;
  absl::Time declined_at;
  // Until then its scheduler may yet say that it passed no node because of a quota. Reset by a filter offer.
  std::optional<absl::Time> quota_doubt_until;
  absl::Time filtered_at = absl::InfinitePast();
  std::map<std::string, absl::Time> ruled_out;  // Nodes, and until when.

  struct FailedBinds {
    int count = 0;
    absl::Time last;
  };
  std::map<std::string, FailedBinds> failed_binds;  // By node.

  // A scheduler shows the reasons of filter in the pod's condition, but has no place for those of preempt.
  bool in_preempt = false;  // The latest offer came from there.
  std::string noticed;      // What State::Notify last told it.
  absl::Time noticed_at = absl::InfinitePast();

  std::string shown;  // The gist of the refusal that its scheduler shows; empty if there is none.
  Pace nudges;        // Of State::Nudge.
  Pace long_waits;    // Of the searches for another plan while it waits for a lingering pod.
  Pace refreshes;     // Of the wake-ups that only bring `shown` up to date.
};

// A plan that holds nothing and has evicted nobody.
struct Proposal {
  // In the order of the API's PlanState.
  enum class State : uint8_t { kAwaitingApproval, kRejected, kDryRun };

  std::string id;
  State state = State::kAwaitingApproval;
  Question question;
  std::string gang;
  int32_t priority = 0;
  DecisionPtr decision;
  absl::Time created;
  // Each plan leaves those before it in this order possible. It is the same in any process.
  std::tuple<int64_t, absl::Time, std::string> order;
  bool outdated = false;  // A plan before it has changed on one of its nodes, so it is not listed.
  bool follows =
      false;  // It needs what a plan before it frees. It is not listed, but later ones allow for it.

  bool awaits_approval() const { return state == State::kAwaitingApproval && !follows; }
};

struct Rejection {
  PodPtr pod;
  std::string reason;
};

// FailedPrecondition, saying why, for a pod that is bound or has finished. Null is fine.
absl::Status CheckPending(const PodPtr& pod);

// A Kubernetes event that is due.
struct Notice {
  PodPtr pod;
  std::string reason;
  std::string message;
};

struct State {
  Cluster cluster;
  Backoff backoff;
  EvictionCap cap;
  FirstPicks first_picks;
  Rests rests;
  PreemptionMode mode = PreemptionMode::kAutomatic;           // No policy is more lenient.
  absl::node_hash_map<std::string, TrackedPod> tracked_pods;  // By UID.
  std::map<std::string, Proposal> proposals;                  // By gang, or else by the pod's UID.
  absl::flat_hash_map<std::string, Rejection> rejections;     // By plan id.
  // Approved plans that wait for a round of the Session: by plan id, the UID of the pod that asked.
  absl::flat_hash_map<std::string, std::string> approvals;
  // Pods whose eviction was refused, by UID, and until when no plan names them.
  absl::flat_hash_map<std::string, absl::Time> spared;
  // Pods that their scheduler should look at again, by UID. The executor takes them.
  absl::flat_hash_map<std::string, PodPtr> wakes;
  absl::flat_hash_map<std::string, Notice> notices;  // Likewise.
  // Pods that their kubelet is done with, and whose record must be voided (kube::Dialect::VoidRecord). By
  // key.
  std::map<std::string, PodPtr> unread_records;
  SharedTurns shared_turns;
  std::set<std::string> unstored_allocations;  // The UIDs of bound pods that lack kube::kAllocationCondition.
  absl::Time now;                              // The clock's reading when the lock was taken.
  std::vector<Event> events;                   // Journalled and logged when the lock is given up.
  bool news = false;  // The executor has work that neither the view nor an event shows.

  const Store& store() const { return cluster.store(); }
  const Ledger& ledger() const { return cluster.ledger(); }

  const TrackedPod* FindTracked(const std::string& uid) const;
  TrackedPod& Track(const PodPtr& pod);  // Adds one if need be.

  // The stored pod of that name, else one that is known only through its hold. May be null.
  PodPtr FindPod(std::string_view ns, std::string_view name) const;

  void Wake(const PodPtr& pod);
  // Wakes a pod whose scheduler may or may not have something new to say, less often each time.
  void Nudge(const PodPtr& pod);

  // Tells a pod why it is pending, if its scheduler cannot, the words are new, and it was not just told.
  void Notify(Notice notice);

  // Publishes, and acts on what has happened to reservations.
  ViewPtr Settle();
  // Forgets what is remembered about pods that are no longer pending.
  void Prune();
};

// Withdraws any proposal for the request, and journals the reason if it is new for the pod.
void NoteRefusal(State& state, const PodPtr& pod, const Request& request, const DecisionPtr& decision);

// Begins to bind a GPU pod. FailedPrecondition unless exactly this placement is held and ready.
absl::Status Pin(State& state, const Placement& placement);

}  // namespace cardroom::server
