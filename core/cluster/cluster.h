// The one writer: it takes objects and reservations in, and publishes immutable views.
//
//   lock;  cluster.Apply(...);  request = cluster.RequestFor(pod, now);  unlock;
//   decision = Decide(request);                                  // No lock: the request has its view.
//   lock;  cluster.Commit(request, decision, now);  unlock;      // kAborted: ask again.
//
// Not thread-safe, and it reads no clock. Objects may arrive in any order. Changes are cheap and are summed
// up, node by node, by the next Publish. A copy is independent, and costs some tens of milliseconds for
// 100,000 pods.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/cluster/ledger.h"
#include "core/cluster/store.h"
#include "core/view/request.h"

namespace cardroom {

struct ClusterState;

class Cluster {
 public:
  explicit Cluster(Settings settings = {});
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
  void Apply(GangSpec spec);
  void Apply(PreemptionPolicy policy);
  void Apply(Queue queue);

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

  // Publishes, and builds the question for this pod: for its whole gang if that still lacks its minimum.
  // The pod need not be in the cluster, and stands in for a stored one with its UID. So do `siblings`,
  // which are further members of its gang. Check ledger().FindByPod first: a pod that has a reservation is
  // treated as any other, with its own hold in its way. A pod that wants no GPU is planned too.
  Request RequestFor(const PodPtr& pod, absl::Time now, absl::Span<const PodPtr> siblings = {});
  // The question for this pod alone, whatever its gang: for Filter and Score. Its own hold, if it has one,
  // is left out of the request's view.
  Request RequestForOne(const PodPtr& pod, absl::Time now);

  // Takes the room that `decision` found, claims its victims and drops the reservations that it displaces.
  // kAborted if something that it relied on has changed, or one of its pods has a reservation by now.
  absl::StatusOr<ReservationPtr> Commit(const Request& request, const Decision& decision, absl::Time now,
                                        bool draft = false);
  // Takes up a reservation that an earlier process stored. Give its gang, created, expires, each hold's pod,
  // node, cards and awaited pods, and each victim's pod and group; leave out pods that are gone. Its cost,
  // bound and proof stay as given; with no cost, it is that of the victims left. All else is checked again:
  // the cards must serve the pod's request, and victims that still run must be allowed. kFailedPrecondition,
  // saying why, if it no longer stands; then nothing has changed.
  absl::StatusOr<ReservationPtr> Restore(const Reservation& stored, absl::Time now);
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

  const Settings& settings() const;
  const Store& store() const;
  const Ledger& ledger() const;

 private:
  std::unique_ptr<ClusterState> state_;
};

// A copy of `view` with these nodes added, empty, or put in place of nodes with their names: for asking about
// nodes that do not exist yet. Survey a request with it; do not commit one.
ViewPtr WithNodes(const View& view, std::vector<Node> nodes);

}  // namespace cardroom
