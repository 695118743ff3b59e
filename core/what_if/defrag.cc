#include "core/what_if/defrag.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/fit/quota_need.h"
#include "core/plan/claim_check.h"
#include "core/plan/planner.h"
#include "core/plan/reasons.h"
#include "core/usage/device_units.h"
#include "core/view/card_usage.h"
#include "core/what_if/movable.h"
#include "core/what_if/moved_claims.h"
#include "core/what_if/whole_devices.h"

namespace cardroom {
namespace {

// A pass over the nodes costs one for each node and this much more, and a step of a search costs one.
constexpr int64_t kWorkPerPass = 200;
constexpr int64_t kMostWork = 2'000'000;
constexpr int kMostOrders = 24;

using Uids = std::set<std::string>;

// A person decides on moves, so of a preemptor's limits only those remain that protect certain pods.
Request RequestForMoves(Request request) {
  request.priority = std::numeric_limits<int32_t>::max();
  request.reach = Reach::kEviction;
  request.AllowEviction();
  request.rules = {.protected_pods = request.rules.protected_pods,
                   .mark_namespaces = request.rules.mark_namespaces};
  request.queue.reset();
  request.replaces_below.reset();
  request.quotas.clear();  // A moved pod takes its quota again, and its team keeps its cards.
  request.standing.reset();
  request.takes_over = request.may_start_in_part = false;
  request.settings.hard_budgets = true;
  return request;
}

// The gangs that go whole and the pods that share claims first, then the largest pods.
std::vector<Rehearsal::Step> StepsFor(std::vector<Victim> victims) {
  std::ranges::stable_sort(victims, std::greater(), &Victim::share);
  std::vector<Rehearsal::Step> steps(1);
  for (const Victim& victim : victims) {
    const auto shares = [&](const Victim& other) {
      return &other != &victim && ShareClaim(*victim.pod, *other.pod);
    };
    const bool alone =
        victim.group.empty() && (victim.pod->device_claims.empty() || std::ranges::none_of(victims, shares));
    (alone ? steps.emplace_back() : steps.front()).push_back(victim);
  }
  if (steps.front().empty()) steps.erase(steps.begin());
  return steps;
}

void NoteRival(const PodPtr& rival, Decision& decision) {
  if (rival)
    decision.reasons.push_back({"RIVAL", "the pending pod {} would take room there first", {rival->Key()}});
}

// A pod of the victim's node that shares a claim with it, and is no victim. May be null.
PodPtr StayingSharer(const View& view, const Pod& victim, const Plan& plan) {
  for (const Resident& resident : view.nodes[*view.FindNode(victim.node)]->residents) {
    if (!resident.leaving && ShareClaim(victim, *resident.pod) &&
        std::ranges::count(plan.victims, resident.pod, &Victim::pod) == 0)
      return resident.pod;
  }
  return nullptr;
}

class MoveSearch {
 public:
  MoveSearch(Cluster& cluster, const PodPtr& goal, Request request)
      : request_(std::move(request)),
        movable_(cluster, request_.now),
        rehearsal_(cluster, request_.now, goal) {}

  // Without a plan, its decision says only whether that is proven.
  Defrag Run() {
    Explore({});
    while (!open_.empty() && Work() < kMostWork) {
      const auto [branch, plan] = std::move(open_.extract(open_.begin()).mapped());
      const auto movable = [&](const Victim& victim) { return movable_.Check(victim.pod); };
      if (!std::ranges::all_of(plan.victims, movable)) {
        Explore(branch);
      } else if (std::optional<Rehearsed> rehearsed = Try(plan)) {
        return Found(plan, *std::move(rehearsed));
      } else {
        Split(branch, plan);
      }
    }
    Defrag none;
    none.decision.proven_optimal = open_.empty() && !bound_;
    return none;
  }

  // The pods that keep the goal off the node where the cheapest evictions would do.
  std::vector<NotedPod> FindFixed() {
    Request any = request_;
    any.settings.hard_budgets = false;
    const Decision plan = Decide(any);
    std::vector<NotedPod> fixed;
    for (const Victim& victim : plan.victims) {
      if (!movable_.Check(victim.pod)) {
        fixed.push_back({victim.pod, std::string(movable_.WhyNot(*victim.pod))});
      } else if (const PodPtr sharer = StayingSharer(*request_.view, *victim.pod, plan)) {
        fixed.push_back(
            {victim.pod, "it shares a claim with " + sharer->Key() + ", which keeps it on its node"});
      } else if (!victim.budget.empty()) {
        fixed.push_back({victim.pod, "disruption budget " + victim.budget + " allows too few evictions"});
      }
    }
    if (!fixed.empty()) return fixed;
    for (const Victim& victim : plan.victims)
      fixed.push_back({victim.pod, "the pods that would have to move do not all find a place"});
    return fixed;
  }

 private:
  // Some of the sets of moves.
  struct Branch {
    std::string
        node;  // If set, the goal goes there. Otherwise it goes to a node that has no branch of its own.
    Uids spared;

    auto operator<=>(const Branch&) const = default;
  };

  int64_t Work() const {
    const int64_t passes = passes_ + movable_.passes() + rehearsal_.passes();
    return passes * (std::ssize(request_.view->index->order) + kWorkPerPass) + steps_ + rehearsal_.steps();
  }

  void Doubt(const Cost& least) { bound_ = std::min(bound_.value_or(least), least).Provable(); }

  // Queues the branch's cheapest set, if it has one.
  void Explore(const Branch& branch) {
    Request request = request_;
    request.spared.insert(branch.spared.begin(), branch.spared.end());
    request.spares = [this](const Pod& pod) { return !movable_.WhyNot(pod).empty(); };
    if (branch.node.empty()) {
      request.members.front().ruled_out = nodes_with_branches_;
    } else {
      request.members.front().only_nodes = std::make_shared<const std::vector<std::string>>(1, branch.node);
    }
    Decision plan = Decide(request);
    // Ruling nodes out costs a pass too, but a quick one. Looking at their pods takes several times as long.
    passes_ += branch.node.empty() ? 4 : 1;
    steps_ += plan.steps;
    if (!plan.proven_optimal) Doubt(plan.lower_bound);
    const Cost cost = plan.cost;
    if (!plan.victims.empty()) open_.emplace(cost, std::pair(branch, std::move(plan)));
  }

  // Replaces the branch with some that have all of its sets but for the plan's.
  void Split(Branch branch, const Decision& plan) {
    if (branch.node.empty() && request_.members.size() == 1) {
      nodes_with_branches_.push_back(plan.placements.front().node);
      Explore(branch);
      branch.node = nodes_with_branches_.back();
    }
    for (const Victim& victim : plan.victims) {
      Branch without = branch;
      without.spared.insert(victim.pod->uid);
      if (Work() >= kMostWork) return Doubt(plan.cost);
      if (explored_.insert(without).second) Explore(without);
    }
  }

  std::optional<Rehearsed> Try(const Decision& plan) {
    Uids uids;
    for (const Victim& victim : plan.victims) uids.insert(victim.pod->uid);
    std::set<std::string> nodes;
    for (const Placement& placement : plan.placements) nodes.insert(placement.node);
    const std::vector<std::string> cordoned(nodes.begin(), nodes.end());
    if (!tried_.emplace(uids, cordoned).second) return std::nullopt;

    std::vector<Rehearsal::Step> steps = StepsFor(plan.victims);
    const auto first_uid = [](const Rehearsal::Step& step) { return step.front().pod->uid; };
    const size_t orders = steps.size() > 3 ? kMostOrders : steps.size() == 3 ? 6 : steps.size();
    for (size_t order = 0; order < orders && Work() < kMostWork; ++order) {
      if (auto rehearsed = rehearsal_.Run(steps, cordoned)) return rehearsed;
      // A gang may have other members that would do.
      const bool all_members = plan.placements.size() == request_.members.size();
      if (order == 0 && all_members && !rehearsal_.MayFitTogether(plan)) return std::nullopt;
      std::ranges::next_permutation(steps, {}, first_uid);
    }
    Doubt(plan.cost);
    return std::nullopt;
  }

  Defrag Found(const Decision& plan, Rehearsed rehearsed) const {
    Defrag found{
        .decision = plan, .moves = std::move(rehearsed.moves), .cordoned = std::move(rehearsed.cordoned)};
    Decision& decision = found.decision;
    decision.placements = std::move(rehearsed.room.placements);
    decision.lower_bound = std::min(bound_.value_or(plan.cost), plan.cost).Provable();
    decision.proven_optimal = plan.cost.Provable() <= decision.lower_bound;
    decision.steps = Work();
    decision.reasons = {
        {"MOVES", "moves {pod}", {std::ssize(plan.victims)}},
        decision.proven_optimal
            ? Reason{"PROVEN", "no cheaper moves exist"}
            : Reason{"NOT_PROVEN", "cheaper moves may exist, but none that was tried would work"}};
    std::ranges::copy_if(
        rehearsed.room.reasons, std::back_inserter(decision.reasons),
        [](const Reason& reason) { return reason.code == "WAITS" || reason.code == "NOT_CHECKED"; });
    NoteRival(rehearsed.rival, decision);
    return found;
  }

  const Request request_;
  Movable movable_;
  Rehearsal rehearsal_;
  std::multimap<Cost, std::pair<Branch, Decision>> open_;  // Each with its cheapest set.
  std::vector<std::string> nodes_with_branches_;
  std::set<Branch> explored_;
  std::set<std::pair<Uids, std::vector<std::string>>> tried_;
  std::optional<Cost> bound_;  // The least cost of the sets that were passed over without a proof.
  int64_t passes_ = 0;
  int64_t steps_ = 0;
};

// In thousandths of a card.
int64_t FreeShareOf(const View& view) {
  int64_t share = 0;
  for (const NodeId id : view.index->order) {
    const NodeState& node = *view.nodes[id];
    if (!node.TakesGpuPods()) continue;
    for (const CountedDevices& devices : node.gpus->counted)
      share += devices.ShareOf(std::max<int64_t>(node.FreeOf(devices, node.now), 0));
    for (const UnitState& card : ClaimableCardsOf(node))
      share += card.idle() ? card.capacity.share : card.free.share;
    ForEachBit(node.usable, [&](int card) {
      share += 1000 * std::max<int64_t>(node.now.cards[card].memory, 0) /
               std::max<int64_t>(node.capacity[card].memory, 1);
    });
  }
  return share;
}

// A family of cards, the name of counted devices that are whole cards, a model in MIG mode, or DRA drivers'
// cards.
struct WholeCards {
  std::string family;
  std::string counted;
  std::string mig_model;
  int64_t mig_memory = 0;  // That of its largest instance.
  bool claimed = false;

  auto operator<=>(const WholeCards&) const = default;
};

// Of the models that pass.
std::map<WholeCards, int64_t> CountWholeCards(const NodeState& node, const CardFilter& filter) {
  const Inventory& gpus = *node.gpus;
  std::map<WholeCards, int64_t> counts;
  if (const int64_t claimed = CountWholeDevices(node, filter); claimed > 0)
    counts[{.claimed = true}] = claimed;
  for (const Card& card : gpus.cards) {
    if (!AcceptsKind(filter, {.model = card.model})) continue;
    if (card.geometry) {
      const auto largest = std::ranges::max_element(card.geometry->instances(), {}, &Instance::memory);
      ++counts[{.mig_model = card.model, .mig_memory = largest->memory}];
    } else {
      ++counts[{card.family}];
    }
  }
  for (const CountedDevices& devices : gpus.counted) {
    if (devices.are_cards() && AcceptsKind(filter, {.model = devices.model}))
      counts[{.counted = devices.as_whole_gpus ? "" : devices.resource}] += devices.count;
  }
  return counts;
}

// One pod asks for one kind of cards. Kinds of which some node has enough come first, then those that are not
// in MIG mode, and then the commonest.
WholeCards ChooseWholeCards(const View& view, int32_t wanted, const Selector& nodes,
                            const CardFilter& filter) {
  struct Rank {
    bool enough = false;
    bool undivided = false;
    int64_t count = 0;

    auto operator<=>(const Rank&) const = default;
  };
  std::map<WholeCards, Rank> ranks = {{{}, {}}};
  for (const NodeId id : view.index->order) {
    if (!view.nodes[id]->node->Matches(nodes)) continue;
    for (const auto& [kind, count] : CountWholeCards(*view.nodes[id], filter)) {
      Rank& rank = ranks[kind];
      rank = {rank.enough || count >= wanted, kind.mig_memory == 0, rank.count + count};
    }
  }
  return std::ranges::max_element(ranks, {}, [](const auto& entry) { return entry.second; })->first;
}

// One for each dialect that the cluster has.
std::vector<GpuRequest> RequestsForWholeCards(const View& view, int32_t count, const CardFilter& filter) {
  std::map<uint8_t, DialectId> dialects;
  for (const NodeId id : view.index->order) {
    if (view.nodes[id]->card_count() > 0)
      dialects.emplace(view.nodes[id]->dialect->index, view.nodes[id]->dialect);
  }
  std::vector<GpuRequest> requests;
  for (const auto& [index, dialect] : dialects) {
    requests.push_back({.dialect = dialect,
                        .containers = {{.cards = count, .memory_percent = 100}},
                        .filter = filter,
                        .empty_cards = true});
  }
  if (!filter.family.empty()) return requests;
  GpuRequest plain{.dialect = &kPlainGpus, .whole_gpus = count, .empty_cards = true};
  Requirement products{.key = std::string(kProductLabel)};
  for (const CardKind& kind : *view.card_kinds) {
    if (AcceptsKind(filter, {.model = kind.product})) products.values.push_back(kind.product);
  }
  if (!filter.models.empty()) plain.node_selector.requirements = {products};
  requests.insert(requests.begin(), std::move(plain));
  return requests;
}

// Whether the goal would exceed a quota even with room to spare.
std::optional<Decision> RefusalForQuota(const Request& request) {
  if (request.quotas.empty()) return std::nullopt;
  const Decision plan = Decide(RequestForMoves(request));
  if (!plan.has_plan()) return std::nullopt;
  const SearchContext search(request);
  QuotaAmounts need(request.quotas.size());
  for (const Placement& placement : plan.placements) {
    const auto is_its = [&](const MemberClass& member_class) {
      return std::ranges::any_of(member_class.members,
                                 [&](int i) { return request.members[i].pod == placement.pod; });
    };
    const NodeState& node = search.node(*request.view->FindNode(placement.node));
    const QuotaAmounts its = QuotaNeedOn(request, *std::ranges::find_if(search.classes(), is_its), node);
    std::ranges::transform(need, its, need.begin(), std::plus());
  }
  const QuotaAmounts missing = Shortfall(need, QuotaRoomAt(search, Horizon::kLater));
  const auto exceeded = std::ranges::find_if(missing, [](int64_t amount) { return amount > 0; });
  if (exceeded == missing.end()) return std::nullopt;
  Decision refusal = Refusal({"NO_MOVES", "moving pods frees no quota"});
  refusal.reasons.push_back(DescribeLimit(request.quotas[exceeded - missing.begin()]));
  return refusal;
}

}  // namespace

PodPtr PodForWholeCards(Cluster& cluster, int32_t count, const Selector& nodes, const std::string& model) {
  const View& view = *cluster.view();
  PendingSpec spec{.node_selector = nodes};
  for (const NodeIndex::Tainted& tainted : view.index->taints) {
    if (!tainted.taint.IsFault()) spec.tolerations.push_back({tainted.taint.key, Toleration::Op::kExists});
  }
  CardFilter filter{.models = model.empty() ? std::vector<std::string>() : std::vector{model}};
  const WholeCards wanted = ChooseWholeCards(view, count, nodes, filter);
  filter.family = wanted.family;
  Resources requests;
  std::vector<DeviceClaimRef> claims;
  if (wanted.claimed) {
    claims.push_back(ClaimWholeDevices(cluster, count, nodes, filter));
    spec.claims_devices = true;
  } else if (!wanted.counted.empty()) {
    requests.devices = {{wanted.counted, count}};
    spec.gpu.push_back({.dialect = &kPlainGpus, .counted = {wanted.counted}});
  } else if (wanted.mig_memory > 0) {
    filter.models = {wanted.mig_model};
    spec.gpu = RequestsForWholeCards(view, count, filter);
    std::erase_if(spec.gpu, [](const GpuRequest& request) { return !request.dialect->instances; });
    for (GpuRequest& request : spec.gpu) request.containers = {{.cards = count, .memory = wanted.mig_memory}};
  } else {
    spec.gpu = RequestsForWholeCards(view, count, filter);
  }
  const std::string name = Counted(count, "whole card");
  return std::make_shared<const Pod>(Pod{.name = name,
                                         .uid = name,
                                         .requests = std::move(requests),
                                         .device_claims = std::move(claims),
                                         .pending = std::make_shared<const PendingSpec>(std::move(spec))});
}

Defrag PlanDefrag(Cluster& cluster, absl::Time now, const PodPtr& goal) {
  Request request = cluster.RequestFor(goal, now);
  if (const ReservationPtr held = cluster.ledger().FindByPod(goal->uid)) {
    Defrag as_held{.decision = AsDecision(*held), .gang = held->gang};
    as_held.decision.reasons.push_back({"NO_MOVES", "room is held for it already"});
    return as_held;
  }
  Request as_it_is = request;
  as_it_is.reach = std::min(request.reach, Reach::kWaiting);
  as_it_is.may_start_in_part = false;
  Defrag result{.decision = Decide(as_it_is), .gang = request.gang};
  if (result.decision.has_plan())
    NoteRival(Rehearsal(cluster, now, goal).FindRival(result.decision), result.decision);
  if (result.decision.has_plan() || request.refusal) return result;
  const ClaimFindings claims = CheckClaims(SearchContext(request));
  if (claims.refusal) return {*claims.refusal, request.gang};
  if (claims.no_eviction) return {Refusal(*claims.no_eviction), request.gang};
  if (std::optional<Decision> refusal = RefusalForQuota(request)) return {*std::move(refusal), request.gang};

  MoveSearch search(cluster, goal, RequestForMoves(request));
  Defrag found = search.Run();
  found.gang = request.gang;
  if (found.decision.has_plan()) return found;
  Reasons& reasons = found.decision.reasons = std::move(result.decision.reasons);
  std::erase_if(reasons, [&](const Reason& reason) {
    return std::ranges::count(result.decision.obstacles, reason) > 0;
  });
  reasons.push_back(
      found.decision.proven_optimal
          ? Reason{"NO_MOVES", "moving the pods that can be moved would not make room"}
          : Reason{"OUT_OF_STEPS", "none of the moves that were tried would work, but others may"});
  reasons.push_back(
      {"FREE_IN_ALL", "the free room of all nodes comes to {}", {FormatShare(FreeShareOf(*request.view))}});
  found.fixed = search.FindFixed();
  return found;
}

}  // namespace cardroom
