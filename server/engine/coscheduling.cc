#include "server/engine/coscheduling.h"

#include <algorithm>

namespace cardroom::server {
namespace {

// Each member that waits for the others keeps a call to the shim open.
constexpr size_t kMostWaitingBinds = 128;

// Whether Coscheduling holds the pod back until its gang's minimum has passed.
bool AwaitsMinimum(const Store& store, const Pod& pod) {
  return pod.demand && pod.by_koordinator && pod.gang() != nullptr &&
         pod.gang()->key.starts_with("scheduling.sigs.k8s.io/") &&
         std::ranges::all_of(store.MembersOf(pod.gang()->key),
                             [](const PodPtr& p) { return p->node.empty(); });
}

bool CanReplace(const Pod& pod, const Pod& sibling) {
  Demand demand = *pod.demand;
  demand.nominated_node = sibling.demand->nominated_node;
  demand.stored_hold = sibling.demand->stored_hold;
  return demand == *sibling.demand && pod.requests == sibling.requests && pod.priority == sibling.priority &&
         pod.host_ports == sibling.host_ports && pod.anti_affinity == sibling.anti_affinity;
}

// Null if there is none.
PodPtr SiblingToReplace(const Books& books, const Pod& pod, const Offer& offer) {
  if (offer.phase != Offer::Phase::kFilter || !AwaitsMinimum(books.store(), pod) ||
      books.store().Repels(pod) || books.ledger().FindByPod(pod.uid) ||
      !books.store().FindPodByUid(pod.uid)) {
    return nullptr;
  }
  PodPtr found;
  absl::Time earliest = absl::InfiniteFuture();
  for (const PodPtr& member : books.store().MembersOf(pod.gang()->key)) {
    const ReservationPtr reservation = books.ledger().FindByPod(member->uid);
    const Asker* asker = books.FindAsker(member->uid);
    if (!reservation || asker == nullptr || asker->asked_at >= earliest || !reservation->ready()) continue;
    const Hold& hold = *reservation->Find(member->uid);
    if (hold.state != HoldState::kReady || !CanReplace(pod, *member) || !offer.Lists(hold.placement.node))
      continue;
    found = member;
    earliest = asker->asked_at;
  }
  return found;
}

}  // namespace

bool TakeSiblingsHold(State& state, const Pod& pod, const Offer& offer) {
  if (pod.gang() == nullptr || !SiblingToReplace(*state.Lock(), pod, offer)) return false;
  const State::Access books = state.LockToChange();
  const PodPtr sibling = SiblingToReplace(*books, pod, offer);
  if (!sibling) return false;
  const PodPtr stored = books->store().FindPodByUid(pod.uid);
  books->cluster.HandOver(sibling->uid, stored);
  books->AskerOf(stored).waiting = false;
  books->AskerOf(sibling).waiting = true;
  books->AskerOf(sibling).passed = 0;
  books->news = true;
  return true;
}

int MembersBehind(const Books& books, const Pod& pod) {
  const ReservationPtr reservation = books.ledger().FindByPod(pod.uid);
  if (!reservation || reservation->bound > 0 || reservation->holds.size() > kMostWaitingBinds ||
      !AwaitsMinimum(books.store(), pod)) {
    return 0;
  }
  return static_cast<int>(std::ranges::count_if(reservation->holds, [](const Hold& hold) {
    return hold.state != HoldState::kBinding && hold.placement.pod->demand->WantsGpu();
  }));
}

}  // namespace cardroom::server
