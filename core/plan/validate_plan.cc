// Takes up a reservation that an earlier process stored, trusting none of it.
#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "core/cluster/cluster.h"
#include "core/cluster/cluster_state.h"
#include "core/search/make_decision.h"

namespace cardroom {
namespace {

absl::Status Refuse(const Pod& pod, std::string_view why) {
  return absl::FailedPreconditionError(absl::StrCat("pod ", pod.Key(), " ", Absl(why)));
}

// The placement as a search would have written it for these cards.
absl::StatusOr<Placement> CheckPlacement(const Request& request, const Placement& stored) {
  const SearchContext search(request);
  const MemberClass& member_class = search.classes().front();
  const PodPtr& pod = request.members.front().pod;
  const std::optional<NodeId> id = request.view->FindNode(stored.node);
  if (request.refusal) return Refuse(*pod, absl::StrCat("cannot be planned for: ", request.refusal->reason));
  if (!id) return Refuse(*pod, "is not admitted by its node");
  // Whether a hold outlasts a rest is for the review of holds to say.
  NodeState node = search.node(*id);
  node.gpus_unusable = node.gpus_unusable && !node.resting;
  if (member_class.Admit(*id, node) != Cause::kFits) return Refuse(*pod, "is not admitted by its node");
  Placement placement{.pod = pod,
                      .node = stored.node,
                      .awaited = stored.awaited,
                      .awaited_for_quota = stored.awaited_for_quota};
  const GpuRequest* gpu = member_class.On(node);
  if (gpu == nullptr) return placement;
  Assignment cards;
  for (const ContainerRequest& container : gpu->containers) {
    CardMask mask = 0;
    for (const CardUse& use : stored.cards) {
      const int card = FindCard(*node.gpus, use);
      if (use.position == container.position && card >= 0) mask |= CardBit(card);
    }
    if (std::popcount(mask) != container.cards || (mask & ~member_class.AllowedCards(node)) != 0) {
      return Refuse(*pod, "cannot use the cards that were held for it");
    }
    cards.push_back(mask);
  }
  placement.dialect = gpu->dialect;
  placement.whole_gpus = gpu->dialect == DialectId::kPlain ? gpu->whole_gpus : 0;
  placement.cards = RecordOf(node, *gpu, cards);
  return placement;
}

std::optional<PodRef> FindResident(const View& view, const Pod& pod) {
  const std::optional<NodeId> id = view.FindNode(pod.node);
  if (!id) return std::nullopt;
  const std::vector<Resident>& residents = view.nodes[*id]->residents;
  const auto found =
      std::ranges::find_if(residents, [&](const Resident& r) { return r.pod->uid == pod.uid; });
  if (found == residents.end()) return std::nullopt;
  return PodRef{*id, static_cast<int32_t>(found - residents.begin())};
}

// Those that are leaving already stay as they were stored. The rest must be victims that the request may
// have.
absl::StatusOr<std::vector<Victim>> CheckVictims(const Request& request, const std::vector<Victim>& stored) {
  SearchContext search(request, 0);
  VictimSet running(search);
  std::vector<Victim> victims;
  size_t listed = 0;
  for (const Victim& victim : stored) {
    const std::optional<PodRef> pod = FindResident(*request.view, *victim.pod);
    if (!pod) continue;
    const Resident& resident = running.resident(*pod);
    if (resident.leaving) {
      if (!resident.claimed)
        victims.push_back({resident.pod, resident.priority, resident.share, victim.cards, victim.group});
      continue;
    }
    ++listed;
    if (!request.no_eviction.empty() || !search.MayEvict(resident) || !running.Take(*pod, {})) {
      return Refuse(*victim.pod, "may no longer be evicted");
    }
  }
  if (running.taken().size() != listed)
    return absl::FailedPreconditionError("its victims would take others with them");
  for (Victim& victim : DescribeVictims(search, running)) victims.push_back(std::move(victim));
  std::ranges::sort(victims, {},
                    [](const Victim& victim) { return std::tie(victim.pod->ns, victim.pod->name); });
  return victims;
}

Cost CostOf(const std::vector<Victim>& victims, absl::Time now) {
  Cost cost;
  for (const Victim& victim : victims) {
    cost.highest_priority =
        cost.victims++ == 0 ? victim.priority : std::max(cost.highest_priority, victim.priority);
    cost.share += victim.share;
    cost.priority_sum += victim.priority;
    cost.lost_time += now - std::min(victim.pod->started.value_or(now), now);
  }
  return cost;
}

}  // namespace

absl::StatusOr<ReservationPtr> Cluster::Restore(const Reservation& stored, absl::Time now) {
  if (stored.holds.empty() || stored.expires <= now)
    return absl::FailedPreconditionError("the hold has expired");
  Reservation reservation = stored;
  std::vector<PodPtr> pods;
  for (Hold& hold : reservation.holds) {
    const PodPtr& pod = pods.emplace_back(hold.placement.pod);
    if (state_->ledger.FindByPod(pod->uid) != nullptr) return Refuse(*pod, "has a reservation already");
    absl::StatusOr<Placement> placement = CheckPlacement(RequestForOne(pod, now), hold.placement);
    if (!placement.ok()) return placement.status();
    hold = {*std::move(placement), HoldState::kWaiting};
  }
  const Request request = RequestFor(pods.front(), now, pods);
  absl::StatusOr<std::vector<Victim>> victims = CheckVictims(request, stored.victims);
  if (!victims.ok()) return victims.status();
  reservation.victims = *std::move(victims);
  reservation.priority = request.priority;
  if (reservation.cost.victims == 0) reservation.cost = CostOf(reservation.victims, now);
  const bool evicts = stored.outcome == Outcome::kPreempt || !stored.victims.empty();
  reservation.outcome = evicts ? Outcome::kPreempt : Outcome::kWait;
  if (reservation.reason.empty()) reservation.reason = "room is held for it from before a restart";

  const ReservationId id = state_->Enter(std::move(reservation), now)->id;
  Publish(now);
  if (ReservationPtr standing = state_->ledger.Find(id)) return standing;
  std::string reason;
  std::erase_if(state_->events, [&](const ReservationEvent& event) {
    if (event.reservation->id == id) reason = event.reason;
    return event.reservation->id == id;
  });
  return absl::FailedPreconditionError(reason);
}

}  // namespace cardroom
