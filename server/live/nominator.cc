#include "server/live/nominator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/engine/log.h"
#include "server/live/hold_record.h"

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
  if (books.now - strays_at_ >= kStraysPeriod) FindStrays(books);
  for (auto& entry : std::exchange(books.notices, {})) {
    queue_.Add([this, notice = std::move(entry.second)] {
      calls_.PostEvent(*notice.pod, notice.reason, notice.message).IgnoreError();
    });
  }
  for (auto& [uid, pod] : std::exchange(books.wakes, {})) {
    Marks& marks = marks_[uid];
    marks.pod = pod;
    marks.wake_wanted = true;
  }
  for (const auto& [id, reservation] : books.ledger().reservations()) {
    if (!reservation->draft) Announce(books, *reservation);
  }
  for (auto entry = marks_.begin(); entry != marks_.end();) {
    const auto current = entry++;
    Marks& marks = current->second;
    if (marks.pass == pass_ || marks.busy || books.now < marks.retry_at) continue;
    Withdraw(books, marks);
    if (!marks.busy) marks_.erase(current);
  }
}

// A write that had no answer, ours or an earlier leader's, may arrive after later ones. A successor would
// then take up the wrong plan. One look is not enough, since the watch may just be behind.
void Nominator::FindStrays(const Books& books) {
  strays_at_ = books.now;
  const absl::flat_hash_set<std::string> before = std::exchange(strays_, {});
  for (const PodPtr& pod : books.store().pending()) {
    const std::string& shown = pod->demand->stored_hold;
    const auto known = marks_.find(pod->uid);
    if (known == marks_.end() ? shown.empty() : known->second.busy || known->second.record == shown) continue;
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
  if (pending && !marks.nominated.empty()) change.nominated_node = "";
  if (!change.empty()) Send(marks, std::move(change), 0, "");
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
    marks.wakes = std::exchange(marks.woken_for, reservation) == reservation ? marks.wakes + 1 : 0;
    marks.next_wake = books->now + std::min(kFirstRewake * (1 << std::min(marks.wakes, 10)), kLongestRewake);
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
