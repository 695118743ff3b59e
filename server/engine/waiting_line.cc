#include "server/engine/waiting_line.h"

#include <algorithm>
#include <optional>

#include "core/plan/planner.h"
#include "core/view/patience.h"
#include "server/engine/restrictions.h"

namespace cardroom::server {
namespace {

bool WaitsTooLong(const State& state, const Reservation& reservation) {
  const auto lingers = [&](const PodPtr& awaited) {
    const PodPtr pod = state.store().FindPodByUid(awaited->uid);
    return pod && pod->phase == PodPhase::kActive && IsLingering(*pod, state.cluster.settings(), state.now);
  };
  return !reservation.draft && !reservation.pinned() &&
         std::ranges::any_of(reservation.holds, [&](const Hold& hold) {
           return std::ranges::any_of(hold.placement.awaited, lingers) ||
                  std::ranges::any_of(hold.placement.awaited_for_quota, lingers);
         });
}

}  // namespace

std::vector<PodPtr> PodsThatWaitTooLong(const State& state) {
  std::vector<PodPtr> pods;
  for (const auto& [id, reservation] : state.ledger().reservations()) {
    if (WaitsTooLong(state, *reservation)) pods.push_back(reservation->holds.front().placement.pod);
  }
  return pods;
}

void DropIfQuickerPlan(GuardedState& guarded, const PodPtr& pod) {
  ReservationPtr reservation;
  std::optional<Cluster> without;
  Question question;
  {
    const GuardedState::Access state = guarded.Lock();
    reservation = state->ledger().FindByPod(pod->uid);
    if (!reservation || !WaitsTooLong(*state, *reservation)) return;
    if (!state->Track(reservation->holds.front().placement.pod).long_waits.Allows(state->now)) return;
    question = state->Track(pod).question;
    without = state->cluster;
  }
  without->Release(reservation->id, "");
  Request request = without->RequestFor(question.pod, guarded.Now(), question.siblings);
  request = Restrict(*guarded.Lock(), question, std::move(request)).request;
  const Decision quicker = Decide(request);
  if (!quicker.has_plan() || AwaitsLingeringPod(request, quicker)) return;

  const GuardedState::Access state = guarded.LockToChange();
  const ReservationPtr standing = state->ledger().Find(reservation->id);
  if (!standing || !WaitsTooLong(*state, *standing) || !state->cap.TooLarge(quicker).empty()) return;
  state->backoff.Excuse(reservation->id);
  state->cluster.Release(reservation->id, "it has waited for preemption.maxWait, and there is another plan");
  state->Track(pod).waiting = question.by_scheduler;
  if (!pod->by_volcano) state->Wake(pod);
}

}  // namespace cardroom::server
