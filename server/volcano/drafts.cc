#include "server/volcano/drafts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace cardroom::server {
namespace {

// The scheduler does not try a failed eviction again, so after this long the plan is made anew.
constexpr absl::Duration kEvictionPatience = absl::Seconds(15);

bool AllBinding(const Reservation& reservation) {
  return std::ranges::all_of(reservation.holds,
                             [](const Hold& hold) { return hold.state == HoldState::kBinding; });
}

void Announce(State& state, const Reservation& reservation) {
  const Placement& first = reservation.holds.front().placement;
  state.events.push_back({.kind = Event::Kind::kReserved,
                          .pod = first.pod,
                          .gang = reservation.gang,
                          .message = reservation.plan->reason(),
                          .decision = std::make_shared<const Decision>(AsDecision(reservation)),
                          .node = reservation.gang.empty() ? first.node : "",
                          .reservation = reservation.id});
}

Event EvictionByScheduler(const Reservation& draft, const Victim& victim) {
  return {.kind = Event::Kind::kEvicted,
          .pod = draft.holds.front().placement.pod,
          .gang = draft.gang,
          .message = absl::StrCat(victim.pod->Key(), " on ", victim.pod->node, ", by the scheduler"),
          .victim = victim,
          .node = victim.pod->node,
          .reservation = draft.id,
          .priority = draft.priority,
          .by_scheduler = true,
          .grounds = GroundsOf(*draft.plan)};
}

}  // namespace

const std::string& JobOf(const Pod& pod) { return pod.gang() != nullptr ? pod.gang()->key : pod.uid; }

void Drafts::NoteEviction(const std::string& uid, bool undone) {
  if (undone) {
    evicted_.erase(uid);
  } else if (engine_.guarded().FindPod(uid)) {
    evicted_.insert(uid);
  }
}

bool Drafts::MayBeEvicted(const Pod& victim) const {
  return evicted_.contains(victim.uid) || !victim.gpu.any();
}

std::vector<PodPtr> Drafts::UnclaimedEvictions(const State& state, const std::string& node) const {
  std::vector<PodPtr> pods;
  for (const PodPtr& pod : state.store().PodsOn(node)) {
    if (evicted_.contains(pod->uid) && !pod->deadline && state.ledger().FindClaim(pod->uid) == nullptr) {
      pods.push_back(pod);
    }
  }
  return pods;
}

void Drafts::Place(const PodPtr& pod, PlaceMode mode) {
  if (!placed_.insert_or_assign(pod->uid, Placed{pod, mode}).second) return;
  // Its pods may all be bound by the end of the round.
  const StateLock state(engine_.guarded());
  const ReservationPtr reservation = state->ledger().FindByPod(pod->uid);
  if (reservation && reservation->draft && AllBinding(*reservation)) Announce(*state, *reservation);
}

const PlaceMode* Drafts::ModeOf(const std::string& uid) const {
  const auto found = placed_.find(uid);
  return found == placed_.end() ? nullptr : &found->second.mode;
}

bool Drafts::Unplace(const std::string& uid) {
  placed_.erase(uid);
  const ChangeLock state(engine_.guarded());
  const ReservationPtr draft = state->ledger().FindByPod(uid);
  const auto placed = [&](const Hold& hold) { return placed_.contains(hold.placement.pod->uid); };
  if (!draft || !draft->draft || std::ranges::any_of(draft->holds, placed)) return false;
  state->cluster().Release(draft->id, "the scheduler took it back");
  return true;
}

int Drafts::VictimCount(const Pod& pod) const {
  const StateLock state(engine_.guarded());
  size_t count = 0;
  for (const auto& [id, reservation] : state->ledger().reservations()) {
    if (reservation->draft && JobOf(*reservation->holds.front().placement.pod) == JobOf(pod)) {
      count += reservation->plan->victims.size();
    }
  }
  return static_cast<int>(count);
}

bool Drafts::FallsShort(const State& state, const Pod& pod, bool count_waiting) const {
  const GangSpec* spec = state.store().GangSpecOf(pod);
  if (spec == nullptr || !spec->is_gang) return false;
  const auto counts = [&](const PodPtr& member) {
    if (member->phase != PodPhase::kActive) return member->phase == PodPhase::kSucceeded;
    if (member->deadline) return false;
    if (!member->node.empty() || !member->pending->WantsGpu()) return true;
    if (const PlaceMode* mode = ModeOf(member->uid)) return count_waiting || *mode == PlaceMode::kBind;
    const ReservationPtr held = state.ledger().FindByPod(member->uid);
    return held && (held->Find(member->uid)->state == HoldState::kBinding || (count_waiting && !held->draft));
  };
  return std::ranges::count_if(state.store().MembersOf(JobOf(pod)), counts) < spec->minimum;
}

// Volcano's last pass places a job's pods one by one and keeps each, complete or not.
bool Drafts::Stands(const State& state, const Reservation& draft) const {
  const auto placed = [&](const Hold& hold) { return placed_.contains(hold.placement.pod->uid); };
  // Volcano does not know that the pods of such a job belong together, so it is content with one.
  if (draft.undeclared) return std::ranges::any_of(draft.holds, placed);
  return std::ranges::all_of(draft.holds, placed) &&
         !FallsShort(state, *draft.holds.front().placement.pod, /*count_waiting=*/true);
}

void Drafts::Confirm(WritableState& state, const ReservationPtr& draft) {
  state.cluster().Confirm(draft->id);
  state.news = true;
  if (AllBinding(*draft)) return;
  Announce(state, *draft);
  for (const Victim& victim : draft->plan->victims) {
    if (!evicted_.contains(victim.pod->uid)) continue;
    state.backoff.Evicted(*draft);
    state.events.push_back(EvictionByScheduler(*draft, victim));
  }
}

// So that their owners are told. The scheduler says nothing of victims without a GPU, and those are
// journalled only if they are seen to go before the server evicts them.
void Drafts::ExpectEvictions(State& state, const Reservation& draft, bool confirmed) const {
  if (engine_.watched() == nullptr) return;
  for (const Victim& victim : draft.plan->victims) {
    const bool noted = evicted_.contains(victim.pod->uid);
    if (!noted && !(confirmed && MayBeEvicted(*victim.pod))) continue;
    state.scheduler_evictions[victim.pod->uid] = {EvictionByScheduler(draft, victim), noted && confirmed};
    state.news = true;
  }
}

// A write of ours to such a victim would make the scheduler's own fail.
void Drafts::LeaveToScheduler(WritableState& state) {
  for (const std::string& uid : evicted_) {
    const Claim* claim = state.ledger().FindClaim(uid);
    if (claim != nullptr && !claim->evicted && state.cluster().MarkEvicted(uid))
      overdue_.emplace(uid, state.now);
  }
  absl::erase_if(overdue_, [&](const auto& entry) {
    const Claim* claim = state.ledger().FindClaim(entry.first);
    if (claim == nullptr) return true;
    if (state.now - entry.second < kEvictionPatience) return false;
    state.cluster().EvictionFailed(entry.first, "the scheduler has not evicted " + claim->victim.pod->Key());
    return true;
  });
}

std::vector<PodPtr> Drafts::Close(bool in_doubt) {
  const ChangeLock state(engine_.guarded());
  // A job that is complete only with members that wait is neither bound nor taken back.
  Uids stalled;
  Uids judged;
  for (const auto& [uid, placed] : placed_) {
    if (placed.mode != PlaceMode::kWait || !judged.insert(JobOf(*placed.pod)).second) continue;
    if (FallsShort(*state, *placed.pod, /*count_waiting=*/false)) stalled.insert(JobOf(*placed.pod));
  }
  std::vector<PodPtr> unbound;
  for (const auto& [uid, placed] : placed_) {
    if (placed.mode == PlaceMode::kBind && stalled.contains(JobOf(*placed.pod)))
      unbound.push_back(placed.pod);
  }

  std::vector<std::pair<ReservationPtr, bool>> drafts;
  for (const auto& [id, reservation] : state->ledger().reservations()) {
    if (!reservation->draft) continue;
    drafts.emplace_back(reservation, AllBinding(*reservation) || (!in_doubt && Stands(*state, *reservation)));
  }
  // An eviction that stands has been made, whatever becomes of its draft: the rest of its gang must follow.
  if (in_doubt) evicted_.clear();
  LeaveToScheduler(*state);
  for (const auto& [draft, stands] : drafts) {
    if (!stands) state->cluster().Release(draft->id, "the scheduler did not place all of it");
  }
  state->Publish();  // Drops those that relied on the victims of one that is dropped.
  for (const auto& [draft, stands] : drafts) {
    const bool confirmed = stands && state->ledger().Find(draft->id);
    if (confirmed) Confirm(*state, draft);
    if (!AllBinding(*draft)) ExpectEvictions(*state, *draft, confirmed);
  }
  placed_.clear();
  evicted_.clear();
  return unbound;
}

}  // namespace cardroom::server
