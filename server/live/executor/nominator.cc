#include "server/live/executor/nominator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/engine/restrictions.h"
#include "server/journal/log.h"
#include "server/live/records/hold_record.h"

namespace cardroom::server {
namespace {

// A scheduler clears a nomination when its own preemption finds nothing. Ours is put back, but not before the
// watch has had time to show it.
constexpr absl::Duration kRenominateAfter = absl::Seconds(1);
constexpr absl::Duration kStraysPeriod = absl::Seconds(1);
constexpr absl::Duration kFirstRewake = absl::Seconds(1);
constexpr absl::Duration kLongestRewake = absl::Seconds(30);
// A hold that cannot be written allows no eviction, so its room is given up.
constexpr int kRefusalsBeforeDropping = 5;
constexpr std::string_view kNoSuchNode = "wake.cardroom.io";
constexpr int kWakesBeforeTaint = 2;
// They take five minutes, after which a scheduler tries the pod by itself.
constexpr int kMostWakes = 14;
// One withdrawn nomination wakes most other pods too, so theirs are given the time to become needless.
constexpr absl::Duration kBetweenRewakes = absl::Milliseconds(100);
constexpr absl::Duration kOverlookedAfter = absl::Seconds(3);

// A scheduler repeats a filter call that fails, but not a preempt call, so the server may never hear of a
// pod. It takes one at a time, since such pods may also just be far back in a scheduler's queue.
void AdoptOverlooked(Books& books) {
  std::vector<PodPtr> overlooked;
  absl::flat_hash_set<std::string_view> known_gangs;
  for (const PodPtr& pod : books.store().pending()) {
    const Demand& demand = *pod->demand;
    if (!demand.WantsGpu() || demand.within_queue || demand.gated || pod->deadline) continue;
    if (books.askers.contains(pod->uid) || books.ledger().FindByPod(pod->uid)) {
      if (pod->gang() != nullptr) known_gangs.insert(pod->gang()->key);
    } else if (books.now - pod->created >= kOverlookedAfter) {
      overlooked.push_back(pod);
    }
  }
  std::erase_if(overlooked,
                [&](const PodPtr& pod) { return pod->gang() && known_gangs.contains(pod->gang()->key); });
  if (overlooked.empty()) return;
  const auto priority = [&](const PodPtr& pod) { return books.store().PriorityOf(*pod); };
  Asker& asker = books.AskerOf(std::ranges::max(overlooked, {}, priority));
  asker.adopted = asker.waiting = true;
  books.news = true;
}

// Without its scheduler's offer, it cannot be told whether there is a plan for such a pod.
void AskForOffers(Books& books) {
  for (auto& [uid, asker] : books.askers) {
    if (!asker.adopted || !asker.waiting) continue;
    const PodPtr pod = books.store().FindPodByUid(uid);
    if (!pod || !pod->demand || pod->demand->gated || !NeedsOffers(books.store(), *pod)) continue;
    asker.waiting = false;
    books.Wake(pod);
  }
}

}  // namespace

void Nominator::Adopt(const Books& books) {
  for (const PodPtr& pod : books.store().pending()) {
    if (!pod->demand->stored_hold.empty()) NoteUnknownRecord(pod);
  }
}

void Nominator::NoteUnknownRecord(const PodPtr& pod) {
  Marks& marks = marks_[pod->uid];
  marks.pod = pod;
  marks.has_record = true;
  marks.recorded = 0;
  if (marks.nominated.empty()) marks.nominated = pod->demand->nominated_node;
}

bool Nominator::Stored(const Reservation& reservation) const {
  return std::ranges::all_of(reservation.holds, [&](const Hold& hold) {
    const auto marks = marks_.find(hold.placement.pod->uid);
    return marks != marks_.end() && marks->second.recorded == reservation.id;
  });
}

void Nominator::Pass(Books& books) {
  ++pass_;
  if (books.now - strays_at_ >= kStraysPeriod) {
    FindStrays(books);
    AdoptOverlooked(books);
    AskForOffers(books);
  }
  for (auto& entry : std::exchange(books.notices, {})) {
    queue_.Add([this, notice = std::move(entry.second)] {
      calls_.PostEvent(*notice.pod, notice.reason, notice.message).IgnoreError();
    });
  }
  for (auto& [uid, pod] : std::exchange(books.wakes, {})) {
    Marks& marks = marks_[uid];
    marks.pod = pod;
    if (AwaitsAnswer(books, marks)) {
      marks.next_wake = books.now;  // It is brought forward, and keeps its strength.
    } else {
      marks.wake_wanted = true;
      if (marks.woken_for == 0) marks.wakes = 0;
    }
  }
  for (const auto& [id, reservation] : books.ledger().reservations()) {
    if (!reservation->draft) Announce(books, *reservation);
  }
  for (auto entry = marks_.begin(); entry != marks_.end();) {
    const auto current = entry++;
    Marks& marks = current->second;
    if (marks.pass == pass_ || marks.busy || books.now < marks.retry_at) continue;
    Withdraw(books, marks);
    if (!marks.busy && marks.unanswered) WakeAgain(books, marks);
    if (!marks.busy && !marks.unanswered) marks_.erase(current);
  }
  taint_.Pass(books);
}

// A write that had no answer, ours or an earlier leader's, may arrive after later ones. A successor would
// then take up the wrong plan. One look is not enough, since the watch may just be behind.
void Nominator::FindStrays(const Books& books) {
  strays_at_ = books.now;
  const absl::flat_hash_set<std::string> before = std::exchange(strays_, {});
  for (const PodPtr& pod : books.store().pending()) {
    const std::string& shown = pod->demand->stored_hold;
    const auto known = marks_.find(pod->uid);
    const bool in_order = known == marks_.end() ? shown.empty() && pod->demand->nominated_node != kNoSuchNode
                                                : known->second.busy || known->second.record == shown;
    if (in_order) continue;
    if (before.contains(pod->uid)) {
      NoteUnknownRecord(pod);
    } else {
      strays_.insert(pod->uid);
    }
  }
}

void Nominator::Announce(Books& books, const Reservation& reservation) {
  const bool ready = reservation.ready();
  const bool awaits = reservation.outcome != Outcome::kPlace || !ready;
  // Once some of a gang are bound, the room of the rest must outlast a restart.
  const bool several = std::ssize(reservation.holds) + reservation.bound > 1;
  std::vector<std::string> records;
  for (size_t i = 0; i < reservation.holds.size(); ++i) {
    const Hold& hold = reservation.holds[i];
    const PodPtr& pod = hold.placement.pod;
    const Asker* asker = books.FindAsker(pod->uid);
    const bool taken =
        hold.state == HoldState::kBinding || (asker != nullptr && asker->passed == reservation.id);
    const auto known = marks_.find(pod->uid);
    if (known == marks_.end() && !awaits && (taken || asker == nullptr || !asker->question.by_scheduler))
      continue;
    Marks& marks = known != marks_.end() ? known->second : marks_[pod->uid];
    marks.pod = pod;
    marks.pass = pass_;
    marks.wake_wanted = false;
    marks.unanswered.reset();
    if (marks.busy || books.now < marks.retry_at || (taken && (marks.recorded == reservation.id || !awaits)))
      continue;

    PodMarks change;
    std::string event;
    if ((awaits || several) && marks.recorded != reservation.id) {
      if (records.empty()) records = WriteHoldRecords(reservation);
      change.hold = records[i];
      if (!reservation.victims.empty()) event = reservation.reason;
    } else if (marks.has_record && marks.recorded != reservation.id) {
      change.hold = "";
    }
    change.wake = ready && !taken && (marks.woken_for != reservation.id || marks.next_wake <= books.now);
    if (change.wake && marks.woken_for == reservation.id && marks.wakes >= kWakesBeforeTaint)
      taint_.Request();
    const PodPtr stored = books.store().FindPodByUid(pod->uid);
    const bool cleared = stored && stored->demand && stored->demand->nominated_node != hold.placement.node &&
                         books.now - marks.nominated_at >= kRenominateAfter;
    if (!taken && (change.wake || cleared || marks.nominated != hold.placement.node)) {
      change.nominated_node = hold.placement.node;
    }
    if (!change.empty()) Send(marks, std::move(change), reservation.id, std::move(event));
  }
}

void Nominator::Withdraw(const Books& books, Marks& marks) {
  const PodPtr stored = books.store().FindPodByUid(marks.pod->uid);
  const bool pending = !stored || (stored->node.empty() && !stored->deadline);
  PodMarks change{.wake = marks.wake_wanted && pending};
  if (marks.has_record) change.hold = "";
  if (marks.nominated == kNoSuchNode || (pending && !marks.nominated.empty())) change.nominated_node = "";
  // No extender is asked about a pod that wants no GPU, so no answer will come.
  if (change.wake && marks.pod->demand->WantsGpu()) marks.unanswered = books.now;
  if (!change.empty()) Send(marks, std::move(change), 0, "");
}

bool Nominator::AwaitsAnswer(const Books& books, const Marks& marks) {
  const Asker* asker = books.FindAsker(marks.pod->uid);
  return marks.unanswered && asker != nullptr && asker->asked_at <= *marks.unanswered &&
         marks.wakes < kMostWakes;
}

void Nominator::WakeAgain(const Books& books, Marks& marks) {
  const PodPtr stored = books.store().FindPodByUid(marks.pod->uid);
  if (!AwaitsAnswer(books, marks) || !stored || !books.store().pending().contains(stored) ||
      stored->deadline) {
    marks.unanswered.reset();
    return;
  }
  if (books.now < marks.next_wake || books.now - woken_again_at_ < kBetweenRewakes) return;
  woken_again_at_ = books.now;
  if (marks.wakes >= kWakesBeforeTaint) taint_.Request();
  // The next pass withdraws the nomination and changes the annotation. That of another scheduler stays.
  marks.wake_wanted = true;
  const std::string& nominated = stored->demand->nominated_node;
  if (nominated.empty() || nominated == kNoSuchNode) {
    Send(marks, {.nominated_node = std::string(kNoSuchNode)}, 0, "");
  }
}

void Nominator::Send(Marks& marks, PodMarks change, ReservationId reservation, std::string event) {
  marks.busy = true;
  // A write that fails may have taken effect.
  if (change.hold && !change.hold->empty()) marks.has_record = true;
  if (change.nominated_node && marks.nominated.empty()) marks.nominated = "?";
  if (change.wake) marks.wake_wanted = false;
  queue_.Add([this, pod = marks.pod, change = std::move(change), reservation, event = std::move(event)] {
    const absl::Status status = calls_.Mark(*pod, change);
    Sent(pod->uid, change, reservation, status);
    if (status.ok() && !event.empty()) {
      calls_.PostEvent(*pod, "Preempting", event).IgnoreError();
    } else if (!status.ok() && !absl::IsNotFound(status) && !absl::IsCancelled(status)) {
      Log(Severity::kWarning,
          absl::StrCat("cannot update the status of ", pod->Key(), ": ", status.message()));
    }
  });
}

void Nominator::Sent(const std::string& uid, const PodMarks& change, ReservationId reservation,
                     const absl::Status& status) {
  const State::Access books = state_.LockToChange();
  books->news = true;
  Marks& marks = marks_.at(uid);
  marks.busy = false;
  if (status.ok()) {
    marks.failures = 0;
    if (change.hold) {
      marks.record = *change.hold;
      marks.has_record = !marks.record.empty();
      marks.recorded = marks.has_record ? reservation : 0;
    }
    if (change.nominated_node) marks.nominated = *change.nominated_node;
    if (change.nominated_node) marks.nominated_at = books->now;
    if (!change.wake) return;
    if (std::exchange(marks.woken_for, reservation) != reservation) marks.wakes = 0;
    marks.next_wake = books->now + std::min(kFirstRewake * (1 << std::min(marks.wakes, 10)), kLongestRewake);
    ++marks.wakes;
    return;
  }
  marks.wake_wanted = marks.wake_wanted || change.wake;
  marks.retry_at = books->now + RetryDelay(++marks.failures);
  const bool gone = absl::IsNotFound(status);
  if (!gone && (IsTransient(status) || marks.failures < kRefusalsBeforeDropping)) return;
  if (gone || (change.hold && !change.hold->empty())) {
    books->cluster.Release(reservation, gone ? "pod " + marks.pod->Key() + " was deleted"
                                             : absl::StrCat("its hold cannot be stored: ", status.message()));
  }
  if (gone || reservation == 0) marks_.erase(uid);
}

}  // namespace cardroom::server
