#include "server/engine/elastic_quota.h"

#include <algorithm>

namespace cardroom::server {
namespace {

// The preempt call of a scheduling cycle follows its filter call within this time.
constexpr absl::Duration kSameCycle = absl::Seconds(1);

}  // namespace

void NoteQuotaDoubt(const Pod& pod, bool filter, absl::Time now, absl::Duration grace, Asker& asker) {
  if (filter) {
    asker.filtered_at = now;
    asker.quota_doubt_until.reset();
  } else if (pod.demand->under_quota && !asker.quota_doubt_until && now - asker.filtered_at > kSameCycle) {
    asker.quota_doubt_until = now + grace;
  }
}

std::optional<Decision> RefusalForQuotaDoubt(const Books& books, const Request& request) {
  for (const Member& member : request.members) {
    const Asker* asker = books.FindAsker(member.pod->uid);
    if (asker == nullptr || asker->quota_doubt_until <= books.now || member.pod->demand->quota_mates)
      continue;
    return Refusal("the scheduler has passed no node, and may yet say that an ElasticQuota is full");
  }
  return std::nullopt;
}

Offer WithinQuota(const Offer& offer, const Pod& pod, const Store& store) {
  const std::optional<PodTerm>& mates = pod.demand->quota_mates;
  if (!mates) return offer;
  const auto is_mate = [&](const std::string& uid) {
    const PodPtr victim = store.FindPodByUid(uid);
    return victim != nullptr && mates->Matches(*victim);
  };
  Offer narrowed{.phase = offer.phase, .nominated_node = offer.nominated_node};
  std::vector<std::string> nodes;
  for (size_t i = 0; i < offer.nodes->size(); ++i) {
    if (offer.victims[i].empty() || !std::ranges::all_of(offer.victims[i], is_mate)) continue;
    nodes.push_back((*offer.nodes)[i]);
    narrowed.victims.push_back(offer.victims[i]);
  }
  narrowed.nodes = std::make_shared<const std::vector<std::string>>(std::move(nodes));
  return narrowed;
}

}  // namespace cardroom::server
