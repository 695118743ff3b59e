#include "core/cluster/rule_review.h"

#include <algorithm>

#include "core/cluster/cluster.h"
#include "core/cluster/hold_review.h"
#include "core/cluster/rule_lookup.h"
#include "core/rules/verify_plan.h"

namespace cardroom {
namespace {

struct Trial {
  std::vector<const Placement*> placements;
  std::vector<PodRef> victims;  // Those that are not leaving yet.
  bool evicts = false;          // Somebody is still to be evicted for it.
  bool at_once = false;         // One pod, which relies on no exit.
  std::function<bool(const HeldRoom&)> hold_counts;
  bool count_idle_volumes = false;
};

bool Passes(const Trial& trial, const ViewPtr& view, const ClusterState& cluster) {
  Request request{.view = view};
  std::vector<NodeId> nodes;
  absl::flat_hash_set<std::string_view> awaited;
  for (const Placement* placement : trial.placements) {
    const std::optional<NodeId> node = view->FindNode(placement->node);
    if (!node) return false;
    nodes.push_back(*node);
    // Its owner may have changed its labels.
    const PodPtr stored = cluster.store.FindPodByUid(placement->pod->uid);
    request.members.push_back({.pod = stored != nullptr && stored->pending ? stored : placement->pod});
    for (const auto* pods : {&placement->awaited, &placement->awaited_elsewhere}) {
      for (const PodPtr& pod : *pods) awaited.insert(pod->uid);
    }
  }
  const RuleLookup lookup = LookUpRules(absl::MakeSpan(request.members), cluster.store, cluster.ledger);
  if (!lookup.refusals.empty() || (lookup.doubt && trial.evicts)) return false;
  const auto fate = [&](const Neighbour& neighbour) {
    if (neighbour.state == Neighbour::State::kHeld)
      return trial.hold_counts(view->nodes[neighbour.node]->holds[neighbour.index]) ? Fate::kStays
                                                                                    : Fate::kGone;
    if (awaited.contains(neighbour.pod(*view)->uid)) return Fate::kGone;
    return trial.at_once ? Fate::kStays : Fate::kUnsure;
  };
  return KeepsRules(request, nodes, trial.victims, fate, trial.count_idle_volumes);
}

// A later plan has allowed for this one, so it is that plan's part to give way.
bool ReservationKeepsRules(const Reservation& reservation, const ViewPtr& view, const ClusterState& cluster) {
  Trial trial{.evicts = HasEvictionsToMake(reservation, cluster.ledger),
              .at_once = reservation.gang.empty() && reservation.ready(),
              .hold_counts = [&](const HeldRoom& held) {
                return held.reservation < reservation.id ||
                       (held.reservation != reservation.id && held.pinned);
              }};
  for (const Hold& hold : reservation.holds) trial.placements.push_back(&hold.placement);
  return Passes(trial, view, cluster);
}

}  // namespace

bool DecisionKeepsRules(const Request& request, const Decision& decision, const ViewPtr& view,
                        const ClusterState& cluster) {
  Trial trial{
      .evicts = !decision.victims.empty(),
      .at_once = request.gang.empty() && decision.outcome == Outcome::kPlace,
      .hold_counts =
          [&](const HeldRoom& held) { return std::ranges::count(decision.displaced, held.reservation) == 0; },
      .count_idle_volumes = true};
  for (const Placement& placement : decision.placements) trial.placements.push_back(&placement);
  for (const Victim& victim : decision.victims) {
    if (const std::optional<PodRef> pod = view->FindResident(*victim.pod)) trial.victims.push_back(*pod);
  }
  return Passes(trial, view, cluster);
}

std::vector<ReservationId> FindRuleBreakers(const ViewPtr& view, const ClusterState& cluster) {
  std::set<ReservationId> due = cluster.unverified;
  for (const auto& [uid, claim] : cluster.ledger.claims()) {
    if (!claim.irrevocable) due.insert(claim.reservation);
  }
  std::vector<ReservationId> broken;
  for (const ReservationId id : due) {
    const ReservationPtr reservation = cluster.ledger.Find(id);
    if (reservation && !reservation->pinned() && !ReservationKeepsRules(*reservation, view, cluster))
      broken.push_back(id);
  }
  return broken;
}

Cluster::RuleStanding Cluster::RuleStandingOf(const Reservation& reservation, std::string_view uid) const {
  const Trial alone{.placements = {&reservation.Find(uid)->placement},
                    .at_once = true,
                    .hold_counts = [](const HeldRoom& held) { return held.state == HoldState::kBinding; },
                    .count_idle_volumes = true};
  if (Passes(alone, view(), *state_)) return RuleStanding::kKept;
  return ReservationKeepsRules(reservation, view(), *state_) ? RuleStanding::kAwaitsOthers
                                                             : RuleStanding::kBroken;
}

}  // namespace cardroom
