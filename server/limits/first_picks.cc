#include "server/limits/first_picks.h"

#include <algorithm>

namespace cardroom::server {
namespace {

// A scheduler that is woken asks after its back-off, which is at most 10 s.
constexpr absl::Duration kPickTime = absl::Seconds(15);

}  // namespace

void FirstPicks::Expire(absl::Time now) {
  absl::erase_if(nodes_, [&](const auto& entry) { return entry.second <= now; });
  if (nodes_.empty()) picks_.clear();
}

void FirstPicks::Open(const Reservation& dropped, absl::Time now) {
  Expire(now);
  const absl::Time until = now + kPickTime;
  for (const Hold& hold : dropped.holds) nodes_[hold.placement.node] = until;
  for (const Victim& victim : dropped.plan->victims) nodes_[victim.pod->node] = until;
}

void FirstPicks::Add(const Pod& pod, const Store& store, int64_t version, absl::Time now) {
  picks_[pod.uid] = {store.PriorityOf(pod), version, now + kPickTime};
}

void FirstPicks::Picked(const Request& request) {
  if (picks_.empty()) return;
  for (const Member& member : request.members) {
    const auto pick = picks_.find(member.pod->uid);
    if (pick != picks_.end() && pick->second.version <= request.view->version) picks_.erase(pick);
  }
}

std::optional<Reason> FirstPicks::Refusal(const Request& request, const Decision& plan, const Store& store,
                                          absl::Time now) {
  if (nodes_.empty()) return std::nullopt;
  Expire(now);
  if (std::ranges::none_of(plan.placements, [&](const Placement& p) { return nodes_.contains(p.node); }))
    return std::nullopt;
  for (const auto& [uid, pick] : picks_) {
    if (pick.priority <= request.priority || pick.until <= now) continue;
    const PodPtr pod = store.FindPodByUid(uid);
    const auto is_it = [&](const Member& member) { return member.pod->uid == pod->uid; };
    if (pod && IsWaiting(*pod) && std::ranges::none_of(request.members, is_it))
      return Reason{"HIGHER_PODS_FIRST",
                    "its room was held for a plan that has just been dropped, and pods of higher priority "
                    "choose first"};
  }
  return std::nullopt;
}

}  // namespace cardroom::server
