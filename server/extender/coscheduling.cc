#include "server/extender/coscheduling.h"

#include <algorithm>

#include "core/plan/validate_plan.h"

namespace cardroom::server {
namespace {

// Each member that waits for the others keeps a call to the shim open.
constexpr size_t kMostWaitingBinds = 128;

// Whether Coscheduling holds the pod back until its gang's minimum has passed.
bool AwaitsMinimum(const Store& store, const Pod& pod) {
  return pod.pending && pod.by_koordinator && pod.gang() != nullptr &&
         pod.gang()->key.starts_with("scheduling.sigs.k8s.io/") &&
         std::ranges::all_of(store.MembersOf(pod.gang()->key),
                             [](const PodPtr& p) { return p->node.empty(); });
}

// Whether the rules of all pods, its siblings' too, treat the pod as they do the sibling.
bool CanReplace(const Store& store, const Pod& pod, const Pod& sibling) {
  PendingSpec pending = *pod.pending;
  pending.nominated_node = sibling.pending->nominated_node;
  pending.stored_hold = sibling.pending->stored_hold;
  pending.stored_keep = sibling.pending->stored_keep;
  pending.refused_for_rules = sibling.pending->refused_for_rules;
  const auto alike = [&](const PodSelection& pods) { return pods.Matches(pod) == pods.Matches(sibling); };
  return pending == *sibling.pending && pod.requests == sibling.requests &&
         pod.priority == sibling.priority && pod.host_ports == sibling.host_ports &&
         pod.terms == sibling.terms && pod.claims == sibling.claims &&
         pod.gather_rules == sibling.gather_rules && store.TermsAbout(pod) == store.TermsAbout(sibling) &&
         std::ranges::all_of(pod.terms, alike, &PodTerm::pods) &&
         std::ranges::all_of(pending.affinity, alike, &PodTerm::pods) &&
         std::ranges::all_of(pending.spread, alike, &SpreadConstraint::pods);
}

// Whether the devices that one pod's claim was granted would do for that of another.
bool ClaimsAlike(const DeviceStore& dra, const std::string& ns, const DeviceClaimRef& a,
                 const DeviceClaimRef& b) {
  const DeviceClaimPtr first = dra.FindClaim(ns, a.claim);
  const DeviceClaimPtr second = dra.FindClaim(ns, b.claim);
  if (a.name != b.name || !first || !second) return false;
  if (first == second) return true;
  // A claim that is no template's may be another member's too, which would then need more room.
  return !a.from_template.empty() && !b.from_template.empty() && !first->allocated && !second->allocated &&
         first->spec == second->spec;
}

bool CanTakeDevices(const Store& store, const Pod& pod, const Reservation& reservation,
                    const Placement& held) {
  if (held.claims.empty() && pod.device_claims.empty()) return true;
  return !reservation.pinned() &&
         std::ranges::equal(pod.device_claims, held.pod->device_claims, [&](const auto& a, const auto& b) {
           return ClaimsAlike(store.dra, pod.ns, a, b);
         });
}

// Devices are granted to one pod's claims, so such a hold cannot be handed over. The gang's room is released
// and held anew in one step, with the checks that a stored hold gets.
bool HoldAnew(const Pod& sibling, const PodPtr& heir, WritableState& state) {
  const ReservationPtr old = state.ledger().FindByPod(sibling.uid);
  Plan plan = *old->plan;
  plan.victims.clear();
  plan.placements.clear();
  for (const Hold& hold : old->holds) plan.placements.push_back(hold.placement);
  Placement& taken = plan.placements[old->Find(sibling.uid) - old->holds.data()];
  taken.pod = heir;
  for (ClaimGrant& grant : taken.claims) {
    const auto ref = std::ranges::find(heir->device_claims, grant.ref, &DeviceClaimRef::name);
    if (ref == heir->device_claims.end()) continue;
    grant.claim = ref->claim;
    grant.uid = state.store().dra.FindClaim(heir->ns, ref->claim)->uid;
  }
  std::ranges::sort(plan.placements, {}, [](const Placement& placement) { return placement.pod->Key(); });
  Reservation anew = *old;
  anew.plan = std::make_shared<const Plan>(std::move(plan));
  state.GiveUp(old->id, heir->Key() + " takes the place of " + sibling.Key());
  const absl::StatusOr<ReservationPtr> held = RestoreReservation(std::move(anew), state.now, state.cluster());
  if (!held.ok()) return false;
  for (const Hold& hold : (*held)->holds) {
    ReservationId& passed = state.Track(hold.placement.pod).passed;
    if (passed == old->id) passed = (*held)->id;
  }
  return true;
}

// Null if there is none.
PodPtr SiblingToReplace(const State& state, const Pod& pod, const Offer& offer) {
  if (offer.phase != Offer::Phase::kFilter || !AwaitsMinimum(state.store(), pod) ||
      state.ledger().FindByPod(pod.uid) || !state.store().FindPodByUid(pod.uid)) {
    return nullptr;
  }
  PodPtr found;
  absl::Time earliest = absl::InfiniteFuture();
  for (const PodPtr& member : state.store().MembersOf(pod.gang()->key)) {
    const ReservationPtr reservation = state.ledger().FindByPod(member->uid);
    const TrackedPod* tracked = state.FindTracked(member->uid);
    if (!reservation || tracked == nullptr || tracked->asked_at >= earliest || !reservation->ready())
      continue;
    const Hold& hold = *reservation->Find(member->uid);
    if (hold.state != HoldState::kReady ||
        !CanTakeDevices(state.store(), pod, *reservation, hold.placement) ||
        !CanReplace(state.store(), pod, *member) || !offer.Lists(hold.placement.node))
      continue;
    found = member;
    earliest = tracked->asked_at;
  }
  return found;
}

}  // namespace

bool TakeSiblingsHold(GuardedState& guarded, const Pod& pod, const Offer& offer) {
  if (pod.gang() == nullptr) return false;
  if (!SiblingToReplace(*StateLock(guarded), pod, offer)) return false;
  const ChangeLock state(guarded);
  const PodPtr stored = state->store().FindPodByUid(pod.uid);
  const PodPtr sibling = stored ? SiblingToReplace(*state, *stored, offer) : nullptr;
  if (!sibling) return false;
  if (state->ledger().FindByPod(sibling->uid)->Find(sibling->uid)->placement.claims.empty()) {
    state->cluster().HandOver(sibling->uid, stored);
  } else if (!HoldAnew(*sibling, stored, *state)) {
    return false;
  }
  state->Track(stored).waiting = false;
  state->Track(sibling).waiting = true;
  state->Track(sibling).passed = 0;
  state->news = true;
  return true;
}

bool SkipsRackPlanning(const Store& store, const Pod& pod, const Offer& filter_offer) {
  const GangSpec* spec = AwaitsMinimum(store, pod) ? store.SpecOf(pod.gang()->key) : nullptr;
  return spec != nullptr && spec->minimum > 1 && filter_offer.nodes->size() > 1 &&
         std::ranges::count(spec->gather_rules, TopologySource::kKoordinator, &GatherRule::source) > 0;
}

int MembersBehind(const State& state, const Pod& pod) {
  const ReservationPtr reservation = state.ledger().FindByPod(pod.uid);
  if (!reservation || reservation->bound > 0 || reservation->holds.size() > kMostWaitingBinds ||
      !AwaitsMinimum(state.store(), pod)) {
    return 0;
  }
  return static_cast<int>(std::ranges::count_if(reservation->holds, [](const Hold& hold) {
    return hold.state != HoldState::kBinding && hold.placement.pod->pending->WantsGpu();
  }));
}

}  // namespace cardroom::server
