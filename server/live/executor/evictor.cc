#include "server/live/executor/evictor.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "core/base/status.h"
#include "server/engine/turns.h"
#include "server/live/executor/sweeper.h"
#include "server/live/executor/why_evicted.h"

namespace cardroom::server {
namespace {

// After this many failures the victim is spared and the plan is made anew. They take about 16 s.
constexpr int kMaxFailures = 9;
constexpr absl::Duration kSparedTime = absl::Seconds(30);
constexpr absl::Duration kDoubtTime = absl::Seconds(15);  // For the watch to show what a failed request did.

// For so long, one sight of the preemptor serves all of its victims.
bool IsRecent(std::chrono::steady_clock::time_point sight) {
  return std::chrono::steady_clock::now() - sight < std::chrono::milliseconds(100);
}

bool Left(const State& state, const std::string& uid) {
  const PodPtr pod = state.store().FindPodByUid(uid);
  return !pod || pod->deadline;
}

// Its plan has ended, and it need not follow another member of its group.
bool Orphaned(const State& state, const Claim& claim) {
  return !state.ledger().Find(claim.reservation) && claim.victim.group.empty();
}

Event Report(const State& state, const Claim& claim, Event::Kind kind, std::string message) {
  const ReservationPtr reservation = state.ledger().Find(claim.reservation);
  return {.kind = kind,
          .pod = claim.preemptor,
          .gang = reservation ? reservation->gang : "",
          .message = std::move(message),
          .victim = claim.victim,
          .node = claim.victim.pod->node,
          .reservation = claim.reservation,
          .priority = reservation ? reservation->priority : state.store().PriorityOf(*claim.preemptor)};
}

Grounds GroundsOfClaim(const State& state, const Reservation& plan, const Claim& claim) {
  const bool own = std::ranges::count(plan.plan->victims, claim.victim.pod, &Victim::pod) > 0;
  return own ? state.GroundsFor(plan) : Grounds{.choice = Choice::kInherited};
}

}  // namespace

absl::Status RemoveVictim(const KubeCalls& calls, const Settings& settings, const Pod& victim,
                          const Event& eviction) {
  // Only the Eviction API checks budgets, and it sets the condition itself.
  if (settings.hard_budgets) return calls.Evict(victim, Run::kReal);
  return calls.MarkAndDelete(victim, std::string(kDisruptionPrefix) + WhyEvicted(eviction, settings));
}

absl::flat_hash_set<ReservationId> Evictor::Unrehearsed(const State& state) const {
  absl::flat_hash_set<ReservationId> found;
  for (const auto& [uid, claim] : state.ledger().claims()) {
    const ReservationPtr reservation = state.ledger().Find(claim.reservation);
    if (claim.irrevocable || !reservation || reservation->plan->victims.size() < 2) continue;
    const auto progress = progress_.find(uid);
    if (progress == progress_.end() || progress->second.rehearsed != reservation->id)
      found.insert(reservation->id);
  }
  return found;
}

void Evictor::Prune(State& state) {
  absl::erase_if(sights_, [](const auto& entry) { return !IsRecent(entry.second); });
  for (auto& [uid, progress] : progress_) {
    if (progress.busy || !progress.unconfirmed || !Left(state, uid)) continue;
    NoteEvicted(state, *progress.unconfirmed);
    progress.unconfirmed.reset();
  }
  absl::erase_if(progress_, [&](const auto& entry) {
    const Progress& progress = entry.second;
    const bool in_doubt = progress.unconfirmed && state.now < progress.retry_at + kDoubtTime;
    return !progress.busy && !in_doubt && !state.ledger().FindClaim(entry.first);
  });
}

void Evictor::NoteEvicted(State& state, Event eviction) {
  if (eviction.victim) state.scheduler_evictions.erase(eviction.victim->pod->uid);
  announcer_.Tell(eviction);
  state.events.push_back(std::move(eviction));
}

// A scheduler's eviction may fail, so its victim's owner is told only once the victim is seen to go.
void Evictor::FollowScheduler(State& state) {
  std::erase_if(state.scheduler_evictions, [&](const auto& entry) CARDROOM_LOCKED {
    const auto& [uid, eviction] = entry;
    if (const auto own = progress_.find(uid); own != progress_.end() && own->second.busy) return false;
    if (!Left(state, uid)) return state.ledger().FindClaim(uid) == nullptr;
    announcer_.Tell(eviction.event);
    if (!eviction.journalled) state.events.push_back(eviction.event);
    return true;
  });
}

// Reclaim takes pods of any priority. The server follows such evictions only once it has seen one of them.
bool Evictor::Vouched(const State& state, const Claim& claim) {
  if (claim.victim.priority < state.store().PriorityOf(*claim.preemptor)) return true;
  std::optional<std::vector<std::string>>& witnesses = progress_.at(claim.victim.pod->uid).witnesses;
  if (!witnesses) {
    witnesses.emplace();
    for (const auto& [uid, other] : state.ledger().claims()) {
      if (other.reservation == claim.reservation && other.evicted && !progress_.contains(uid))
        witnesses->push_back(uid);
    }
  }
  return witnesses->empty() ||
         std::ranges::any_of(*witnesses, [&](const std::string& uid) { return Left(state, uid); });
}

void Evictor::Pass(WritableState& state, const Nominator& nominator) {
  Prune(state);
  FollowScheduler(state);
  const absl::flat_hash_set<ReservationId> unrehearsed = Unrehearsed(state);
  absl::flat_hash_map<ReservationId, bool> stored;
  absl::flat_hash_set<ReservationPtr> rehearsing;
  for (const auto& [uid, claim] : state.ledger().claims()) {
    state.LetOthersIn();
    const ReservationPtr reservation = state.ledger().Find(claim.reservation);
    // One that is marked as evicted and has no progress here is evicted by someone else.
    if ((reservation && reservation->draft) || (claim.evicted && !progress_.contains(uid))) continue;
    const auto [entry, first] = stored.try_emplace(claim.reservation);
    if (first) entry->second = !reservation || nominator.Stored(*reservation);
    const bool may_go = claim.irrevocable || !unrehearsed.contains(claim.reservation);
    // A rehearsal writes nothing but a group's record, so the others need not wait.
    if (!entry->second && (may_go || !claim.victim.group.empty())) continue;
    Progress& progress = progress_[uid];
    if (progress.busy || progress.done || state.now < progress.retry_at || !Vouched(state, claim) ||
        EvictionMustWait(state, *claim.victim.pod, engine_.config().kubelet_lag))
      continue;
    if (may_go) {
      progress.busy = true;
      queue_.Add([this, victim = uid, id = claim.reservation] { Evict(victim, id); });
    } else if (progress.rehearsed != claim.reservation) {
      progress.busy = true;
      // The record of a group that is partly gone shows that, and a new one would not.
      const std::string record =
          sweeper_.Doomed(uid) ? "" : WriteVictimRecord(*reservation, claim, state.GroundsFor(*reservation));
      queue_.Add([this, rehearsed = claim, record] { Rehearse(rehearsed, record); });
      rehearsing.insert(reservation);
    }
  }
  // So that the victims need not wait for it. If it fails, each of them asks again.
  for (const ReservationPtr& plan : rehearsing)
    queue_.Add([this, plan] { SeePreemptor(*plan).IgnoreError(); });
}

void Evictor::Rehearse(const Claim& claim, const std::string& record) {
  const Pod& victim = *claim.victim.pod;
  absl::Status status = engine_.config().settings.hard_budgets ? calls_.Evict(victim, Run::kDry)
                                                               : calls_.RehearseDelete(victim);
  if (status.ok() && !record.empty())
    status = calls_.SetCondition(victim, kVictimCondition, "GoesWithGroup", record);
  const ChangeLock state(engine_.guarded());
  state->news = true;
  Progress& progress = progress_.at(victim.uid);
  progress.busy = false;
  if (status.ok() || absl::IsNotFound(status)) {
    progress.rehearsed = claim.reservation;
  } else {
    Fail(*state, claim, status);
  }
}

// Only Bind creates that claim, and a quota that has let the pod in may refuse it. The plan is then given up.
// A victim in the pod's namespace may be what fills the quota, so such a plan goes ahead.
absl::Status Evictor::RehearseExtendedClaim(const Reservation& plan) {
  for (const Hold& hold : plan.holds) {
    const PodPtr& pod = hold.placement.pod;
    const auto grant = std::ranges::find(hold.placement.claims, "", &ClaimGrant::ref);
    const auto is_neighbour = [&](const Victim& victim) { return victim.pod->ns == pod->ns; };
    if (grant == hold.placement.claims.end() || !grant->claim.empty() ||
        std::ranges::any_of(plan.plan->victims, is_neighbour))
      continue;
    absl::Status status = claim_calls_.RehearseCreate(*pod, *grant);
    if (!absl::IsPermissionDenied(status) && !absl::IsInvalidArgument(status)) return absl::OkStatus();
    const ChangeLock state(engine_.guarded());
    TrackedPod& tracked = state->Track(pod);
    tracked.claim_refusal = documents::Printable(std::string(status.message()), 500);
    tracked.claim_refused_at = state->now;
    state->GiveUp(plan.id, "the API server refuses the claim of its extended resources");
    return status;
  }
  return absl::OkStatus();
}

// The watch may be behind, so the API server is asked whether the preemptor is still there.
absl::Status Evictor::SeePreemptor(const Reservation& plan) {
  CARDROOM_RETURN_IF_ERROR(RehearseExtendedClaim(plan));
  const auto asked = std::chrono::steady_clock::now();
  const Pod& preemptor = *plan.holds.front().placement.pod;
  const absl::StatusOr<PodPtr> now = calls_.GetPod(preemptor.ns, preemptor.name);
  const StateLock state(engine_.guarded());
  sights_.erase(plan.id);
  if (!now.ok()) return now.status();
  if ((*now)->uid != preemptor.uid || (*now)->deadline) return absl::NotFoundError("");
  sights_[plan.id] = asked;
  return absl::OkStatus();
}

bool Evictor::CheckPreemptor(const std::string& uid, ReservationId reservation) {
  ReservationPtr plan;
  {
    const StateLock state(engine_.guarded());
    const Claim* claim = state->ledger().FindClaim(uid);
    plan = state->ledger().Find(reservation);
    if (claim == nullptr || !plan || (claim->irrevocable && !claim->victim.group.empty())) return true;
    if (const auto sight = sights_.find(reservation); sight != sights_.end() && IsRecent(sight->second))
      return true;
  }
  const absl::Status seen = SeePreemptor(*plan);
  if (seen.ok()) return true;
  const ChangeLock state(engine_.guarded());
  Progress& progress = progress_.at(uid);
  progress.busy = false;
  progress.retry_at = state->now + RetryDelay(std::max(progress.failures, 3));
  if (absl::IsNotFound(seen)) {
    state->cluster().Release(reservation, "pod " + plan->holds.front().placement.pod->Key() + " was deleted");
  }
  return false;
}

void Evictor::Evict(const std::string& uid, ReservationId reservation) {
  if (!CheckPreemptor(uid, reservation)) return;
  const std::optional<std::pair<Claim, Event>> begun = Begin(uid, reservation);
  if (!begun) return;
  const auto& [claim, eviction] = *begun;
  Finish(claim, eviction, RemoveVictim(calls_, engine_.config().settings, *claim.victim.pod, eviction));
}

std::optional<std::pair<Claim, Event>> Evictor::Begin(const std::string& uid, ReservationId reservation) {
  const Health health = engine_.health();
  const ChangeLock state(engine_.guarded());
  Progress& progress = progress_.at(uid);
  const Claim* standing = state->ledger().FindClaim(uid);
  if (!standing || standing->reservation != reservation || !health.not_ready.empty() ||
      !health.no_eviction.empty() ||
      EvictionMustWait(*state, *standing->victim.pod, engine_.config().kubelet_lag)) {
    progress.busy = false;
    return std::nullopt;
  }
  if (Orphaned(*state, *standing)) {
    // An earlier attempt failed. If it took effect after all, the watch shows that.
    progress.busy = false;
    state->cluster().EvictionFailed(uid, "");
    return std::nullopt;
  }
  Claim claim = *standing;
  state->cluster().MarkEvicted(uid);
  // Now, since the plan may be dropped or bound before the API server answers.
  if (const ReservationPtr plan = state->ledger().Find(reservation)) {
    state->backoff.Evicted(*plan);
    progress.grounds = GroundsOfClaim(*state, *plan, claim);
  }
  const Pod& victim = *claim.victim.pod;
  Event eviction =
      Report(*state, claim, Event::Kind::kEvicted, absl::StrCat(victim.Key(), " on ", victim.node));
  eviction.grounds = progress.grounds;
  return std::pair(std::move(claim), std::move(eviction));
}

void Evictor::Finish(const Claim& claim, Event eviction, const absl::Status& status) {
  const ChangeLock state(engine_.guarded());
  const Pod& victim = *claim.victim.pod;
  Progress& progress = progress_.at(victim.uid);
  progress.busy = false;
  progress.done = status.ok() || absl::IsNotFound(status);
  if (status.ok()) {
    NoteEvicted(*state, std::move(eviction));
    progress.unconfirmed.reset();
  } else if (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status)) {
    progress.unconfirmed = std::move(eviction);
  }
  if (!progress.done) Fail(*state, claim, status);
}

void Evictor::Fail(WritableState& state, const Claim& claim, const absl::Status& status) {
  if (absl::IsCancelled(status)) return;
  const Pod& victim = *claim.victim.pod;
  const std::string message = absl::StrCat("cannot evict ", victim.Key(), ": ", status.message());
  state.events.push_back(Report(state, claim, Event::Kind::kFailed, message));
  Progress& progress = progress_.at(victim.uid);
  progress.retry_at = state.now + RetryDelay(++progress.failures);
  const bool by_budget = engine_.config().settings.hard_budgets && absl::IsResourceExhausted(status);
  if (IsTransient(status) && !by_budget && progress.failures < kMaxFailures) return;
  const ReservationPtr reservation = state.ledger().Find(claim.reservation);
  if (reservation && reservation->plan->victims.size() == 1)
    state.backoff.Excuse(reservation->id);  // Nobody went.
  state.spared[victim.uid] = state.now + kSparedTime;
  state.cluster().EvictionFailed(victim.uid, message);
}

}  // namespace cardroom::server
