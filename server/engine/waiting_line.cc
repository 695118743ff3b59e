#include "server/engine/waiting_line.h"

#include <algorithm>
#include <optional>

#include "core/plan/planner.h"
#include "core/view/patience.h"
#include "server/engine/restrictions.h"

namespace cardroom::server {
namespace {

bool WaitsTooLong(const Books& books, const Reservation& reservation) {
  const auto lingers = [&](const PodPtr& awaited) {
    const PodPtr pod = books.store().FindPodByUid(awaited->uid);
    return pod && pod->phase == PodPhase::kActive && IsLingering(*pod, books.cluster.settings(), books.now);
  };
  return !reservation.draft && !reservation.pinned() &&
         std::ranges::any_of(reservation.holds, [&](const Hold& hold) {
           return std::ranges::any_of(hold.placement.awaited, lingers) ||
                  std::ranges::any_of(hold.placement.awaited_for_quota, lingers);
         });
}

}  // namespace

std::vector<PodPtr> PodsThatWaitTooLong(const Books& books) {
  std::vector<PodPtr> pods;
  for (const auto& [id, reservation] : books.ledger().reservations()) {
    if (WaitsTooLong(books, *reservation)) pods.push_back(reservation->holds.front().placement.pod);
  }
  return pods;
}

void DropIfQuickerPlan(State& state, const PodPtr& pod) {
  ReservationPtr reservation;
  std::optional<Cluster> without;
  Question question;
  {
    const State::Access books = state.Lock();
    reservation = books->ledger().FindByPod(pod->uid);
    if (!reservation || !WaitsTooLong(*books, *reservation)) return;
    if (!books->AskerOf(reservation->holds.front().placement.pod).long_waits.Allows(books->now)) return;
    question = books->AskerOf(pod).question;
    without = books->cluster;
  }
  without->Release(reservation->id, "");
  Request request = without->RequestFor(question.pod, state.Now(), question.siblings);
  request = Narrow(*state.Lock(), question, std::move(request)).request;
  const Decision quicker = Decide(request);
  if (!quicker.has_plan() || AwaitsLingeringPod(request, quicker)) return;

  const State::Access books = state.LockToChange();
  const ReservationPtr standing = books->ledger().Find(reservation->id);
  if (!standing || !WaitsTooLong(*books, *standing) || !books->cap.TooLarge(quicker).empty()) return;
  books->backoff.Excuse(reservation->id);
  books->cluster.Release(reservation->id, "it has waited for preemption.maxWait, and there is another plan");
  books->AskerOf(pod).waiting = question.by_scheduler;
  if (!pod->by_volcano) books->Wake(pod);
}

}  // namespace cardroom::server
