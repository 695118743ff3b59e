#include "server/state/state.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "server/journal/tenant_reason.h"

namespace cardroom::server {
namespace {

constexpr absl::Duration kNoticePeriod = absl::Seconds(10);

void OpenFirstPicks(const Reservation& dropped, bool expired, State& state) CARDROOM_LOCKED {
  const auto add = [&](const Pod& pod) {
    state.first_picks.Add(pod, state.store(), state.view()->version, state.now);
  };
  state.first_picks.Open(dropped, state.now);
  for (const Hold& hold : dropped.holds) {
    if (!expired && hold.state != HoldState::kBinding && hold.placement.pod->pending->WantsGpu())
      add(*hold.placement.pod);
  }
  state.ForEach(state.tracked_pods, [&](const TrackedPod& tracked) {
    if (tracked.waiting) add(*tracked.question.pod);
  });
}

void OnDropped(State& state, const Reservation& reservation) CARDROOM_LOCKED {
  for (const Hold& hold : reservation.holds) state.NoteWithdrawnPools(hold.placement);
  const bool expired = reservation.ready() && reservation.expires <= state.now;
  if (reservation.plan->outcome != Outcome::kPlace) OpenFirstPicks(reservation, expired, state);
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

Event Describe(const ReservationEvent& change, const Store& store) {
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
      // Its scheduler may have bound it elsewhere.
      if (const PodPtr bound = event.node.empty() ? nullptr : store.FindPodByUid(event.pod->uid);
          bound && !bound->node.empty())
        event.node = bound->node;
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

bool IsPublished(const std::string& pool, const DeviceStore& store) {
  const std::vector<DeviceSlicePtr> slices = store.CurrentSlicesOf(pool);
  return !slices.empty() && slices.front()->slice_count == std::ssize(slices);
}

State::State(const Config& config, TimedMutex& mutex)
    : backoff(config.backoff, config.max_backoff),
      cap(config.max_evictions_per_minute),
      rests(config.rest_time),
      mode(config.mode),
      cluster_(config.settings),
      mutex_(mutex) {
  if (!config.admission.scheduler_name.empty()) schedulers.insert(config.admission.scheduler_name);
  const std::vector<std::string>& listed = config.dialects.kube.capacity_schedulers;
  schedulers.insert(listed.begin(), listed.end());
}

void State::LetOthersIn() {
  if (mutex_.held() < kLongHold) return;
  mutex_.unlock();
  mutex_.lock();
}

std::optional<Question> State::Refreshed(Question question) const {
  const TrackedPod* tracked = FindTracked(question.pod->uid);
  if (const PodPtr stored = store().FindPodByUid(question.pod->uid)) {
    if (!store().pending().contains(stored)) return std::nullopt;
    question.pod = stored;
  } else if (tracked == nullptr || tracked->was_stored) {
    return std::nullopt;
  }
  return question;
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

bool State::Remember(const Question& question) {
  TrackedPod& tracked = Track(question.pod);
  tracked.question = question;
  tracked.asked_at = now;
  tracked.adopted = false;
  if (question.by_scheduler && question.pod->pending)
    schedulers.insert(question.pod->pending->scheduler_name);
  return ledger().FindByPod(question.pod->uid) != nullptr;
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

Grounds State::GroundsFor(const Reservation& reservation) const {
  const auto restored = restored_grounds.find(reservation.id);
  return restored != restored_grounds.end() ? restored->second : GroundsOf(*reservation.plan);
}

void State::Wake(const PodPtr& pod) {
  wakes[pod->uid] = pod;
  news = true;
}

void State::Nudge(const PodPtr& pod) {
  if (Track(pod).nudges.Allows(now)) Wake(pod);
}

void State::Notify(const PodPtr& pod, const char* event_reason, const Decision& decision) {
  TrackedPod& tracked = Track(pod);
  if (!tracked.in_preempt || now - tracked.noticed_at < kNoticePeriod ||
      tracked.noticed == WithoutAges(decision.reasons))
    return;
  tracked.noticed = WithoutAges(decision.reasons);
  tracked.noticed_at = now;
  notices[pod->uid] = {pod, event_reason, ReasonForTenant(decision, pod->ns)};
  news = true;
}

void State::NoteRefusal(const PodPtr& pod, const Request& request, const DecisionPtr& decision) {
  proposals.erase(SubjectOf(request));
  if (Track(pod).refusal == decision->reasons) return;
  Track(pod).refusal = decision->reasons;
  events.push_back({.kind = Event::Kind::kRefused,
                    .pod = pod,
                    .gang = request.gang,
                    .message = decision->reason(),
                    .decision = decision});
}

bool State::NoteWithdrawnPools(const Placement& placement) {
  if (!store().nodes.contains(placement.node)) return false;
  std::set<std::string> pools;
  for (const ClaimGrant& grant : placement.claims) {
    for (const AllocatedDevice& device : grant.devices) pools.insert(PoolOf(device));
  }
  std::erase_if(pools, [&](const std::string& pool) { return IsPublished(pool, store().dra); });
  if (pools.empty()) return false;
  TrackedPod& tracked = Track(placement.pod);
  tracked.withdrawn_pools = std::move(pools);
  tracked.withdrawn_at = now;
  return true;
}

void State::Prune() {
  EraseIf(tracked_pods, [&](TrackedPod& tracked) {
    const std::string& uid = tracked.question.pod->uid;
    const PodPtr pod = store().FindPodByUid(uid);
    tracked.was_stored = tracked.was_stored || pod != nullptr;
    if (ledger().FindByPod(uid)) return false;
    return pod ? !IsWaiting(*pod) : tracked.was_stored || now - tracked.asked_at > kStrangerMemory;
  });
  const auto forgotten = [&](const PodPtr& pod) { return !tracked_pods.contains(pod->uid); };
  EraseIf(proposals, [&](const Proposal& proposal) {
    return forgotten(proposal.question.pod) || ledger().FindByPod(proposal.question.pod->uid) != nullptr;
  });
  EraseIf(wakes, forgotten);
  EraseIf(notices, [&](const Notice& notice) { return forgotten(notice.pod); });
  absl::erase_if(rejections, [&](const auto& entry) { return forgotten(entry.second.pod); });
  absl::erase_if(approvals, [&](const auto& entry) {
    const ReservationPtr held = ledger().FindByPod(entry.second.uid);
    return !tracked_pods.contains(entry.second.uid) || (held && !held->draft);
  });
  absl::erase_if(spared, [&](const auto& entry) { return entry.second <= now; });
}

WritableState::WritableState(const Config& config, TimedMutex& mutex) : State(config, mutex) {
  cluster_.Publish(now);
  cluster_.SetUnlocked([&mutex](absl::FunctionRef<void()> work) {
    mutex.unlock();
    work();
    mutex.lock();
  });
}

void WritableState::Publish() {
  cluster_.Publish(now);
  for (const ReservationEvent& change : cluster_.TakeEvents()) {
    // Drafts come and go in every round, and were never announced.
    if (change.reservation->draft && change.kind != ReservationEvent::Kind::kBound) continue;
    backoff.Ended(change, now);
    events.push_back(Describe(change, store()));
    if (change.kind == ReservationEvent::Kind::kDropped) OnDropped(*this, *change.reservation);
    LetOthersIn();
  }
  cap.Update(cluster_, now);
}

void WritableState::GiveUp(ReservationId id, std::string reason) {
  backoff.Excuse(id);
  cluster_.Release(id, std::move(reason));
}

absl::Status WritableState::Pin(const Placement& placement) {
  if (!placement.pod->pending->WantsGpu()) return absl::OkStatus();
  const absl::StatusOr<Placement> held = cluster_.BeginBind(placement.pod->uid, placement.node, now);
  if (!held.ok()) return absl::FailedPreconditionError(held.status().message());
  if (held->cards == placement.cards && held->claims == placement.claims) return absl::OkStatus();
  cluster_.AbortBind(placement.pod->uid);
  return absl::FailedPreconditionError("the pod's cards changed as binding began");
}

}  // namespace cardroom::server
