#include "core/cluster/hold_review.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "core/cluster/grant_review.h"
#include "core/cluster/node_builder.h"
#include "core/view/card_usage.h"

namespace cardroom {
namespace {

const Hold& HoldOf(const HeldRoom& held, const Ledger& ledger) {
  return *ledger.Find(held.reservation)->Find(held.pod->uid);
}

// Nobody is evicted for a node that may be broken. But room that evictions have already paid for is kept
// through a rest, since planning anew would evict again. If the plugin is down, the allocatable soon says so.
bool OutlastsRest(const NodeState& state, const Reservation& reservation, const Ledger& ledger) {
  return !HasEvictionsToMake(reservation, ledger) &&
         (state.awaits_probe || reservation.plan->outcome == Outcome::kPreempt);
}

// A card may be divided anew while room is held on it.
bool IsOnOffer(const CardUse& use, const Card& card) {
  if (!use.instance || !card.geometry) return !use.instance && !card.geometry;
  return std::ranges::count(card.geometry->instances(), *use.instance) > 0;
}

// Empty if the node can still serve the hold, room apart.
std::string Unusable(const NodeState& state, const HeldRoom& held, const Ledger& ledger) {
  const Placement& placement = HoldOf(held, ledger).placement;
  const std::string& node = placement.node;
  if (state.unusable || !Admits(*state.node, *placement.pod->pending)) {
    return absl::StrCat("node ", node, " no longer admits the pod");
  }
  if (placement.dialect == &kNoGpus) return "";
  const GpuRequest* request = placement.request();
  if ((state.gpus_unusable && !state.resting) || (request != nullptr && !state.Counts(*request)) ||
      (placement.dialect != &kPlainGpus && state.dialect != placement.dialect)) {
    return absl::StrCat("the GPUs of node ", node, " can no longer be used");
  }
  if ((state.resting || state.awaits_probe) && !OutlastsRest(state, *ledger.Find(held.reservation), ledger)) {
    return absl::StrCat("the kubelet of node ", node, " has rejected a GPU pod");
  }
  for (const CardUse& use : placement.cards) {
    const int card = FindCard(*state.gpus, use);
    if (card < 0 || (state.usable & CardBit(card)) == 0 || !IsOnOffer(use, state.gpus->cards[card])) {
      return absl::StrCat("card ", use.card_id, " of node ", node, " can no longer be used");
    }
  }
  return "";
}

bool HoldingsFitIn(const NodeState& state, const HeldRoom& held, std::vector<int64_t> counters) {
  return std::ranges::all_of(held.holdings,
                             [&](int32_t holding) { return state.dra.Join(holding, counters); });
}

bool FitsIn(const NodeState& state, const HeldRoom& held, const Room& room) {
  if (!held.holdings.empty() && !HoldingsFitIn(state, held, room.counters)) return false;
  for (int i = 0; i < kScalarCount; ++i) {
    if (held.scalars[i] > 0 && held.scalars[i] > room.scalars[i]) return false;
  }
  for (int card = 0; card < state.card_count(); ++card) {
    if (held.cards[card].slots > 0 && !held.cards[card].FitsIn(room.cards[card])) return false;
  }
  for (const CounterUse& use : held.counters) {
    if (use.amount > room.counters[use.counter]) return false;
  }
  const auto all_fit = [&](const std::vector<NamedAmount>& requests, bool if_not_listed) {
    return std::ranges::all_of(requests, [&](const NamedAmount& wanted) {
      const int at = state.FindExtended(wanted.name);
      if (held.extended_claim && (at < 0 || state.node->allocatable.extended[at].amount == 0)) return true;
      return at < 0 ? if_not_listed : wanted.amount <= room.extended[at];
    });
  };
  return all_fit(held.pod->requests.extended, false) && all_fit(held.pod->requests.devices, true);
}

// Whether room that came free in another way than planned will do. It will not if the awaited pods are in the
// way for more than their room, or if the room is part of what another hold is waiting for.
bool CanStopWaiting(const NodeState& state, const HeldRoom& held) {
  const Pod& pod = *held.pod;
  const auto must_go = [&](int i) {
    return state.residents[i].claimed || !state.residents[i].pod->terms.empty();
  };
  if (!pod.host_ports.empty() || !pod.terms.empty() || !pod.claims.empty() ||
      !pod.pending->affinity.empty() || !pod.pending->unmodelled.empty() ||
      std::ranges::any_of(held.awaited, must_go)) {
    return false;
  }
  NodeState without = state;
  std::erase_if(without.holds, [&](const HeldRoom& other) { return other.pod == held.pod; });
  SumRooms(without);
  for (int card = 0; card < state.card_count(); ++card) {
    if (state.strict_cores && held.cards[card].slots > 0 && without.now.cards[card].cores <= 0) return false;
  }
  return FitsIn(state, held, without.now);
}

// When the last of the pods that the hold awaits on any node should be gone. Nothing if they all are, and
// infinite if one of them is no longer leaving.
std::optional<absl::Time> LastExitElsewhere(const HeldRoom& held, ClusterState& cluster) {
  const Placement& placement = HoldOf(held, cluster.ledger).placement;
  std::optional<absl::Time> last;
  for (const PodPtr& awaited : placement.awaited_elsewhere) {
    const PodPtr pod = cluster.store.FindPodByUid(awaited->uid);
    if (pod == nullptr || pod->phase != PodPhase::kActive) continue;
    cluster.remote_waits[pod->uid].insert(placement.node);
    const Claim* claim = cluster.ledger.FindClaim(pod->uid);
    last =
        std::max(last, {pod->deadline.value_or(claim != nullptr ? claim->deadline : absl::InfiniteFuture())});
  }
  return last;
}

// Those furthest along first, then by priority, then the oldest.
std::vector<const HeldRoom*> ByPrecedence(const NodeState& state) {
  std::vector<const HeldRoom*> holds;
  for (const HeldRoom& held : state.holds) holds.push_back(&held);
  std::ranges::stable_sort(holds, [](const HeldRoom* a, const HeldRoom* b) {
    return std::tie(b->state, b->priority) < std::tie(a->state, a->priority);
  });
  return holds;
}

// Drops at most one reservation, since that changes the room of the rest.
bool DropUnusable(const NodeState& state, ClusterState& cluster) {
  Room later = state.later;
  for (const HeldRoom& held : state.holds) state.Free(held, later);
  for (const HeldRoom* held : ByPrecedence(state)) {
    if (held->state != HoldState::kBinding) {
      std::string reason = Unusable(state, *held, cluster.ledger);
      if (reason.empty())
        reason = WhyGrantsLapse(HoldOf(*held, cluster.ledger).placement, state, cluster.store.dra);
      if (reason.empty() && !FitsIn(state, *held, later)) {
        reason = absl::StrCat("the room on node ", state.node->name, " was taken by another pod");
      }
      if (reason.empty() && LastExitElsewhere(*held, cluster) == absl::InfiniteFuture())
        reason = "a pod that it waits for is no longer leaving";
      if (!reason.empty()) {
        cluster.Drop(held->reservation, std::move(reason));
        return true;
      }
    }
    state.Free(*held, later, -1);
  }
  return false;
}

void SetState(const HeldRoom& held, HoldState state, ClusterState& cluster) {
  cluster.ledger.Edit(held.reservation, [&](Reservation& reservation) {
    for (Hold& hold : reservation.holds) {
      if (hold.placement.pod != held.pod) continue;
      hold.state = state;
      if (state != HoldState::kReady) continue;
      hold.placement.awaited.clear();
      hold.placement.awaited_elsewhere.clear();
    }
  });
  const ReservationPtr edited = cluster.ledger.Find(held.reservation);
  if (!edited->ready()) return;
  cluster.events.push_back({ReservationEvent::Kind::kReady, edited});
  cluster.unverified.insert(edited->id);
}

void Extend(const NodeState& state, const HeldRoom& held, std::optional<absl::Time> last_exit,
            ClusterState& cluster) {
  absl::Time expires =
      state.resting ? state.node->rest->until + cluster.settings.hold_time : absl::InfinitePast();
  if (last_exit) expires = std::max(expires, *last_exit + cluster.settings.hold_time);
  for (const int i : held.awaited) {
    if (state.residents[i].leaving) {
      expires = std::max(expires, state.residents[i].deadline + cluster.settings.hold_time);
    }
  }
  if (expires <= cluster.ledger.Find(held.reservation)->expires) return;
  cluster.ledger.Edit(held.reservation, [&](Reservation& reservation) { reservation.expires = expires; });
}

}  // namespace

bool HasEvictionsToMake(const Reservation& reservation, const Ledger& ledger) {
  return std::ranges::any_of(reservation.plan->victims, [&](const Victim& victim) {
    const Claim* claim = ledger.FindClaim(victim.pod->uid);
    return claim != nullptr && !claim->irrevocable;
  });
}

bool Admits(const Node& node, const PendingSpec& pending) {
  if (node.cordoned && !ToleratesCordon(pending)) return false;
  for (const Taint& taint : node.taints) {
    if (taint.effect != TaintEffect::kPreferNoSchedule && !Tolerates(pending, taint)) return false;
  }
  return node.Matches(pending.node_selector) && node.Matches(pending.node_affinity);
}

void ReviewHolds(const NodeState& state, ClusterState& cluster) {
  if (state.holds.empty() || DropUnusable(state, cluster)) return;
  Room free = state.EmptyRoom();
  for (int i = 0; i < std::ssize(state.residents); ++i) state.Free(i, free, -1);
  for (const HeldRoom* held : ByPrecedence(state)) {
    const bool rests = state.resting && HoldOf(*held, cluster.ledger).placement.dialect != &kNoGpus;
    bool ready = held->state == HoldState::kBinding || (!rests && FitsIn(state, *held, free));
    if (held->state == HoldState::kWaiting) {
      const std::optional<absl::Time> last_exit = LastExitElsewhere(*held, cluster);
      ready = ready && !last_exit && (held->awaited.empty() || CanStopWaiting(state, *held));
      Extend(state, *held, last_exit, cluster);
    }
    if (ready) state.Free(*held, free, -1);
    if (ready == (held->state == HoldState::kWaiting)) {
      SetState(*held, ready ? HoldState::kReady : HoldState::kWaiting, cluster);
    }
  }
}

void ExpireHolds(absl::Time now, ClusterState& cluster) {
  absl::Time next = cluster.budgets.Expire(now);
  std::vector<ReservationId> expired;
  for (const auto& [id, reservation] : cluster.ledger.reservations()) {
    if (reservation->expires > now) {
      next = std::min(next, reservation->expires);
    } else {
      expired.push_back(id);
    }
  }
  for (const ReservationId id : expired) cluster.Drop(id, "the hold expired");

  std::vector<PodPtr> lapsed;
  for (const auto& [uid, claim] : cluster.ledger.claims()) {
    const absl::Time lapses = claim.deadline + cluster.settings.hold_time;
    if (lapses > now) {
      next = std::min(next, lapses);
    } else if (cluster.ledger.Find(claim.reservation) == nullptr) {
      lapsed.push_back(claim.victim.pod);
    }
  }
  for (const PodPtr& pod : lapsed) {
    cluster.ledger.RemoveClaim(pod->uid);
    cluster.budgets.Refund(*pod);
  }
  cluster.next_deadline = next;
}

}  // namespace cardroom
