#include "core/plan/beside_keeps.h"

#include <algorithm>

#include "core/fit/kept_room.h"
#include "core/fit/reclaim.h"

namespace cardroom {
namespace {

std::string EndOf(const Keep& keep) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", keep.until, absl::UTCTimeZone());
}

const Keep* KeepInTheWay(const Decision& plan, const std::vector<KeptBar>& bars, const View& view) {
  for (const Placement& placement : plan.placements) {
    if (!placement.pod->pending->WantsGpu()) continue;
    const auto bar = std::ranges::find(bars, view.FindNode(placement.node), &KeptBar::node);
    if (bar != bars.end()) return bar->keep;
  }
  return nullptr;
}

// Whoever loses a hold may evict to get another.
bool CostsNoMore(const Decision& plan, const Decision& other) {
  return plan.cost.Provable() <= other.cost.Provable() && plan.displaced.size() <= other.displaced.size();
}

// However far its search may go.
bool HasGuarantee(Request request) {
  request.reach = Reach::kEviction;
  return WithinGuarantee(request);
}

Decision DecideAround(const Request& request, absl::FunctionRef<Decision(const Request&)> decide) {
  const std::vector<KeptBar> bars = KeptBars(request);
  if (bars.empty() || request.kept == KeptRule::kStayOff) return decide(request);
  Request other = request;
  other.kept = KeptRule::kPass;
  Decision unhindered = decide(other);
  const Keep* keep = KeepInTheWay(unhindered, bars, *request.view);
  if (keep == nullptr || HasGuarantee(other)) return unhindered;

  other.kept = KeptRule::kStayOff;
  if (unhindered.victims.empty()) other.ForbidEviction({});
  Decision elsewhere = decide(other);
  const int64_t steps = unhindered.steps + elsewhere.steps;
  if (!elsewhere.has_plan() || !CostsNoMore(elsewhere, unhindered)) {
    elsewhere = Refusal({"KEPT_FOR_JOB",
                         "the room that it would take is kept for job {}, until {} at most",
                         {keep->job(), EndOf(*keep)}});
    elsewhere.obstacles = elsewhere.reasons;
    elsewhere.retry_at = std::min(keep->until, request.retry_at);
  }
  elsewhere.steps = steps;
  return elsewhere;
}

}  // namespace

Decision DecideBesideKeeps(const Request& request, absl::FunctionRef<Decision(const Request&)> decide) {
  Decision decision = DecideAround(request, decide);
  if (const Keep* own = decision.has_plan() ? nullptr : OwnKeep(request)) MentionKeep(*own, decision);
  return decision;
}

void MentionKeep(const Keep& keep, Decision& refusal) {
  const Reason kept{"ROOM_IS_KEPT",
                    "room is kept for it on {node} as pods end, until {} at most",
                    {std::ssize(keep.nodes), EndOf(keep)}};
  refusal.reasons.push_back(kept);
  refusal.obstacles.push_back(kept);
}

}  // namespace cardroom
