// Everything that GuardedState guards: the cluster, and what the server remembers beside it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/cluster/cluster.h"
#include "server/config/config.h"
#include "server/limits/backoff.h"
#include "server/limits/eviction_cap.h"
#include "server/limits/first_picks.h"
#include "server/state/passed_nodes.h"
#include "server/state/question.h"
#include "server/state/rests.h"
#include "server/state/shared_turns.h"
#include "server/threads/mutex.h"
#include "server/threads/timed_mutex.h"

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
  Reasons refusal;                // Those that were last journalled.
  ReservationId passed = 0;       // The reservation whose node the caller has been given.

  PassedNodes offers;  // Kept only while it has a constraint that is not modelled.
  // When its nominated node was offered alone and refused. The full offer comes next.
  absl::Time nominated_only_at = absl::InfinitePast();
  // Since when the scheduler has declined the node of reservation `declined`.
  ReservationId declined = 0;
  absl::Time declined_at;
  // Until then its scheduler may yet say that it passed no node because of a quota. Reset by a filter offer.
  std::optional<absl::Time> quota_doubt_until;
  absl::Time filtered_at = absl::InfinitePast();
  std::map<std::string, absl::Time> ruled_out;  // Nodes, and until when.
  // The pools in which its last hold had devices, and which were not whole when that was dropped.
  std::set<std::string> withdrawn_pools;
  absl::Time withdrawn_at;
  // What the API server said when it last refused the claim of its extended resources in a dry run.
  std::string claim_refusal;
  absl::Time claim_refused_at = absl::InfinitePast();

  struct FailedBinds {
    int count = 0;
    absl::Time last;
  };
  std::map<std::string, FailedBinds> failed_binds;  // By node.

  bool rack_unplanned = false;  // See SkipsRackPlanning in server/extender/coscheduling.h.

  // A scheduler shows the reasons of filter in the pod's condition, but has no place for those of preempt.
  bool in_preempt = false;  // The latest offer came from there.
  Reasons noticed;          // What State::Notify last told it.
  absl::Time noticed_at = absl::InfinitePast();

  Reasons shown;    // The GistOf the refusal that its scheduler shows, if any.
  Pace nudges;      // Of State::Nudge.
  Pace long_waits;  // Of the searches for another plan while it waits for a lingering pod.
  Pace refreshes;   // Of the wake-ups that only bring `shown` up to date.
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

  // One that follows another is not listed, but later ones allow for it.
  bool awaits_approval() const { return state == State::kAwaitingApproval && !decision->follows; }
};

struct Approval {
  std::string uid;                      // Of the pod that asked.
  std::optional<absl::Time> priced_at;  // As in Decision. A stored one need not have it.
};

struct Rejection {
  PodPtr pod;
  std::string reason;
  std::optional<absl::Time> priced_at;
};

// FailedPrecondition, saying why, for a pod that is bound or has finished. Null is fine.
absl::Status CheckPending(const PodPtr& pod);

// Whether all slices of the pool's highest generation are there.
bool IsPublished(const std::string& pool, const DeviceStore& store);

// A Kubernetes event that is due.
struct Notice {
  PodPtr pod;
  std::string reason;
  std::string message;
};

// An eviction that a scheduler is making on a plan's behalf.
struct SchedulerEviction {
  Event event;
  bool journalled = false;
};

// What a StateLock gives: the cluster to read, and the rest to change.
class State {
 public:
  Backoff backoff;
  EvictionCap cap;
  FirstPicks first_picks;
  Rests rests;
  const PreemptionMode mode;                               // No policy is more lenient.
  std::map<std::string, TrackedPod> tracked_pods;          // By UID.
  std::map<std::string, Proposal> proposals;               // By SubjectOf.
  absl::flat_hash_map<std::string, Rejection> rejections;  // By plan id.
  // Approved plans that wait for a round of the Session, by plan id.
  absl::flat_hash_map<std::string, Approval> approvals;
  // Pods whose eviction was refused, by UID, and until when no plan names them.
  absl::flat_hash_map<std::string, absl::Time> spared;
  // Pods that their scheduler should look at again, by UID. The executor takes them.
  std::map<std::string, PodPtr> wakes;
  std::map<std::string, Notice> notices;  // Likewise.
  // By the victim's UID, until the executor sees it go.
  std::map<std::string, SchedulerEviction> scheduler_evictions;
  std::map<ReservationId, Grounds> restored_grounds;  // Of the holds that an earlier process stored.
  std::map<std::string, std::string>
      last_turns;  // By node with MIG cards: the UID of the pod let through last.
  // By key: pods that their kubelet is done with, and whose record needs kube::Dialect::VoidRecord.
  std::map<std::string, PodPtr> unread_records;
  std::set<std::string> schedulers;  // The names of those that call this server, as far as it knows.
  NodeList last_offer;               // Pods share it while their scheduler offers the same nodes.
  SharedTurns shared_turns;
  std::set<std::string> unstored_allocations;  // The UIDs of bound pods that lack kube::kAllocationCondition.
  // The UIDs of pods that are not bound or being bound, and whose claims a bind has written to.
  absl::flat_hash_set<std::string> leftover_claims;

  absl::Time now;             // The clock's reading when the lock was taken.
  std::vector<Event> events;  // Journalled when the lock is released, and logged after that.
  bool news = false;          // The executor has work that neither the view nor an event shows.

  const Cluster& cluster() const { return cluster_; }
  const Store& store() const { return cluster_.store(); }
  const Ledger& ledger() const { return cluster_.ledger(); }
  const ViewPtr& view() const { return cluster_.view(); }

  const TrackedPod* FindTracked(const std::string& uid) const;
  TrackedPod& Track(const PodPtr& pod);  // Adds one if need be.
  // Tracks the pod with this as its latest question, and returns whether it holds room.
  bool Remember(const Question& question);
  // The stored pod of that name, else one that is known only through its hold. May be null.
  PodPtr FindPod(std::string_view ns, std::string_view name) const;
  // The question with its pod as the cluster has it now. Nothing if it is no longer pending.
  std::optional<Question> Refreshed(Question question) const;
  Grounds GroundsFor(const Reservation& reservation) const;
  void Wake(const PodPtr& pod);
  // Wakes a pod whose scheduler may or may not have something new to say, less often each time.
  void Nudge(const PodPtr& pod);
  // Posts an event that says why the pod is pending, if its scheduler cannot and it was not just told.
  void Notify(const PodPtr& pod, const char* event_reason, const Decision& decision);
  // Withdraws any proposal for the request, and journals the reasons if they are new for the pod.
  void NoteRefusal(const PodPtr& pod, const Request& request, const DecisionPtr& decision);
  // For a hold that has been dropped. Sets its pod's `withdrawn_pools`, and is false if there are none.
  bool NoteWithdrawnPools(const Placement& placement);
  // Forgets what is remembered about pods that are no longer pending. Lets others in.
  void Prune() CARDROOM_LOCKED;

  // For loops over many pods: once the lock has been held for a while, it is released for a moment. Others
  // may then change all but the cluster, and that too unless this thread has a ChangeLock.
  void LetOthersIn();
  // Calls `visit(value)` for each entry of a std::map, and lets others in. The entry goes if that returns
  // true.
  template <typename Map>
  void EraseIf(Map& map, auto visit) CARDROOM_LOCKED {
    for (auto entry = map.begin(); entry != map.end();) {
      entry = visit(entry->second) ? map.erase(entry) : std::next(entry);
      if (entry == map.end() || mutex_.held() < kLongHold) continue;
      const typename Map::key_type next = entry->first;
      LetOthersIn();
      entry = map.lower_bound(next);
    }
  }
  void ForEach(auto& map, auto visit) CARDROOM_LOCKED {
    EraseIf(map, [&](auto& value) {
      visit(value);
      return false;
    });
  }

 protected:
  static constexpr absl::Duration kLongHold = absl::Microseconds(500);

  State(const Config& config, TimedMutex& mutex);

  Cluster cluster_;
  TimedMutex& mutex_;
};

// What a ChangeLock gives: the cluster to change, too.
class WritableState : public State {
 public:
  WritableState(const Config& config, TimedMutex& mutex);

  Cluster& cluster() { return cluster_; }
  // Publishes the changes so far, and acts on what has happened to reservations. Lets others in.
  void Publish() CARDROOM_LOCKED;
  // Releases a reservation for a better one, so that its evictions do not count as made in vain.
  void GiveUp(ReservationId id, std::string reason);
  // Begins to bind a GPU pod. FailedPrecondition unless exactly this placement is held and ready.
  absl::Status Pin(const Placement& placement);
};

}  // namespace cardroom::server
