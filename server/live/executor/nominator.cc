#include "server/live/executor/nominator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/engine/restrictions.h"
#include "server/journal/log.h"
#include "server/journal/tenant_reason.h"
#include "server/live/records/hold_record.h"

namespace cardroom::server {
namespace {

// A scheduler clears a nomination when its own preemption finds nothing. Ours is put back, but not before the
// watch has had time to show it.
constexpr absl::Duration kRenominateAfter = absl::Seconds(1);
constexpr absl::Duration kEventDelay = absl::Milliseconds(50);  // The evictions go first.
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
void AdoptOverlooked(WritableState& state) {
  std::vector<PodPtr> overlooked;
  absl::flat_hash_set<std::string_view> known_gangs;
  for (const PodPtr& pod : state.store().pending()) {
    state.LetOthersIn();
    const PendingSpec& pending = *pod->pending;
    if (!pending.WantsGpu() || pending.within_queue || pending.gated() || pod->deadline) continue;
    if (state.tracked_pods.contains(pod->uid) || state.ledger().FindByPod(pod->uid)) {
      if (pod->gang() != nullptr) known_gangs.insert(pod->gang()->key);
    } else if (state.now - pod->created >= kOverlookedAfter) {
      overlooked.push_back(pod);
    }
  }
  PodPtr highest;
  for (const PodPtr& pod : overlooked) {
    state.LetOthersIn();
    if (pod->gang() && known_gangs.contains(pod->gang()->key)) continue;
    if (!highest || state.store().PriorityOf(*pod) > state.store().PriorityOf(*highest)) highest = pod;
  }
  if (!highest || state.FindTracked(highest->uid) != nullptr) return;
  TrackedPod& tracked = state.Track(highest);
  tracked.adopted = tracked.waiting = true;
  state.news = true;
}

// A scheduler makes no call for a pod that only an eviction on another node can help, since it looks for
// victims on the pod's own node alone. Its refusal then stands for the call. And without a scheduler's offer,
// it cannot be told whether there is a plan for a pod with a constraint that is not modelled.
void FollowUpAdopted(State& state) CARDROOM_LOCKED {
  state.ForEach(state.tracked_pods, [&](TrackedPod& tracked) {
    if (!tracked.adopted) return;
    const PodPtr pod = state.store().FindPodByUid(tracked.question.pod->uid);
    if (!pod || !pod->pending || pod->pending->gated()) return;
    if (pod->pending->refused_for_rules && state.schedulers.contains(pod->pending->scheduler_name)) {
      state.Remember({.pod = pod, .by_scheduler = true});
      tracked.waiting = state.news = true;
    } else if (tracked.waiting && NeedsOffers(state, pod)) {
      tracked.waiting = false;
      state.Wake(pod);
    }
  });
}

// A scheduler counts the pods that are nominated for a node, and not those for other nodes. So members that
// spread would bar each other if several were nominated for one node.
bool AwaitsTurn(const Pod& pod, const std::string& node,
                absl::flat_hash_set<std::string_view>& nodes_in_use) {
  return std::ranges::any_of(pod.pending->spread, &SpreadConstraint::required) &&
         !nodes_in_use.insert(node).second;
}

}  // namespace

void Nominator::Adopt(WritableState& state) {
  for (const PodPtr& pod : state.store().pending()) {
    state.LetOthersIn();
    if (!pod->pending->stored_hold.empty()) NoteUnknownRecord(pod);
  }
}

void Nominator::NoteUnknownRecord(const PodPtr& pod) {
  Marks& marks = marks_[pod->uid];
  marks.pod = pod;
  marks.has_record = true;
  marks.recorded = 0;
  if (marks.nominated.empty()) marks.nominated = pod->pending->nominated_node;
}

bool Nominator::Stored(const Reservation& reservation) const {
  return std::ranges::all_of(reservation.holds, [&](const Hold& hold) CARDROOM_LOCKED {
    const auto marks = marks_.find(hold.placement.pod->uid);
    return marks != marks_.end() && marks->second.recorded == reservation.id;
  });
}

void Nominator::Pass(WritableState& state) {
  ++pass_;
  if (state.now - strays_at_ >= kStraysPeriod) {
    FindStrays(state);
    AdoptOverlooked(state);
    FollowUpAdopted(state);
  }
  state.EraseIf(state.notices, [&](const Notice& notice) {
    queue_.Add([this, notice] {
      calls_.PostEvent(EventOn(*notice.pod, notice.reason, notice.message)).IgnoreError();
    });
    return true;
  });
  state.EraseIf(state.wakes, [&](const PodPtr& pod) CARDROOM_LOCKED {
    Marks& marks = marks_[pod->uid];
    marks.pod = pod;
    if (AwaitsAnswer(state, marks)) {
      marks.next_wake = state.now;  // It is brought forward, and keeps its strength.
    } else {
      marks.wake_wanted = true;
      if (marks.woken_for == 0) marks.wakes = 0;
    }
    return true;
  });
  for (const auto& [id, reservation] : state.ledger().reservations()) {
    state.LetOthersIn();
    if (!reservation->draft) Announce(state, *reservation);
  }
  state.EraseIf(marks_, [&](Marks& marks) CARDROOM_LOCKED {
    if (marks.pass == pass_ || marks.busy || state.now < marks.retry_at) return false;
    if (const PodPtr stored = state.store().FindPodByUid(marks.pod->uid); stored && MustNotBeWritten(*stored))
      return false;
    Withdraw(state, marks);
    if (!marks.busy && marks.unanswered) WakeAgain(state, marks);
    return !marks.busy && !marks.unanswered;
  });
  taint_.Pass(state);
}

// A write that had no answer, ours or an earlier leader's, may arrive after later ones. A successor would
// then take up the wrong plan. One look is not enough, since the watch may just be behind.
void Nominator::FindStrays(WritableState& state) {
  strays_at_ = state.now;
  const absl::flat_hash_set<std::string> before = std::exchange(strays_, {});
  for (const PodPtr& pod : state.store().pending()) {
    state.LetOthersIn();
    const std::string& shown = pod->pending->stored_hold;
    const auto known = marks_.find(pod->uid);
    const bool in_order = known == marks_.end() ? shown.empty() && pod->pending->nominated_node != kNoSuchNode
                                                : known->second.busy || known->second.record == shown;
    if (in_order) continue;
    if (before.contains(pod->uid)) {
      NoteUnknownRecord(pod);
    } else {
      strays_.insert(pod->uid);
    }
  }
}

void Nominator::Announce(State& state, const Reservation& reservation) {
  const bool ready = reservation.ready();
  const bool awaits = reservation.plan->outcome != Outcome::kPlace || !ready;
  // Once some of a gang are bound, the room of the rest must outlast a restart.
  const bool several = std::ssize(reservation.holds) + reservation.bound > 1;
  std::vector<std::string> records;
  std::map<std::string, std::string> reasons;  // By namespace.
  absl::flat_hash_set<std::string_view> nodes_in_use;
  for (size_t i = 0; i < reservation.holds.size(); ++i) {
    const Hold& hold = reservation.holds[i];
    const PodPtr& pod = hold.placement.pod;
    const TrackedPod* tracked = state.FindTracked(pod->uid);
    const bool taken =
        hold.state == HoldState::kBinding || (tracked != nullptr && tracked->passed == reservation.id);
    const bool due = !taken && !AwaitsTurn(*pod, hold.placement.node, nodes_in_use);
    const bool wakeable = !taken && tracked != nullptr && tracked->question.by_scheduler;
    if (!awaits && !wakeable && !marks_.contains(pod->uid)) continue;
    Marks& marks = marks_[pod->uid];
    marks.pod = pod;
    marks.pass = pass_;
    marks.wake_wanted = false;
    marks.unanswered.reset();
    if (marks.busy || state.now < marks.retry_at || (taken && (marks.recorded == reservation.id || !awaits)))
      continue;

    PodMarks change;
    std::string event;
    if ((awaits || several) && marks.recorded != reservation.id) {
      if (records.empty()) records = WriteHoldRecords(reservation, state.GroundsFor(reservation));
      change.hold = records[i];
      if (!reservation.plan->victims.empty()) {
        if (!reasons.contains(pod->ns)) reasons[pod->ns] = ReasonForHolder(*reservation.plan, pod->ns);
        event = reasons[pod->ns];
      }
    } else if (marks.has_record && marks.recorded != reservation.id) {
      change.hold = "";
    }
    change.wake = ready && due && (marks.woken_for != reservation.id || marks.next_wake <= state.now);
    const PodPtr stored = state.store().FindPodByUid(pod->uid);
    // Only the taint wakes a pod that another pod's anti-affinity has kept out.
    const bool kept_out = stored && stored->pending && stored->pending->refused_for_rules;
    if (change.wake && marks.woken_for == reservation.id && (kept_out || marks.wakes >= kWakesBeforeTaint))
      taint_.Request();
    const bool cleared = stored && stored->pending &&
                         stored->pending->nominated_node != hold.placement.node &&
                         state.now - marks.nominated_at >= kRenominateAfter;
    if (due && (change.wake || cleared || marks.nominated != hold.placement.node)) {
      change.nominated_node = hold.placement.node;
    }
    // A plugin for quotas may refuse a pod before it has seen the victims go. It then wakes the pod only for
    // a deletion, which a change of the nomination counts as. The next pass puts the node back.
    const bool for_quota =
        stored && stored->pending && (stored->pending->under_capacity || stored->pending->quota_mates);
    if (for_quota && change.wake && marks.woken_for == reservation.id && !cleared)
      change.nominated_node = kNoSuchNode;
    if (!change.empty()) Send(marks, std::move(change), reservation.id, std::move(event));
  }
}

void Nominator::Withdraw(const State& state, Marks& marks) {
  const PodPtr stored = state.store().FindPodByUid(marks.pod->uid);
  const bool pending = !stored || (stored->node.empty() && !stored->deadline);
  PodMarks change{.wake = marks.wake_wanted && pending};
  if (marks.has_record) change.hold = "";
  if (marks.nominated == kNoSuchNode || (pending && !marks.nominated.empty())) change.nominated_node = "";
  // No extender is asked about a pod that wants no GPU, so no answer will come.
  if (change.wake && marks.pod->pending->WantsGpu()) marks.unanswered = state.now;
  if (!change.empty()) Send(marks, std::move(change), 0, "");
}

bool Nominator::AwaitsAnswer(const State& state, const Marks& marks) {
  const TrackedPod* tracked = state.FindTracked(marks.pod->uid);
  return marks.unanswered && tracked != nullptr && tracked->asked_at <= *marks.unanswered &&
         marks.wakes < kMostWakes;
}

void Nominator::WakeAgain(const State& state, Marks& marks) {
  const PodPtr stored = state.store().FindPodByUid(marks.pod->uid);
  if (!AwaitsAnswer(state, marks) || !stored || !IsWaiting(*stored)) {
    marks.unanswered.reset();
    return;
  }
  if (state.now < marks.next_wake || state.now - woken_again_at_ < kBetweenRewakes) return;
  woken_again_at_ = state.now;
  if (marks.wakes >= kWakesBeforeTaint) taint_.Request();
  // The next pass withdraws the nomination and changes the annotation. That of another scheduler stays.
  marks.wake_wanted = true;
  const std::string& nominated = stored->pending->nominated_node;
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
      queue_.Add([this, pod, event] { calls_.PostEvent(EventOn(*pod, "Preempting", event)).IgnoreError(); },
                 kEventDelay);
    } else if (!status.ok() && !absl::IsNotFound(status) && !absl::IsCancelled(status)) {
      Log(Severity::kWarning,
          absl::StrCat("cannot update the status of ", pod->Key(), ": ", status.message()));
    }
  });
}

void Nominator::Sent(const std::string& uid, const PodMarks& change, ReservationId reservation,
                     const absl::Status& status) {
  const ChangeLock state(guarded_);
  state->news = true;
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
    if (change.nominated_node) marks.nominated_at = state->now;
    if (!change.wake) return;
    if (std::exchange(marks.woken_for, reservation) != reservation) marks.wakes = 0;
    marks.next_wake = state->now + std::min(kFirstRewake * (1 << std::min(marks.wakes, 10)), kLongestRewake);
    ++marks.wakes;
    return;
  }
  marks.wake_wanted = marks.wake_wanted || change.wake;
  marks.retry_at = state->now + RetryDelay(++marks.failures);
  const bool gone = absl::IsNotFound(status);
  if (!gone && (IsTransient(status) || marks.failures < kRefusalsBeforeDropping)) return;
  if (gone || (change.hold && !change.hold->empty())) {
    state->cluster().Release(reservation,
                             gone ? "pod " + marks.pod->Key() + " was deleted"
                                  : absl::StrCat("its hold cannot be stored: ", status.message()));
  }
  if (gone || reservation == 0) marks_.erase(uid);
}

}  // namespace cardroom::server
