#include "server/live/evictor.h"

#include "absl/strings/str_cat.h"

namespace cardroom::server {
namespace {

// After this many failures the victim is spared and the plan is made anew. They take about 16 s.
constexpr int kMaxFailures = 9;
constexpr absl::Duration kSparedTime = absl::Seconds(30);

std::string Why(const Claim& claim) {
  return absl::StrCat("Preempted by pod ", claim.preemptor->Key(), " (", claim.preemptor->uid, ") on node ",
                      claim.victim.pod->node,
                      claim.victim.group.empty() ? "" : ", with the rest of " + claim.victim.group);
}

// Its plan has ended, and it need not follow another member of its group.
bool Orphaned(const Books& books, const Claim& claim) {
  return !books.ledger().Find(claim.reservation) && claim.victim.group.empty();
}

Event Report(const Books& books, const Claim& claim, Event::Kind kind, std::string message) {
  const ReservationPtr reservation = books.ledger().Find(claim.reservation);
  return {.kind = kind,
          .pod = claim.preemptor,
          .gang = reservation ? reservation->gang : "",
          .message = std::move(message),
          .victim = claim.victim,
          .node = claim.victim.pod->node,
          .reservation = claim.reservation};
}

}  // namespace

absl::flat_hash_set<ReservationId> Evictor::Unrehearsed(const Books& books) const {
  absl::flat_hash_set<ReservationId> found;
  for (const auto& [uid, claim] : books.ledger().claims()) {
    const ReservationPtr reservation = books.ledger().Find(claim.reservation);
    if (claim.irrevocable || !reservation || reservation->victims.size() < 2) continue;
    const auto progress = progress_.find(uid);
    if (progress == progress_.end() || progress->second.rehearsed != reservation->id)
      found.insert(reservation->id);
  }
  return found;
}

void Evictor::Pass(const Books& books, const Nominator& nominator) {
  absl::erase_if(progress_, [&](const auto& entry) {
    return !entry.second.busy && !books.ledger().FindClaim(entry.first);
  });
  const absl::flat_hash_set<ReservationId> unrehearsed = Unrehearsed(books);
  absl::flat_hash_map<ReservationId, bool> due;
  for (const auto& [uid, claim] : books.ledger().claims()) {
    const auto [entry, first] = due.try_emplace(claim.reservation);
    if (first) {
      const ReservationPtr reservation = books.ledger().Find(claim.reservation);
      entry->second = !reservation || (!reservation->draft && nominator.Stored(*reservation));
    }
    // One that is marked as evicted and has no progress here is evicted by someone else.
    if (!entry->second || (claim.evicted && !progress_.contains(uid))) continue;
    Progress& progress = progress_[uid];
    if (progress.busy || progress.done || books.now < progress.retry_at) continue;
    if (claim.irrevocable || !unrehearsed.contains(claim.reservation)) {
      progress.busy = true;
      queue_.Add([this, victim = uid, reservation = claim.reservation] { Evict(victim, reservation); });
    } else if (progress.rehearsed != claim.reservation) {
      progress.busy = true;
      queue_.Add([this, rehearsed = claim] { Rehearse(rehearsed); });
    }
  }
}

void Evictor::Rehearse(const Claim& claim) {
  const Pod& victim = *claim.victim.pod;
  const absl::Status status = engine_.config().settings.hard_budgets ? calls_.Evict(victim, Run::kDry)
                                                                     : calls_.Delete(victim, Run::kDry);
  const State::Access books = engine_.state().LockToChange();
  books->news = true;
  Progress& progress = progress_.at(victim.uid);
  progress.busy = false;
  if (status.ok() || absl::IsNotFound(status)) {
    progress.rehearsed = claim.reservation;
  } else {
    Fail(*books, claim, status);
  }
}

void Evictor::Evict(const std::string& uid, ReservationId reservation) {
  const std::optional<Claim> claim = Begin(uid, reservation);
  if (!claim) return;
  const absl::Status status = Remove(*claim);
  const bool given_up = Finish(*claim, status);
  if (status.ok()) calls_.PostEvent(*claim->victim.pod, "Preempted", Why(*claim)).IgnoreError();
  if (given_up && !engine_.config().settings.hard_budgets) {
    calls_.MarkDisrupted(*claim->victim.pod, "").IgnoreError();
  }
}

std::optional<Claim> Evictor::Begin(const std::string& uid, ReservationId reservation) {
  const Health health = engine_.health();
  std::optional<Claim> claim;
  {
    const State::Access books = engine_.state().LockToChange();
    books->Settle();
    Progress& progress = progress_.at(uid);
    const Claim* standing = books->ledger().FindClaim(uid);
    if (!standing || standing->reservation != reservation || !health.not_ready.empty() ||
        !health.no_eviction.empty()) {
      progress.busy = false;
      return std::nullopt;
    }
    claim = *standing;
    if (!Orphaned(*books, *claim)) {
      books->cluster.MarkEvicted(uid);
      // Now, since the plan may be dropped or bound before the API server answers.
      if (const ReservationPtr plan = books->ledger().Find(reservation)) books->backoff.Evicted(*plan);
      return claim;
    }
    // An earlier attempt failed. If it took effect after all, the watch shows that.
    progress.busy = false;
    books->cluster.EvictionFailed(uid, "");
  }
  calls_.MarkDisrupted(*claim->victim.pod, "").IgnoreError();
  return std::nullopt;
}

absl::Status Evictor::Remove(const Claim& claim) const {
  const Pod& pod = *claim.victim.pod;
  // Only the Eviction API checks budgets, and it sets the condition itself.
  if (engine_.config().settings.hard_budgets) return calls_.Evict(pod, Run::kReal);
  const absl::Status marked = calls_.MarkDisrupted(pod, "cardroom: " + Why(claim));
  return marked.ok() ? calls_.Delete(pod, Run::kReal) : marked;
}

bool Evictor::Finish(const Claim& claim, const absl::Status& status) {
  const State::Access books = engine_.state().LockToChange();
  const Pod& victim = *claim.victim.pod;
  Progress& progress = progress_.at(victim.uid);
  progress.busy = false;
  progress.done = status.ok() || absl::IsNotFound(status);
  if (status.ok()) {
    books->events.push_back(
        Report(*books, claim, Event::Kind::kEvicted, absl::StrCat(victim.Key(), " on ", victim.node)));
  }
  return !progress.done && Fail(*books, claim, status);
}

bool Evictor::Fail(Books& books, const Claim& claim, const absl::Status& status) {
  if (absl::IsCancelled(status)) return false;
  const Pod& victim = *claim.victim.pod;
  const std::string message = absl::StrCat("cannot evict ", victim.Key(), ": ", status.message());
  books.events.push_back(Report(books, claim, Event::Kind::kFailed, message));
  Progress& progress = progress_.at(victim.uid);
  progress.retry_at = books.now + RetryDelay(++progress.failures);
  const bool by_budget = engine_.config().settings.hard_budgets && absl::IsResourceExhausted(status);
  if (IsTransient(status) && !by_budget && progress.failures < kMaxFailures) return false;
  const ReservationPtr reservation = books.ledger().Find(claim.reservation);
  if (reservation && reservation->victims.size() == 1) books.backoff.Excuse(reservation->id);  // Nobody went.
  books.spared[victim.uid] = books.now + kSparedTime;
  books.cluster.EvictionFailed(victim.uid, message);
  return true;
}

}  // namespace cardroom::server
