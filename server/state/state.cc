#include "server/state/state.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"

namespace cardroom::server {
namespace {

constexpr absl::Duration kNoticePeriod = absl::Seconds(10);

void OpenFirstPicks(const Reservation& dropped, bool expired, int64_t version, State& state) {
  std::vector<PodPtr> waiting;
  for (const auto& [uid, tracked] : state.tracked_pods) {
    if (tracked.waiting) waiting.push_back(tracked.question.pod);
  }
  for (const Hold& hold : dropped.holds) {
    if (!expired && hold.state != HoldState::kBinding && hold.placement.pod->pending->WantsGpu())
      waiting.push_back(hold.placement.pod);
  }
  state.first_picks.Open(dropped, waiting, state.store(), version, state.now);
}

void OnDropped(State& state, const Reservation& reservation, int64_t version) {
  const bool expired = reservation.ready() && reservation.expires <= state.now;
  if (reservation.outcome != Outcome::kPlace) OpenFirstPicks(reservation, expired, version, state);
  const bool by_scheduler = std::ranges::any_of(reservation.holds, [&](const Hold& hold) {
    const TrackedPod* tracked = state.FindTracked(hold.placement.pod->uid);
    return tracked != nullptr && tracked->question.by_scheduler;
  });
  if (!by_scheduler) return;
  for (const Hold& hold : reservation.holds) {
    if (hold.state == HoldState::kBinding) continue;
    state.Wake(hold.placement.pod);
    // A scheduler that declines the only node it could have offered makes no further call.
    TrackedPod& tracked = state.Track(hold.placement.pod);
    if (expired && tracked.declined == reservation.id) {
      tracked.ruled_out[hold.placement.node] = state.now + kRuledOutTime;
    }
  }
}

Event Describe(const ReservationEvent& change) {
  const Reservation& reservation = *change.reservation;
  Event event{.gang = reservation.gang, .reservation = reservation.id};
  if (!reservation.holds.empty()) event.pod = reservation.holds.front().placement.pod;
  if (reservation.gang.empty() && event.pod) event.node = reservation.holds.front().placement.node;
  const std::string where = event.node.empty() ? "" : " on " + event.node;
  switch (change.kind) {
    case ReservationEvent::Kind::kReady:
      event.kind = Event::Kind::kReady;
      event.message = absl::StrCat("the room held", where, " is free");
      break;
    case ReservationEvent::Kind::kBound:
      event.kind = Event::Kind::kBound;
      event.message = reservation.gang.empty() ? "its hold" + where + " has ended"
                                               : "every member that room was held for is bound";
      break;
    case ReservationEvent::Kind::kDropped:
      event.kind = Event::Kind::kDropped;
      event.message = change.reason;
      break;
  }
  return event;
}

}  // namespace

bool Pace::Allows(absl::Time now) {
  if (now < next_) return false;
  next_ = now + absl::Seconds(1 << std::min(count_++, 6));
  return true;
}

absl::Status CheckPending(const PodPtr& pod) {
  if (!pod || (pod->node.empty() && pod->phase == PodPhase::kActive)) return absl::OkStatus();
  const std::string state = pod->node.empty() ? " has finished" : " is bound to " + pod->node + " already";
  return absl::FailedPreconditionError(documents::Printable("pod " + pod->Key() + state, 640));
}

const TrackedPod* State::FindTracked(const std::string& uid) const {
  const auto found = tracked_pods.find(uid);
  return found == tracked_pods.end() ? nullptr : &found->second;
}

TrackedPod& State::Track(const PodPtr& pod) {
  const auto [entry, added] = tracked_pods.try_emplace(pod->uid);
  if (added) {
    const bool stored = store().FindPodByUid(pod->uid) != nullptr;
    entry->second = {.question = {.pod = pod}, .asked_at = now, .was_stored = stored};
  }
  return entry->second;
}

PodPtr State::FindPod(std::string_view ns, std::string_view name) const {
  if (PodPtr stored = store().FindPod(ns, name)) return stored;
  for (const auto& [id, reservation] : ledger().reservations()) {
    for (const Hold& hold : reservation->holds) {
      if (hold.placement.pod->name == name && hold.placement.pod->ns == ns) return hold.placement.pod;
    }
  }
  return nullptr;
}

void State::Wake(const PodPtr& pod) {
  wakes[pod->uid] = pod;
  news = true;
}

void State::Nudge(const PodPtr& pod) {
  if (Track(pod).nudges.Allows(now)) Wake(pod);
}

void State::Notify(Notice notice) {
  TrackedPod& tracked = Track(notice.pod);
  if (!tracked.in_preempt || tracked.noticed == notice.message || now - tracked.noticed_at < kNoticePeriod)
    return;
  tracked.noticed = notice.message;
  tracked.noticed_at = now;
  notices[tracked.question.pod->uid] = std::move(notice);
  news = true;
}

ViewPtr State::Settle() {
  ViewPtr view = cluster.Publish(now);
  for (const ReservationEvent& change : cluster.TakeEvents()) {
    // Drafts come and go in every round, and were never announced.
    if (change.reservation->draft && change.kind != ReservationEvent::Kind::kBound) continue;
    backoff.Ended(change, now);
    if (change.kind == ReservationEvent::Kind::kDropped) OnDropped(*this, *change.reservation, view->version);
    events.push_back(Describe(change));
  }
  cap.Update(cluster, now);
  return view;
}

void State::Prune() {
  absl::erase_if(tracked_pods, [&](const auto& entry) {
    if (ledger().FindByPod(entry.first)) return false;
    const PodPtr pod = store().FindPodByUid(entry.first);
    if (pod) return !store().pending().contains(pod) || pod->deadline.has_value();
    return entry.second.was_stored || now - entry.second.asked_at > kStrangerMemory;
  });
  for (auto& [uid, tracked] : tracked_pods) {
    tracked.was_stored = tracked.was_stored || store().FindPodByUid(uid) != nullptr;
  }
  std::erase_if(proposals, [&](const auto& entry) {
    const std::string& uid = entry.second.question.pod->uid;
    return !tracked_pods.contains(uid) || ledger().FindByPod(uid) != nullptr;
  });
  absl::erase_if(rejections,
                 [&](const auto& entry) { return !tracked_pods.contains(entry.second.pod->uid); });
  absl::erase_if(approvals, [&](const auto& entry) {
    return !tracked_pods.contains(entry.second) ||
           (ledger().FindByPod(entry.second) && !ledger().FindByPod(entry.second)->draft);
  });
  absl::erase_if(wakes, [&](const auto& entry) { return !tracked_pods.contains(entry.first); });
  absl::erase_if(notices, [&](const auto& entry) { return !tracked_pods.contains(entry.first); });
  absl::erase_if(spared, [&](const auto& entry) { return entry.second <= now; });
}

void NoteRefusal(State& state, const PodPtr& pod, const Request& request, const DecisionPtr& decision) {
  state.proposals.erase(SubjectOf(request));
  if (std::exchange(state.Track(pod).refusal, decision->reason) == decision->reason) return;
  state.events.push_back({.kind = Event::Kind::kRefused,
                          .pod = pod,
                          .gang = request.gang,
                          .message = decision->reason,
                          .decision = decision});
}

absl::Status Pin(State& state, const Placement& placement) {
  if (!placement.pod->pending->WantsGpu()) return absl::OkStatus();
  const absl::StatusOr<Placement> held =
      state.cluster.BeginBind(placement.pod->uid, placement.node, state.now);
  if (!held.ok()) return absl::FailedPreconditionError(held.status().message());
  if (held->cards == placement.cards) return absl::OkStatus();
  state.cluster.AbortBind(placement.pod->uid);
  return absl::FailedPreconditionError("the pod's cards changed as binding began");
}

}  // namespace cardroom::server
