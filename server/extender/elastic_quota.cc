#include "server/extender/elastic_quota.h"

#include <algorithm>

namespace cardroom::server {
namespace {

// The preempt call of a scheduling cycle follows its filter call within this time.
constexpr absl::Duration kSameCycle = absl::Seconds(1);

}  // namespace

void NoteQuotaDoubt(const Pod& pod, bool filter, absl::Time now, absl::Duration grace, TrackedPod& tracked) {
  if (filter) {
    tracked.filtered_at = now;
    tracked.quota_doubt_until.reset();
  } else if (pod.pending->under_quota && !tracked.quota_doubt_until &&
             now - tracked.filtered_at > kSameCycle) {
    tracked.quota_doubt_until = now + grace;
  }
}

Offer WithinQuota(const Offer& offer, const Pod& pod, const Store& store) {
  const std::optional<PodSelection>& mates = pod.pending->quota_mates;
  if (!mates) return offer;
  const auto is_mate = [&](const std::string& uid) {
    const PodPtr victim = store.FindPodByUid(uid);
    return victim != nullptr && mates->Matches(*victim);
  };
  Offer restricted{.phase = offer.phase, .nominated_node = offer.nominated_node};
  std::vector<std::string> nodes;
  for (size_t i = 0; i < offer.nodes->size(); ++i) {
    if (offer.victims[i].empty() || !std::ranges::all_of(offer.victims[i], is_mate)) continue;
    nodes.push_back((*offer.nodes)[i]);
    restricted.victims.push_back(offer.victims[i]);
  }
  restricted.nodes = std::make_shared<const std::vector<std::string>>(std::move(nodes));
  return restricted;
}

}  // namespace cardroom::server
