#include "server/limits/eviction_cap.h"

#include <algorithm>

namespace cardroom::server {
namespace {

constexpr absl::Duration kWindow = absl::Minutes(1);
constexpr absl::Duration kReviewPeriod = absl::Seconds(1);

}  // namespace

void EvictionCap::Update(const Cluster& cluster, absl::Time now) {
  if (limit_ == 0) return;
  for (const auto& [uid, claim] : cluster.ledger().claims()) {
    Counted& counted = victims_[uid];
    counted = {.sent = counted.sent || claim.evicted};
  }
  for (auto& [uid, counted] : victims_) {
    if (counted.until != absl::InfiniteFuture() || cluster.ledger().FindClaim(uid) != nullptr) continue;
    const PodPtr pod = cluster.store().FindPodByUid(uid);
    const bool spared = pod && !pod->deadline && !counted.sent;
    counted.until = spared ? now : now + kWindow;
  }
  absl::erase_if(victims_, [&](const auto& entry) { return entry.second.until <= now; });
  if (inherited_until_ <= now) inherited_ = 0;
  if (now - reviewed_ >= kReviewPeriod) ReviewLine(cluster.store(), now);
}

void EvictionCap::ReviewLine(const Store& store, absl::Time now) {
  reviewed_ = now;
  absl::erase_if(line_, [&](const auto& entry) {
    const Waiter& waiter = entry.second;
    const PodPtr pod = store.FindPodByUid(waiter.uid);
    if (pod) return !IsWaiting(*pod);
    return waiter.stored || now - waiter.asked > kStrangerMemory;
  });
  std::vector<Waiter*> line;
  for (auto& [subject, waiter] : line_) {
    if (waiter.victims > 0) line.push_back(&waiter);
  }
  std::ranges::sort(line, {}, [](const Waiter* w) { return std::pair(-int64_t{w->priority}, w->ticket); });
  int64_t needed = used();
  for (Waiter* waiter : line) {
    if (waiter->turn_ends <= now) {
      waiter->victims = 0;
      waiter->turn_time *= 2;
    }
    needed += waiter->victims;
    const bool has_turn = waiter->victims > 0 && needed <= limit_;
    waiter->turn_ends =
        has_turn ? std::min(waiter->turn_ends, now + waiter->turn_time) : absl::InfiniteFuture();
  }
}

int64_t EvictionCap::waiting() const {
  return std::ranges::count_if(line_, [](const auto& entry) { return entry.second.victims > 0; });
}

void EvictionCap::Inherit(int64_t count, absl::Time now) {
  inherited_ = std::clamp<int64_t>(count, 0, limit_);
  inherited_until_ = now + kWindow;
}

std::optional<Reason> EvictionCap::TooLarge(const Decision& decision) const {
  if (limit_ == 0 || std::ssize(decision.victims) <= limit_) return std::nullopt;
  return Reason{"BEYOND_EVICTION_CAP",
                "nobody is evicted, because its cheapest plan has {} victims, and "
                "preemption.maxEvictionsPerMinute never admits more than {}",
                {std::ssize(decision.victims), limit_}};
}

std::optional<Reason> EvictionCap::Refusal(const Request& request, const Decision& decision, absl::Time now) {
  if (limit_ == 0) return std::nullopt;
  std::optional<Reason> too_large = TooLarge(decision);
  if (decision.victims.empty() || too_large) {
    StandAside(request);
    return too_large;
  }
  Waiter& own = line_.try_emplace(SubjectOf(request), Waiter{.ticket = ++tickets_}).first->second;
  own.priority = request.priority;
  own.victims = std::ssize(decision.victims);
  own.asked = now;
  own.uid = request.members.front().pod->uid;
  own.stored = request.members.front().stored;
  int64_t needed = 0;
  for (const auto& [subject, other] : line_) {
    if (std::tie(other.priority, own.ticket) >= std::tie(own.priority, other.ticket)) needed += other.victims;
  }
  if (used() + needed <= limit_) return std::nullopt;
  return Reason{"AWAITS_EVICTION_CAP",
                "nobody is evicted yet, because its plan waits for its turn under "
                "preemption.maxEvictionsPerMinute, which is {}",
                {limit_}};
}

void EvictionCap::StandAside(const Request& request) {
  if (line_.empty()) return;
  const auto found = line_.find(SubjectOf(request));
  if (found == line_.end()) return;
  found->second.victims = 0;
  found->second.turn_ends = absl::InfiniteFuture();
}

void EvictionCap::Served(const Request& request) {
  if (!line_.empty()) line_.erase(SubjectOf(request));
}

}  // namespace cardroom::server
