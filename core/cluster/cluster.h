// The one writer: it takes objects and reservations in, and publishes immutable views.
//
//   request = cluster.RequestFor(pod, now);
//   decision = Decide(request);              // Needs no cluster: the request has its view.
//   cluster.Commit(request, decision, now);  // kAborted: ask again.
//
// Not thread-safe, and it reads no clock. Objects may arrive in any order. Changes are cheap and are summed
// up, node by node, by the next Publish. A copy is independent, and costs some tens of milliseconds for
// 100,000 pods.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/cluster/disruption_budgets.h"
#include "core/cluster/ledger.h"
#include "core/cluster/store.h"
#include "core/view/request.h"

namespace cardroom {

struct ClusterState;

class Cluster {
 public:
  // Runs a slow part of Publish. Such a part changes nothing that the const methods read, so other threads
  // may call those meanwhile. They then see a view that is behind the store and the ledger.
  using Unlocked = std::function<void(absl::FunctionRef<void()>)>;

  explicit Cluster(Settings settings = {});
  void SetUnlocked(Unlocked unlocked) { unlocked_ = std::move(unlocked); }  // Neither copied nor assigned.
  Cluster(const Cluster& other);
  Cluster(Cluster&& other) noexcept;
  Cluster& operator=(Cluster other) noexcept;
  ~Cluster();

  // Adds an object or replaces the one of that name. An equal object changes nothing. A pod replaces one
  // with its name and another UID as if that had been deleted.
  void Apply(Node node);
  void Apply(Devices devices);
  void Apply(Pod pod);
  void Apply(Budget budget);
  void Apply(PriorityClass priority_class);
  void Apply(Quota quota);
  void Apply(ElasticQuota quota);
  void Apply(TeamQuota quota);  // Ignored without Settings::teams.
  void Apply(GangSpec spec);
  void Apply(PreemptionPolicy policy);
  void Apply(Queue queue);
  void Apply(RuleObject object);
  void Apply(DeviceObject object);

  // Removing what is not there is no error.
  void RemoveNode(std::string_view name);
  void RemoveDevices(std::string_view node);
  // Does nothing if `uid` is given and the pod of that name has another.
  void RemovePod(std::string_view ns, std::string_view name, std::string_view uid = {});
  void RemoveBudget(std::string_view ns, std::string_view name);
  void RemovePriorityClass(std::string_view name);
  void RemoveQuota(std::string_view ns, std::string_view name);
  void RemoveElasticQuota(std::string_view ns, std::string_view name);
  void RemoveGangSpec(std::string_view key);
  void RemovePolicy(std::string_view name);
  void RemoveQueue(std::string_view name);
  void Remove(const TeamQuota& quota);      // That of the same object.
  void Remove(const RuleObject& object);    // The one of that type and name.
  void Remove(const DeviceObject& object);  // The one of that type, name and namespace.

  // The pod with PendingSpec::claims_devices set as today's DeviceClasses say. Stored pods have that already.
  PodPtr WithDeviceClasses(PodPtr pod) const;
  // Does to the claims of a pod that has been removed what Kubernetes' controller would. For rehearsals.
  void ReleaseClaimsOf(const Pod& removed);

  // Keeps the cards of a bound pod that has just been removed, as a terminating pod with its UID that goes
  // by itself at `until`. A pod can be deleted while its containers run, or before its kubelet has seen it.
  void AddRemnant(const Pod& removed, absl::Time until);

  // Ends the holds that have expired or cannot be used, marks those that have become ready, and returns
  // the present view. With nothing changed it costs next to nothing and returns the same view.
  ViewPtr Publish(absl::Time now);
  // When Publish next has something to do with no other change; infinite if never.
  absl::Time NextDeadline() const;
  // What has happened to reservations since the last call. Call it after each Publish.
  std::vector<ReservationEvent> TakeEvents();

  // The request for this pod on the latest view: for its whole gang if that still lacks its minimum. The pod
  // need not be in the cluster, and stands in for a stored one with its UID. So do `siblings`, which are
  // further members of its gang. If it has a reservation, the request is as if that held no room. A pod that
  // wants no GPU is planned too.
  Request BuildRequest(const PodPtr& pod, absl::Time now, absl::Span<const PodPtr> siblings = {}) const;
  // For this pod alone, whatever its gang, and without its own hold: for Filter and Score.
  Request BuildRequestForOne(const PodPtr& pod, absl::Time now) const;
  // The same two, after Publish.
  Request RequestFor(const PodPtr& pod, absl::Time now, absl::Span<const PodPtr> siblings = {});
  Request RequestForOne(const PodPtr& pod, absl::Time now);

  // Takes the room that `decision` found, claims its victims and drops the reservations that it displaces.
  // kAborted if something that it relied on has changed, or one of its pods has a reservation by now.
  absl::StatusOr<ReservationPtr> Commit(const Request& request, const Decision& decision, absl::Time now,
                                        bool draft = false);
  // Enters a reservation that RestoreReservation has checked. kFailedPrecondition, saying why, if its room is
  // gone.
  absl::StatusOr<ReservationPtr> Restore(Reservation reservation, absl::Time now);

  // Puts these keeps, which may be null, into the next view. See core/plan/keeper.h.
  void SetKept(std::shared_ptr<const KeptRoom> room);

  // Turns a draft into a reservation whose victims are due.
  void Confirm(ReservationId id);
  // Drops the whole reservation, but for holds that are binding, and lifts its claims (see Claim).
  void Release(ReservationId id, std::string reason);

  // Notes that the victim's eviction has been asked for. Call it before the API request, so that no new
  // plan spares a pod that is about to go. False if there is no such claim (any more): do not evict.
  bool MarkEvicted(std::string_view victim_uid);
  // The eviction was refused for good: lifts the claim and drops the reservation that it was for.
  void EvictionFailed(std::string_view victim_uid, std::string reason);

  // Pins the pod's hold until it is seen bound or deleted, or until AbortBind. kNotFound without a hold on
  // that node; kFailedPrecondition while its reservation is waiting. May be repeated.
  absl::StatusOr<Placement> BeginBind(std::string_view uid, std::string_view node, absl::Time now);
  void AbortBind(std::string_view uid);  // The hold is ready again, and may expire or be released.
  // Gives the pod's hold to a pending pod that has none, and asks for the same.
  void HandOver(std::string_view uid, const PodPtr& heir);

  // How a pod that holds room stands with affinity, spread and volumes, on the latest view.
  enum class RuleStanding : uint8_t {
    kKept,
    // A scheduler, which knows of no hold, passes it only once others are bound or a volume is detached.
    kAwaitsOthers,
    kBroken,
  };
  RuleStanding RuleStandingOf(const Reservation& reservation, std::string_view uid) const;

  const Settings& settings() const;
  const Store& store() const;
  const Ledger& ledger() const;
  DisruptionBudgets& budgets();  // For charging evictions that are part of no plan.
  const ViewPtr& view() const;   // That of the latest Publish.

 private:
  std::unique_ptr<ClusterState> state_;
  Unlocked unlocked_ = [](absl::FunctionRef<void()> work) { work(); };
};

}  // namespace cardroom
