#include "core/search/make_decision.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/container/btree_set.h"
#include "core/fit/device_choice.h"
#include "core/fit/fit.h"
#include "core/fit/team_need.h"

namespace cardroom {
namespace {

// One node's members with the room that it counts on.
struct Site {
  NodePlan node_plan;
  const NodeState* node = nullptr;
  Room room;
  std::vector<int> awaited;  // Residents.
  bool displaces = false;
};

struct Sites {
  std::vector<Site> sites;
  std::vector<const HeldRoom*> displaced;  // One hold of each reservation.
  std::vector<PodRef> awaited_elsewhere;
};

bool Refit(SearchContext& search, Site& site) {
  Assignment cards;
  if (Fit(search, *site.node, site.node_plan.classes, site.room, cards) != Cause::kFits) return false;
  site.node_plan.cards = std::move(cards);
  return true;
}

bool Clashes(const NodePlan& node_plan, const Pod& other) {
  return std::ranges::any_of(node_plan.classes, [&](const MemberClass* member_class) {
    return PortsClash(*member_class->pod, other);
  });
}

// Gives each reservation its room back if the plan can do without, those of the highest priority first.
void SpareHolds(SearchContext& search, Sites& plan) {
  std::map<std::pair<int64_t, ReservationId>, std::vector<std::pair<Site*, const HeldRoom*>>> reservations;
  for (Site& site : plan.sites) {
    for (const HeldRoom& held : site.node->holds) {
      if (search.MayTakeOver(held))
        reservations[{-int64_t{held.priority}, held.reservation}].emplace_back(&site, &held);
    }
  }
  for (const auto& [order, holds] : reservations) {
    for (const auto& [site, held] : holds) site->node->Free(*held, site->room, -1);
    if (std::ranges::all_of(holds, [&](const auto& h) {
          return !Clashes(h.first->node_plan, *h.second->pod) && Refit(search, *h.first);
        })) {
      continue;
    }
    for (const auto& [site, held] : holds) {
      site->node->Free(*held, site->room);
      site->displaces = true;
    }
    plan.displaced.push_back(holds.front().second);
  }
}

// A claim that only a hold has so far is free no sooner than that hold's room.
void AwaitWithSharers(Site& site) {
  const NodeState& node = *site.node;
  for (const MemberClass* member_class : site.node_plan.classes) {
    if (member_class->claims == nullptr || !member_class->claims->joins()) continue;
    HoldingList unused = member_class->claims->JoinedOn(node);
    const auto in_use = [&](int32_t holding) { return !node.dra.holdings[holding].residents.empty(); };
    unused.erase(std::ranges::remove_if(unused, in_use).begin(), unused.end());
    for (const HeldRoom& held : node.holds) {
      if (std::ranges::find_first_of(held.holdings, unused) == held.holdings.end()) continue;
      std::ranges::copy_if(held.awaited, std::back_inserter(site.awaited), [&](int i) {
        return node.residents[i].leaving && std::ranges::count(site.awaited, i) == 0;
      });
    }
  }
}

// Does without as many terminating pods as it can, those that take the longest first.
void ChooseAwaited(SearchContext& search, Site& site) {
  const NodeState& node = *site.node;
  Assignment cards;
  if (site.awaited.empty() && !site.displaces &&
      FitAt(search, site.node_plan.node, site.node_plan.classes, Horizon::kNow, cards) == Cause::kFits) {
    site.node_plan.cards = std::move(cards);
    if (node.has_devices) site.room = node.now;
    return;
  }
  std::vector<int> leaving;
  for (int i = 0; i < std::ssize(node.residents); ++i) {
    if (search.WorthWaitingFor(node.residents[i])) leaving.push_back(i);
  }
  std::ranges::stable_sort(leaving, std::greater(), [&](int i) { return node.residents[i].deadline; });
  const Obstacles obstacles = search.ObstaclesOn(node, site.node_plan.classes, Horizon::kTakeover);
  Refit(search, site);
  for (const int i : leaving) {
    node.Free(i, site.room, -1);
    if (std::ranges::find(obstacles.residents, i) == obstacles.residents.end() && Refit(search, site))
      continue;
    node.Free(i, site.room);
    site.awaited.push_back(i);
  }
  if (node.has_devices) AwaitWithSharers(site);
}

// Finds which of the pods and holds that the plan takes for gone its rules really need gone.
class AbsenteeReview {
 public:
  AbsenteeReview(SearchContext& search, const CandidatePlan& candidate, Sites& plan)
      : search_(search),
        plan_(plan),
        check_(search.rules()->With(candidate.horizon, SeatsOf(candidate.node_plans), candidate.victims)) {}

  void Run() {
    std::map<std::pair<int64_t, ReservationId>, std::vector<Neighbour>> reservations;
    std::vector<Neighbour> leaving;
    for (const Neighbour& absent : check_.Absentees()) {
      if (absent.state == Neighbour::State::kRunning) Await(absent.ref());
      if (absent.state == Neighbour::State::kLeaving && !IsAwaited(absent.ref())) leaving.push_back(absent);
      if (absent.state != Neighbour::State::kHeld) continue;
      const HeldRoom& held = HoldOf(absent);
      if (std::ranges::count(plan_.displaced, held.reservation, &HeldRoom::reservation) == 0)
        reservations[{-int64_t{held.priority}, held.reservation}].push_back(absent);
    }
    for (const auto& [order, holds] : reservations) {
      if (!MayStay(holds)) plan_.displaced.push_back(&HoldOf(holds.front()));
    }
    std::ranges::stable_sort(plan_.displaced, std::greater(), &HeldRoom::priority);
    std::ranges::stable_sort(leaving, std::greater(), [&](const Neighbour& n) {
      return search_.node(n.node).residents[n.index].deadline;
    });
    for (const Neighbour& pod : leaving) {
      if (!MayStay({pod})) Await(pod.ref());
    }
    for (const Neighbour& neighbour : staying_) check_.SetFate(neighbour, Fate::kGone);
  }

 private:
  const HeldRoom& HoldOf(const Neighbour& held) const { return search_.node(held.node).holds[held.index]; }

  Site* SiteOn(NodeId node) const {
    const auto site = std::ranges::find(plan_.sites, &search_.node(node), &Site::node);
    return site == plan_.sites.end() ? nullptr : &*site;
  }

  bool IsAwaited(PodRef pod) const {
    const Site* site = SiteOn(pod.node);
    return site != nullptr && std::ranges::count(site->awaited, pod.resident) > 0;
  }

  void Await(PodRef pod) {
    if (Site* site = SiteOn(pod.node); site == nullptr) {
      plan_.awaited_elsewhere.push_back(pod);
    } else if (!IsAwaited(pod)) {
      site->awaited.push_back(pod.resident);
    }
  }

  bool MayStay(const std::vector<Neighbour>& neighbours) {
    for (const Neighbour& neighbour : neighbours) check_.SetFate(neighbour, Fate::kUnsure);
    const bool may = !check_.FindBreach();
    for (const Neighbour& neighbour : neighbours) {
      if (may) {
        staying_.push_back(neighbour);
      } else {
        check_.SetFate(neighbour, Fate::kGone);
      }
    }
    return may;
  }

  SearchContext& search_;
  Sites& plan_;
  RuleCheck& check_;
  std::vector<Neighbour> staying_;
};

Sites SitesOf(SearchContext& search, const CandidatePlan& candidate) {
  Sites plan;
  absl::flat_hash_map<NodeId, size_t> site_of;
  for (const NodePlan& node_plan : candidate.node_plans) {
    site_of[node_plan.node] = plan.sites.size();
    Site& site = plan.sites.emplace_back(Site{node_plan, &search.node(node_plan.node)});
    site.room = search.RoomAt(*site.node, candidate.horizon, site.room);
  }
  if (candidate.horizon == Horizon::kNow) return plan;
  for (const PodRef victim : candidate.victims) {
    const auto found = site_of.find(victim.node);
    if (found == site_of.end()) continue;
    Site& site = plan.sites[found->second];
    site.node->Free(victim.resident, site.room);
    site.awaited.push_back(victim.resident);
  }
  if (candidate.horizon == Horizon::kTakeover) SpareHolds(search, plan);
  for (Site& site : plan.sites) ChooseAwaited(search, site);
  if (search.rules() != nullptr) AbsenteeReview(search, candidate, plan).Run();
  return plan;
}

bool ByName(const PodPtr& a, const PodPtr& b) { return std::tie(a->ns, a->name) < std::tie(b->ns, b->name); }

// Gives the members of each class their seats in an order in which they can start, since Volcano tries them
// in theirs. Those of one seat are listed backwards.
std::map<Seat, std::vector<const Member*>> MembersBySeat(const SearchContext& search,
                                                         const CandidatePlan& candidate) {
  std::vector<Seat> seats = SeatsOf(candidate.node_plans);
  if (search.rules() != nullptr && search.rules()->book().spans_nodes())
    seats = search.rules()->With(candidate.horizon, seats, candidate.victims).Order();
  std::map<Seat, std::vector<const Member*>> members;
  std::vector<size_t> seated(search.classes().size());
  for (const Seat& seat : seats) {
    const int position = search.classes()[seat.member_class].members[seated[seat.member_class]++];
    members[seat].insert(members[seat].begin(), &search.request().members[position]);
  }
  return members;
}

// Empty if the devices for their claims are not found again.
std::vector<Placement> PlacementsOf(const SearchContext& search, const CandidatePlan& candidate,
                                    const std::vector<Site>& sites) {
  std::vector<Placement> placements;
  std::map<Seat, std::vector<const Member*>> members = MembersBySeat(search, candidate);
  for (const Site& site : sites) {
    std::vector<PodPtr> awaited;
    for (const int i : site.awaited) awaited.push_back(site.node->residents[i].pod);
    std::ranges::sort(awaited, ByName);
    absl::Span<const Grant> cards = site.node_plan.cards;
    std::vector<const Member*> seated;
    for (const MemberClass* member_class : site.node_plan.classes) {
      std::vector<const Member*>& waiting = members.at({member_class->id, site.node_plan.node});
      const Member& member = *seated.emplace_back(waiting.back());
      waiting.pop_back();
      Placement& placement = placements.emplace_back(
          Placement{.pod = member.pod, .node = site.node->node->name, .awaited = awaited});
      const GpuRequest* request = member_class->On(*site.node);
      if (request == nullptr) continue;
      placement.dialect = request->dialect;
      placement.whole_gpus = request->whole_gpus;
      placement.cards = RecordOf(*site.node, *member_class, cards);
      cards.remove_prefix(request->containers.size());
    }
    if (!HaveClaims(site.node_plan.classes)) continue;
    auto grants = GrantDevices(search.request(), *site.node, site.node_plan.classes, seated, site.room);
    if (!grants) return {};
    for (size_t i = 0; i < seated.size(); ++i)
      placements[placements.size() - seated.size() + i].claims = std::move((*grants)[i]);
  }
  std::ranges::sort(placements, ByName, &Placement::pod);
  return placements;
}

CardUse EntryOf(const NodeState& node, int position, int instance, const GpuRequest& request,
                const ContainerRequest& container) {
  const Card& card = node.gpus->cards[position];
  CardUse use{.card_id = card.id,
              .card_index = card.index,
              .position = container.position,
              .kind = container.kind,
              .memory = NeedOn(node, position, request, container).memory,
              .cores = container.cores,
              .family = card.family};
  if (instance < 0) return use;
  use.instance = Immutable(card.geometry->instances()[instance]);
  use.memory = use.instance->memory;
  use.cores = use.instance->cores;
  return use;
}

void AddDeviceIds(const NodeState& node, int resident, std::vector<std::string>& ids) {
  for (const int32_t holding : node.dra.of_residents[resident]) {
    for (const AllocatedDevice& result : node.dra.holdings[holding].devices) {
      if (!result.admin && std::ranges::count(ids, result.Id()) == 0) ids.push_back(result.Id());
    }
  }
}

Basis BasisOf(const SearchContext& search, const CandidatePlan& candidate) {
  const View& view = search.view();
  absl::btree_set<NodeId> nodes;
  absl::btree_set<GroupId> groups(search.request().own_groups.begin(), search.request().own_groups.end());
  absl::btree_set<BudgetId> budgets;
  for (const NodePlan& node_plan : candidate.node_plans) nodes.insert(node_plan.node);
  for (const PodRef victim : candidate.victims) {
    const Resident& resident = view.nodes[victim.node]->residents[victim.resident];
    nodes.insert(victim.node);
    budgets.insert(resident.budgets.begin(), resident.budgets.end());
    for (const GroupRef& ref : resident.group_refs) {
      groups.insert(ref.group);
      groups.insert(view.groups[ref.group]->linked.begin(), view.groups[ref.group]->linked.end());
    }
  }
  Basis basis;
  for (const NodeId id : nodes) basis.nodes.push_back({id, view.nodes[id]->version});
  // The view may not have the request's own group yet. Then the plan cannot be committed.
  for (const GroupId id : groups)
    basis.groups.push_back({id, view.groups.Find(id) ? view.groups[id]->version : -1});
  for (const BudgetId id : budgets) basis.budgets.push_back({id, view.budgets[id]->version});
  return basis;
}

void RelyOnSurpluses(const View& view, const TeamLosses& losses, Basis& basis) {
  const auto vendors = static_cast<int32_t>(view.teams->vendors.size());
  for (int32_t account = 0; account < std::ssize(losses.lost()); ++account) {
    const int64_t lost = losses.lost()[account];
    if (lost > 0)
      basis.teams.push_back(
          {account, view.teams->teams[account / vendors].min[account % vendors] + lost - kTeamRounding});
  }
}

// A plan that reclaims stands while its members still stay within the guarantees.
void RelyOnGuarantees(const SearchContext& search, const CandidatePlan& candidate, Basis& basis) {
  const TeamStanding& standing = *search.request().standing;
  const TeamTree& tree = *search.view().teams;
  int64_t need = 0;
  for (const NodePlan& node_plan : candidate.node_plans) {
    for (const MemberClass* member_class : node_plan.classes)
      need += TeamNeedOn(search.request(), *member_class, search.node(node_plan.node)).amount();
  }
  for (int32_t team = standing.team; team != tree.teams[standing.reclaims_up_to].parent;
       team = tree.teams[team].parent)
    basis.teams.push_back(
        {tree.Account(team, standing.vendor), 0, tree.teams[team].min[standing.vendor] - need});
}

}  // namespace

void NameReclaimer(const Request& request, Plan& plan) {
  const auto reclaimed = [](const Victim& victim) { return !victim.reclaimed_from.empty(); };
  if (request.standing && request.standing->reclaims() && std::ranges::any_of(plan.victims, reclaimed))
    plan.reclaims_for = request.view->teams->teams[request.standing->team].name;
}

std::vector<CardUse> RecordOf(const NodeState& node, const MemberClass& member_class,
                              absl::Span<const Grant> cards) {
  const GpuRequest& request = *member_class.gpu[member_class.On(node)->dialect->index];
  const InstanceRequest* split = member_class.SplitOn(node) ? member_class.instances.get() : nullptr;
  std::vector<CardUse> record;
  for (size_t i = 0; i < request.containers.size(); ++i) {
    const ContainerRequest& container = request.containers[i];
    const auto own = split != nullptr ? cards.subspan(split->first[i], container.cards) : cards.subspan(i, 1);
    const bool shares =
        split != nullptr && split->request.containers[split->first[i]].position != container.position;
    const size_t first = record.size();
    for (const Grant& grant : own) {
      ForEachBit(grant.cards, [&](int card) {
        CardUse& use = record.emplace_back(EntryOf(node, card, grant.instance, request, container));
        if (use.instance && use.kind == ContainerKind::kInit && !shares) use.kind = ContainerKind::kApp;
      });
    }
    if (split != nullptr)
      std::ranges::stable_sort(record.begin() + static_cast<ptrdiff_t>(first), record.end(), {},
                               &CardUse::card_index);
  }
  return record;
}

std::vector<Victim> DescribeVictims(const SearchContext& search, VictimSet& victims) {
  std::vector<Victim> described;
  described.reserve(victims.taken().size());
  for (const PodRef pod : victims.taken()) {
    const Resident& resident = victims.resident(pod);
    Victim& victim = described.emplace_back(Victim{resident.pod, resident.priority, resident.share});
    victim.minutes_at_risk = search.scale().MinutesAtRisk(resident.unsaved);
    if (const TeamUse& use = resident.quota_use.team;
        search.request().standing && IsBorrower(use, search.request()) &&
        (use.cards > 0 || OnlyGoesAlong(resident, search.request())))
      victim.reclaimed_from = search.view().teams->teams[use.team].name;
    ForEachBit(resident.doubted ? 0 : resident.cards,
               [&](int card) { victim.cards.push_back(search.node(pod.node).gpus->cards[card].id); });
    if (search.node(pod.node).has_devices) AddDeviceIds(search.node(pod.node), pod.resident, victim.cards);
    if (const std::optional<GroupId> group = victims.BrokenWith(pod))
      victim.group = search.view().groups[*group]->name;
    if (const BudgetState* budget = victims.budgets().ExceededWith(resident)) victim.budget = budget->name;
  }
  std::ranges::sort(described, ByName, &Victim::pod);
  return described;
}

Disturbance DisturbanceOf(SearchContext& search, const CandidatePlan& candidate) {
  const Sites plan = SitesOf(search, candidate);
  Disturbance disturbance;
  if (!plan.displaced.empty()) disturbance.displaced_priority = plan.displaced.front()->priority;
  for (const Site& site : plan.sites) {
    for (const int i : site.awaited)
      disturbance.free_at = std::max(disturbance.free_at, site.node->residents[i].deadline);
  }
  for (const PodRef pod : plan.awaited_elsewhere)
    disturbance.free_at =
        std::max(disturbance.free_at, search.node(pod.node).residents[pod.resident].deadline);
  return disturbance;
}

Decision MakeDecision(SearchContext& search, const CandidatePlan& candidate) {
  const Sites plan = SitesOf(search, candidate);
  Decision decision{
      Plan{.outcome = Outcome::kPlace, .placements = PlacementsOf(search, candidate, plan.sites)}};
  if (!decision.has_plan()) return {};
  decision.basis = BasisOf(search, candidate);
  for (const HeldRoom* held : plan.displaced) decision.displaced.push_back(held->reservation);
  for (const PodRef pod : plan.awaited_elsewhere) {
    const NodeState& node = search.node(pod.node);
    decision.placements.front().awaited_elsewhere.push_back(node.residents[pod.resident].pod);
    decision.basis.nodes.push_back({pod.node, node.version});
  }
  if (!plan.awaited_elsewhere.empty() ||
      std::ranges::any_of(plan.sites, [](const Site& site) { return !site.awaited.empty(); }))
    decision.outcome = Outcome::kWait;
  if (const std::optional<TeamStanding>& standing = search.request().standing;
      standing && standing->reclaims() && !(candidate.victims.empty() && plan.displaced.empty()))
    RelyOnGuarantees(search, candidate, decision.basis);
  if (candidate.victims.empty()) return decision;

  VictimSet victims(search);
  for (const PodRef pod : candidate.victims) victims.Take(pod, {});
  decision.outcome = Outcome::kPreempt;
  decision.victims = DescribeVictims(search, victims);
  decision.cost = victims.cost();
  if (search.request().standing) RelyOnSurpluses(search.view(), victims.team_losses(), decision.basis);
  NameReclaimer(search.request(), decision);
  return decision;
}

}  // namespace cardroom
