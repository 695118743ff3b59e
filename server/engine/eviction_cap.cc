#include "server/engine/eviction_cap.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/engine/memo.h"

namespace cardroom::server {
namespace {

constexpr absl::Duration kWindow = absl::Minutes(1);
constexpr absl::Duration kPlaceKept = absl::Seconds(10);  // Those that wait are looked at every second.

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
  absl::erase_if(line_, [&](const auto& entry) { return entry.second.asked + kPlaceKept <= now; });
  if (inherited_until_ <= now) inherited_ = 0;
}

void EvictionCap::Inherit(int64_t count, absl::Time now) {
  inherited_ = std::clamp<int64_t>(count, 0, limit_);
  inherited_until_ = now + kWindow;
}

std::string EvictionCap::TooLarge(const Decision& decision) const {
  if (limit_ == 0 || std::ssize(decision.victims) <= limit_) return "";
  return absl::StrCat("nobody is evicted, because its cheapest plan has ", decision.victims.size(),
                      " victims, and preemption.maxEvictionsPerMinute never admits more than ", limit_);
}

std::string EvictionCap::Refusal(const Request& request, const Decision& decision, absl::Time now) {
  if (limit_ == 0) return "";
  std::string too_large = TooLarge(decision);
  if (decision.victims.empty() || !too_large.empty()) {
    Served(request);
    return too_large;
  }
  Waiter& own = line_.try_emplace(SubjectOf(request), Waiter{.ticket = ++tickets_}).first->second;
  own = {request.priority, own.ticket, std::ssize(decision.victims), now};
  int64_t needed = 0;
  for (const auto& [subject, other] : line_) {
    if (std::tie(other.priority, own.ticket) >= std::tie(own.priority, other.ticket)) needed += other.victims;
  }
  if (used() + needed <= limit_) return "";
  return absl::StrCat("nobody is evicted yet, because its plan waits for its turn under ",
                      "preemption.maxEvictionsPerMinute, which is ", limit_);
}

void EvictionCap::Served(const Request& request) {
  if (!line_.empty()) line_.erase(SubjectOf(request));
}

}  // namespace cardroom::server
