// How reservations begin, bind and end.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/cluster/cluster.h"
#include "core/cluster/cluster_state.h"
#include "core/cluster/device_lookup.h"
#include "core/cluster/rule_review.h"

namespace cardroom {
namespace {

template <typename State>
bool Unchanged(const std::vector<Basis::Version>& versions, const Chunked<State>& states) {
  return std::ranges::all_of(versions, [&](const Basis::Version& relied_on) {
    const State* state = states.Find(relied_on.id);
    return state != nullptr && state->version == relied_on.version;
  });
}

// The name of a quota that no longer has room for the plan, if there is one.
std::string ExceededQuota(const Request& request, const Decision& decision, const View& view) {
  for (const QuotaLimit& limit : LimitsOn(request, view).limits) {
    const std::vector<Basis::Quota>& known = decision.basis.quotas;
    const auto relied_on =
        std::ranges::find_if(known, [&](const Basis::Quota& q) { return q.limit.SameAs(limit); });
    if (relied_on == known.end() || limit.left < relied_on->least) return limit.owner;
  }
  return "";
}

// Empty if the decision still stands.
std::string WhatChanged(const Request& request, const Decision& decision, const View& view,
                        ClusterState& cluster) {
  if (!Unchanged(decision.basis.nodes, view.nodes)) return "a node";
  if (!Unchanged(decision.basis.groups, view.groups)) return "a gang";
  if (!Unchanged(decision.basis.budgets, view.budgets)) return "a disruption budget";
  for (const Member& member : request.members) {
    const PodPtr stored = cluster.store.FindPodByUid(member.pod->uid);
    const bool gone = stored == nullptr ? member.stored : !IsWaiting(*stored);
    if (gone || cluster.ledger.FindByPod(member.pod->uid) != nullptr) return "pod " + member.pod->Key();
    if (cluster.quotas.UseOfPending(*member.pod, cluster.store).accounts != member.quota_use.accounts)
      return "the quota of " + member.pod->Key();
  }
  if (!DevicesStand(request, cluster.store, cluster.ledger)) return "a resource claim";
  if (!DecisionKeepsRules(request, decision, cluster.published, cluster))
    return "what its affinity, spread or volumes rest on";
  if (view.teams != request.view->teams) return "the quota of a team";
  if (const std::string team = ChangedTeam(decision, view); !team.empty()) return "the use of team " + team;
  const std::string quota = ExceededQuota(request, decision, view);
  return quota.empty() ? "" : "the quota of " + quota;
}

void SetHoldState(ReservationId id, std::string_view uid, HoldState state, Ledger& ledger) {
  ledger.Edit(id, [&](Reservation& reservation) {
    for (Hold& hold : reservation.holds) {
      if (hold.placement.pod->uid == uid) hold.state = state;
    }
  });
}

}  // namespace

void ClusterState::Drop(ReservationId id, std::string reason) {
  const ReservationPtr reservation = ledger.Find(id);
  const auto binding = [](const Hold& hold) { return hold.state == HoldState::kBinding; };
  if (reservation == nullptr || std::ranges::all_of(reservation->holds, binding)) return;
  events.push_back({ReservationEvent::Kind::kDropped, reservation, std::move(reason)});
  ledger.Edit(id, [&](Reservation& edited) { std::erase_if(edited.holds, std::not_fn(binding)); });
  ledger.LiftClaims(id);
}

ReservationPtr ClusterState::Enter(Reservation reservation, absl::Time at) {
  const ReservationPtr entered = ledger.Add(std::move(reservation));
  for (const Victim& victim : entered->plan->victims) {
    const PodPtr pod = store.FindPodByUid(victim.pod->uid);
    if (pod == nullptr || pod->deadline || pod->phase != PodPhase::kActive) continue;
    ledger.AddClaim({.victim = victim,
                     .reservation = entered->id,
                     .preemptor = entered->holds.front().placement.pod,
                     .deadline = at + pod->grace_period});
    budgets.Debit(*pod);
  }
  next_deadline = std::min(next_deadline, entered->expires);
  return entered;
}

absl::StatusOr<ReservationPtr> Cluster::Commit(const Request& request, const Decision& decision,
                                               absl::Time now, bool draft) {
  if (!decision.has_plan()) return absl::InvalidArgumentError("the decision has no plan to commit");
  if (const std::string changed = WhatChanged(request, decision, *Publish(now), *state_); !changed.empty()) {
    return absl::AbortedError(absl::StrCat(changed, " changed while the plan was made"));
  }
  Reservation reservation{.gang = request.gang,
                          .undeclared = request.undeclared,
                          .priority = request.priority,
                          .plan = std::make_shared<const Plan>(decision),
                          .draft = draft,
                          .created = now,
                          .expires = now + state_->settings.hold_time};
  for (const Placement& placement : decision.placements) {
    const bool waits = !placement.awaited.empty() || !placement.awaited_elsewhere.empty();
    reservation.holds.push_back({placement, waits ? HoldState::kWaiting : HoldState::kReady});
  }
  const ReservationPtr entered = state_->Enter(std::move(reservation), now);
  for (const ReservationId loser : decision.displaced) {
    const ReservationPtr lost = state_->ledger.Find(loser);
    // A draft's victims were never approved by its caller, so they are not handed on.
    if (!lost->draft) state_->ledger.MoveClaims(loser, *entered);
    state_->Drop(loser,
                 absl::StrCat("its room was taken over by ", entered->holds.front().placement.pod->Key(),
                              lost->priority < entered->priority ? ", which has a higher priority"
                                                                 : ", which is within its team's guarantee"));
  }
  Publish(now);
  if (ReservationPtr standing = state_->ledger.Find(entered->id)) return standing;
  return absl::AbortedError("the plan relied on evictions that were called off");
}

absl::StatusOr<ReservationPtr> Cluster::Restore(Reservation reservation, absl::Time now) {
  const ReservationId id = state_->Enter(std::move(reservation), now)->id;
  state_->unverified.insert(id);
  Publish(now);
  if (ReservationPtr standing = state_->ledger.Find(id)) return standing;
  std::string reason;
  std::erase_if(state_->events, [&](const ReservationEvent& event) {
    if (event.reservation->id == id) reason = event.reason;
    return event.reservation->id == id;
  });
  return absl::FailedPreconditionError(reason);
}

void Cluster::SetKept(std::shared_ptr<const KeptRoom> room) {
  state_->changed |= state_->next.kept != room;
  state_->next.kept = std::move(room);
}

void Cluster::Confirm(ReservationId id) {
  state_->ledger.Edit(id, [](Reservation& reservation) { reservation.draft = false; });
}

void Cluster::Release(ReservationId id, std::string reason) { state_->Drop(id, std::move(reason)); }

void Cluster::HandOver(std::string_view uid, const PodPtr& heir) { state_->ledger.HandOver(uid, heir); }

bool Cluster::MarkEvicted(std::string_view victim_uid) {
  const Claim* claim = state_->ledger.FindClaim(victim_uid);
  if (claim == nullptr) return false;
  state_->budgets.Advance(*claim->victim.pod, DisruptionBudgets::Progress::kEvicted);
  state_->ledger.MarkEvicted(victim_uid);
  return true;
}

void Cluster::EvictionFailed(std::string_view victim_uid, std::string reason) {
  const Claim* found = state_->ledger.FindClaim(victim_uid);
  if (found == nullptr) return;
  const Claim claim = *found;
  state_->budgets.Refund(*claim.victim.pod);
  state_->ledger.RemoveClaim(victim_uid);
  state_->ledger.ReopenGroup(claim);
  state_->Drop(claim.reservation, std::move(reason));
  state_->ledger.LiftClaims(claim.reservation);
}

absl::StatusOr<Placement> Cluster::BeginBind(std::string_view uid, std::string_view node, absl::Time now) {
  Publish(now);
  const ReservationPtr reservation = state_->ledger.FindByPod(uid);
  if (reservation == nullptr) return absl::NotFoundError("no room is held for the pod");
  const Placement& placement = reservation->Find(uid)->placement;
  if (placement.node != node) {
    return absl::NotFoundError(absl::StrCat("the pod's room is held on node ", placement.node));
  }
  if (!reservation->ready()) return absl::FailedPreconditionError("the held room is not free yet");
  SetHoldState(reservation->id, uid, HoldState::kBinding, state_->ledger);
  return placement;
}

void Cluster::AbortBind(std::string_view uid) {
  const ReservationPtr reservation = state_->ledger.FindByPod(uid);
  if (reservation == nullptr || reservation->Find(uid)->state != HoldState::kBinding) return;
  SetHoldState(reservation->id, uid, HoldState::kReady, state_->ledger);
  state_->next_deadline = std::min(state_->next_deadline, reservation->expires);
}

}  // namespace cardroom
