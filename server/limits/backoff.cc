#include "server/limits/backoff.h"

#include <algorithm>

namespace cardroom::server {
namespace {

constexpr absl::Duration kTrialTime = absl::Minutes(5);

std::string WorkloadOf(const Pod& pod) {
  if (!pod.owner.empty()) return pod.ns + "/" + pod.owner;
  return pod.gang() != nullptr ? pod.gang()->key : pod.Key();
}

}  // namespace

void Backoff::Evicted(const Reservation& reservation) {
  const auto [round, added] = rounds_.try_emplace(reservation.id);
  if (!added) return;
  for (const Hold& hold : reservation.holds) round->second.push_back(hold.placement.pod);
}

void Backoff::Ended(const ReservationEvent& event, absl::Time now) {
  if (event.kind == ReservationEvent::Kind::kReady) return;
  auto round = rounds_.extract(event.reservation->id);
  if (!round) return;
  if (event.kind == ReservationEvent::Kind::kDropped) {
    Strike(round.mapped(), now);
  } else {
    trials_.push_back({std::move(round.mapped()), now + kTrialTime});
  }
}

void Backoff::Update(const Store& store, absl::Time now) {
  const auto failed = [&](const PodPtr& pod) {
    const PodPtr stored = store.FindPodByUid(pod->uid);
    return stored && stored->phase == PodPhase::kFailed && !stored->deadline;
  };
  std::erase_if(trials_, [&](const Trial& trial) {
    if (trial.ends <= now) return true;
    if (std::ranges::none_of(trial.pods, failed)) return false;
    Strike(trial.pods, now);
    return true;
  });
  absl::erase_if(strikes_, [&](const auto& entry) { return now - entry.second.last > 3 * longest_; });
}

absl::Time Backoff::BarredUntil(const Pod& pod) const {
  const auto found = strikes_.empty() ? strikes_.end() : strikes_.find(WorkloadOf(pod));
  if (found == strikes_.end() || found->second.count < 2) return absl::InfinitePast();
  const int doublings = std::min(found->second.count - 2, 30);
  return found->second.last + std::min(first_ * (int64_t{1} << doublings), longest_);
}

void Backoff::Strike(const std::vector<PodPtr>& pods, absl::Time now) {
  absl::flat_hash_set<std::string> workloads;
  for (const PodPtr& pod : pods) workloads.insert(WorkloadOf(*pod));
  for (const std::string& workload : workloads) {
    Strikes& strikes = strikes_[workload];
    strikes = {strikes.count + 1, now};
  }
}

}  // namespace cardroom::server
