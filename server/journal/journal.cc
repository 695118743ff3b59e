#include "server/journal/journal.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/journal/audit.h"
#include "server/journal/log.h"

namespace cardroom::server {

const char* Name(Event::Kind kind) {
  constexpr const char* kWords[] = {"reserved", "refused", "proposed", "approved", "rejected", "evicted",
                                    "ready",    "bound",   "dropped",  "failed",   "restored"};
  return kWords[static_cast<int>(kind)];
}

void Log(const Event& event) {
  if (event.kind == Event::Kind::kEvicted) Audit(AuditLine(event));
  const std::string pod = !event.pod ? "" : event.pod->name.empty() ? event.pod->uid : event.pod->Key();
  const std::string subject = event.gang.empty() ? pod : "gang " + event.gang;
  Log(event.kind == Event::Kind::kFailed ? Severity::kWarning : Severity::kInfo,
      absl::StrCat(subject, ": ", Name(event.kind), ": ", event.message,
                   event.is_reclaim() ? ", reclaimed for team " + event.grounds.team : ""));
}

Reclaims& Reclaims::operator+=(const Reclaims& other) {
  victims += other.victims;
  share += other.share;
  gpu_hours += other.gpu_hours;
  return *this;
}

TeamReclaims& Journal::ReclaimsOf(const std::string& team) {
  return reclaims_[reclaims_.size() < kMostTeams || reclaims_.contains(team) ? team : ""];
}

std::map<std::string, TeamReclaims> Journal::reclaims() const {
  const MutexLock lock(mutex_);
  return reclaims_;
}

EventPtr Journal::Add(Event event) {
  const MutexLock lock(mutex_);
  if (event.victim && event.is_reclaim()) {
    const Reclaims one = {1, event.victim->share, event.victim->gpu_hours_at_risk()};
    ReclaimsOf(event.grounds.team).for_it += one;
    ReclaimsOf(event.victim->reclaimed_from).from_it += one;
  }
  event.sequence = ++last_;
  if (events_.size() == kCapacity) events_.pop_front();
  events_.push_back(std::make_shared<const Event>(std::move(event)));
  added_.notify_all();
  return events_.back();
}

std::vector<EventPtr> Journal::After(int64_t sequence, absl::Duration timeout) const {
  const MutexLock lock(mutex_);
  added_.wait_for(mutex_, absl::ToChronoNanoseconds(timeout),
                  [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return last_ > sequence; });
  const int64_t count = std::clamp<int64_t>(last_ - sequence, 0, std::ssize(events_));
  return {events_.end() - count, events_.end()};
}

}  // namespace cardroom::server
