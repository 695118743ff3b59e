#include "core/plan/validate_plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "core/fit/device_choice.h"
#include "core/fit/reclaim.h"
#include "core/search/make_decision.h"

namespace cardroom {
namespace {

absl::Status Refuse(const Pod& pod, std::string_view why) {
  return absl::FailedPreconditionError(absl::StrCat("pod ", pod.Key(), " ", Absl(why)));
}

// Takes the container's entries out of `entries`. Nothing unless they name all that it needs.
std::optional<Grant> TakeGrant(const NodeState& node, const ContainerRequest& container,
                               std::vector<CardUse>& entries) {
  Grant grant;
  for (int i = 0; i < container.cards; ++i) {
    // The instances of one container may differ in size, and the larger come first in a request.
    const auto entry = std::ranges::max_element(entries, {}, [&](const CardUse& use) {
      return std::pair(use.position == container.position, use.memory);
    });
    if (entry != entries.end() && entry->position != container.position) return std::nullopt;
    const int card = entry == entries.end() ? -1 : FindCard(*node.gpus, *entry);
    if (card < 0 || (grant.cards & CardBit(card)) != 0) return std::nullopt;
    grant.cards |= CardBit(card);
    if (node.HasInstances(card)) {
      const Geometry::Offer* offer = OfferOn(node, card, container);
      if (offer == nullptr || !entry->instance) return std::nullopt;
      const auto found = std::ranges::find(offer->instances, entry->instance->Name(), [&](int at) {
        return node.GeometryOf(card).instances()[at].Name();
      });
      if (found == offer->instances.end()) return std::nullopt;
      grant.instance = *found;
    }
    entries.erase(entry);
  }
  return grant;
}

// The placement as a search would have written it for these cards.
absl::StatusOr<Placement> CheckPlacement(const Request& request, const Placement& stored) {
  const SearchContext search(request);
  const MemberClass& member_class = search.classes().front();
  const PodPtr& pod = request.members.front().pod;
  const std::optional<NodeId> id = request.view->FindNode(stored.node);
  if (request.refusal)
    return Refuse(*pod, absl::StrCat("cannot be planned for: ", request.refusal->reason()));
  if (!id) return Refuse(*pod, "is not admitted by its node");
  // Whether a hold outlasts a rest is for the review of holds to say.
  NodeState node = search.node(*id);
  node.gpus_unusable = node.gpus_unusable && !node.resting;
  if (member_class.Admit(*id, node) != Cause::kFits) return Refuse(*pod, "is not admitted by its node");
  Placement placement{.pod = pod,
                      .node = stored.node,
                      .awaited = stored.awaited,
                      .awaited_elsewhere = stored.awaited_elsewhere};
  std::optional<std::vector<ClaimGrant>> grants = RegrantDevices(search, node, stored.claims);
  if (!grants) return Refuse(*pod, "cannot use the devices that were held for it");
  placement.claims = *std::move(grants);
  const GpuRequest* gpu = member_class.On(node);
  if (gpu == nullptr) return placement;
  Assignment cards;
  std::vector<CardUse> left = stored.cards;
  for (const ContainerRequest& container : gpu->containers) {
    const std::optional<Grant> grant = TakeGrant(node, container, left);
    if (!grant || (grant->cards & ~member_class.AllowedCards(node)) != 0)
      return Refuse(*pod, "cannot use the cards that were held for it");
    cards.push_back(*grant);
  }
  placement.dialect = gpu->dialect;
  placement.whole_gpus = gpu->whole_gpus;
  placement.cards = RecordOf(node, member_class, cards);
  return placement;
}

// Those that are leaving already stay as they were stored. The rest must be victims that the request may
// have.
absl::StatusOr<std::vector<Victim>> CheckVictims(const Request& request, const std::vector<Victim>& stored) {
  SearchContext search(request, 0);
  VictimSet running(search);
  std::vector<Victim> victims;
  const auto as_stored = [&](const Resident& resident, const Victim& victim) {
    victims.push_back({resident.pod, resident.priority, resident.share, victim.cards, victim.group, "",
                       search.scale().MinutesAtRisk(resident.unsaved), victim.reclaimed_from});
  };
  size_t listed = 0;
  std::vector<std::pair<PodRef, const Victim*>> followers;
  for (const Victim& victim : stored) {
    const std::optional<PodRef> pod = request.view->FindResident(*victim.pod);
    if (!pod) continue;
    const Resident& resident = running.resident(*pod);
    if (resident.leaving) {
      if (!resident.claimed) as_stored(resident, victim);
      continue;
    }
    if (!request.no_eviction && OnlyGoesAlong(resident, request) && search.MayEvict(resident)) {
      followers.emplace_back(*pod, &victim);
      continue;
    }
    ++listed;
    if (request.no_eviction || !search.MayEvict(resident) || !running.Take(*pod, {})) {
      return Refuse(*victim.pod, "may no longer be evicted");
    }
  }
  // The pods with cards that such a pod goes with may be terminating already.
  for (const auto& [pod, victim] : followers) {
    if (running.StateOf(pod) == VictimSet::State::kTaken) {
      ++listed;
    } else {
      as_stored(running.resident(pod), *victim);
    }
  }
  if (running.taken().size() != listed)
    return absl::FailedPreconditionError("its victims would take others with them");
  for (Victim& victim : DescribeVictims(search, running)) victims.push_back(std::move(victim));
  std::ranges::sort(victims, {},
                    [](const Victim& victim) { return std::tie(victim.pod->ns, victim.pod->name); });
  return victims;
}

}  // namespace

absl::StatusOr<ReservationPtr> RestoreReservation(Reservation stored, absl::Time now, Cluster& cluster) {
  Plan plan = *stored.plan;
  if (!plan.has_plan() || stored.expires <= now) return absl::FailedPreconditionError("the hold has expired");
  std::vector<PodPtr> pods;
  stored.holds.clear();
  for (Placement& placement : plan.placements) {
    const PodPtr& pod = pods.emplace_back(placement.pod);
    if (cluster.ledger().FindByPod(pod->uid) != nullptr) return Refuse(*pod, "has a reservation already");
    CARDROOM_ASSIGN(checked, CheckPlacement(cluster.RequestForOne(pod, now), placement));
    placement = checked;
    stored.holds.push_back({std::move(checked), HoldState::kWaiting});
  }
  const Request request = WithWidestReclaim(cluster.RequestFor(pods.front(), now, pods));
  CARDROOM_ASSIGN(victims, CheckVictims(request, plan.victims));
  plan.outcome =
      plan.outcome == Outcome::kPreempt || !plan.victims.empty() ? Outcome::kPreempt : Outcome::kWait;
  plan.victims = std::move(victims);
  NameReclaimer(request, plan);
  // A record need not have the whole cost.
  if (plan.cost.lost_work == 0) {
    Plan priced = plan;
    Reprice(request.scale(), priced);
    if (plan.cost.victims == 0) plan.cost = priced.cost;
    plan.cost.lost_work = priced.cost.lost_work;
    plan.cost.work_at_risk = priced.cost.work_at_risk;
  }
  if (plan.reasons.empty()) plan.reasons = {{"RESTORED", "room is held for it from before a restart"}};
  stored.priority = request.priority;
  stored.undeclared = request.undeclared;
  stored.plan = std::make_shared<const Plan>(std::move(plan));
  return cluster.Restore(std::move(stored), now);
}

}  // namespace cardroom
