#include "server/extender/coscheduling.h"

#include <algorithm>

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
    if (hold.state != HoldState::kReady || !CanReplace(state.store(), pod, *member) ||
        !offer.Lists(hold.placement.node))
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
  const PodPtr sibling = SiblingToReplace(*state, pod, offer);
  if (!sibling) return false;
  const PodPtr stored = state->store().FindPodByUid(pod.uid);
  state->cluster().HandOver(sibling->uid, stored);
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
