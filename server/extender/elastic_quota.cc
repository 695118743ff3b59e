#include "server/extender/elastic_quota.h"

#include <algorithm>

#include "core/view/card_usage.h"

namespace cardroom::server {
namespace {

// The preempt call of a scheduling cycle follows its filter call within this time.
constexpr absl::Duration kSameCycle = absl::Seconds(1);

// Whether the scheduler would evict on a node where nothing that it usually checks is in the pod's way.
bool NamesVictimsForNoCause(const Pod& pod, const Offer& offer, const View& view) {
  const PendingSpec& pending = *pod.pending;
  if (!pod.terms.empty() || !pod.host_ports.empty() || !pod.claims.empty() || !pending.affinity.empty() ||
      !pending.spread.empty() || !pending.unmodelled.empty() || !pod.requests.extended.empty())
    return false;
  const Scalars asked = ScalarsOf(pod, 0);
  for (size_t i = 0; i < offer.victims.size(); ++i) {
    const std::optional<NodeId> id =
        offer.victims[i].empty() ? std::nullopt : view.FindNode((*offer.nodes)[i]);
    if (id && std::ranges::equal(asked, view.nodes[*id]->now.scalars, std::less_equal())) return true;
  }
  return false;
}

bool MayBeBeyondQuota(const Pod& pod, const Offer& offer, const State& state) {
  if (pod.pending->under_quota) return true;
  const View& view = *state.view();
  if (state.cluster().settings().teams) return view.teams != nullptr && view.teams->TeamOf(pod) != kNoTeam;
  return pod.pending->under_capacity || state.store().RunsCapacityScheduling(pod.pending->scheduler_name) ||
         NamesVictimsForNoCause(pod, offer, view);
}

}  // namespace

void NoteQuotaDoubt(const Pod& pod, const Offer& offer, const State& state, absl::Duration grace,
                    TrackedPod& tracked) {
  if (offer.phase == Offer::Phase::kFilter) {
    tracked.filtered_at = state.now;
    tracked.quota_doubt_until.reset();
  } else if (!tracked.quota_doubt_until && state.now - tracked.filtered_at > kSameCycle &&
             MayBeBeyondQuota(pod, offer, state)) {
    tracked.quota_doubt_until = state.now + grace;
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
