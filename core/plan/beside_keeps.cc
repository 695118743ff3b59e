#include "core/plan/beside_keeps.h"

#include <algorithm>

#include "core/fit/kept_room.h"
#include "core/fit/reclaim.h"

namespace cardroom {
namespace {

using DecideFunction = absl::FunctionRef<Decision(const Request&)>;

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

// For a request that may use the kept nodes. It still leaves them alone if another place is as good.
Decision Considerate(Request request, Decision plan, DecideFunction decide) {
  std::vector<std::string> kept;
  const Keep* own = OwnKeep(request);
  for (const Keep& keep : request.view->kept->keeps) {
    if (&keep == own || !keep.InForce(request.now)) continue;
    for (const KeptNode& node : keep.nodes) kept.push_back(node.name);
  }
  const auto on_kept = [&](const Placement& placement) {
    return placement.pod->pending->WantsGpu() && std::ranges::count(kept, placement.node) > 0;
  };
  if (!plan.victims.empty() || std::ranges::none_of(plan.placements, on_kept)) return plan;
  for (Member& member : request.members) {
    if (member.pod->pending->WantsGpu()) std::ranges::copy(kept, std::back_inserter(member.ruled_out));
  }
  request.reach =
      std::min(request.reach, plan.outcome == Outcome::kPlace ? Reach::kFreeRoom : Reach::kWaiting);
  request.may_start_in_part = false;
  Decision elsewhere = decide(request);
  elsewhere.steps = plan.steps += elsewhere.steps;
  return elsewhere.has_plan() ? elsewhere : plan;
}

Decision DecideAround(const Request& request, DecideFunction decide) {
  if (request.kept != KeptRule::kHeed) return decide(request);
  Request other = request;
  other.kept = KeptRule::kPass;
  Decision unhindered = decide(other);
  if (!unhindered.has_plan()) return unhindered;
  const Keep* keep = KeepInTheWay(unhindered, KeptBars(request), *request.view);
  if (keep == nullptr || HasGuarantee(other))
    return Considerate(std::move(other), std::move(unhindered), decide);

  other.kept = KeptRule::kStayOff;
  if (unhindered.victims.empty()) other.ForbidEviction({});
  Decision elsewhere = decide(other);
  const int64_t steps = unhindered.steps + elsewhere.steps;
  if (!elsewhere.has_plan() || !CostsNoMore(elsewhere, unhindered)) {
    elsewhere = Refusal(
        {"KEPT_FOR_JOB",
         "the room that it would take is kept for job {}, which has waited for long, until {} at most",
         {keep->job(), EndOf(*keep)}});
    elsewhere.obstacles = elsewhere.reasons;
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
