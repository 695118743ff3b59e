#include "core/search/pod_search.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/fit/fit.h"
#include "core/fit/node_score.h"
#include "core/fit/protection.h"
#include "core/search/bounds.h"
#include "core/search/device_bounds.h"
#include "core/search/make_decision.h"
#include "core/search/team_bounds.h"

namespace cardroom {
namespace {

struct Prospect {
  CostKey bound = 0;
  Moment newest = 0;  // Among equals, the node with the youngest pods likely loses the least time.
  float liking = 0;
  int32_t rank = 0;
  NodeId node = 0;
  bool rough = false;  // Its bound is RoughBoundOn's so far.
};

// No plan on a node has fewer budget violations, or a lower highest priority.
struct Floor {
  int64_t violations = 0;
  int64_t ceiling = 0;

  auto operator<=>(const Floor&) const = default;
};

bool ComesLater(const Prospect& a, const Prospect& b) {
  return std::tie(b.bound, a.newest, a.liking, b.rank) < std::tie(a.bound, b.newest, b.liking, a.rank);
}

class PodSearch {
 public:
  explicit PodSearch(SearchContext& search)
      : search_(search),
        class_(&search.classes().front()),
        victims_(search),
        quota_(QuotaCover::For(search)),
        teams_(TeamScreen::For(search.request())),
        liking_(search, *class_, Horizon::kTakeover),
        limit_(HighestVictimPriority(search.request())) {}

  SearchResult Run() {
    for (const auto& [floor, nodes] : NodesByFloor()) {
      if (CannotImprove(floor, 0) || !SearchFloor(floor, nodes)) break;
    }
    return std::move(found_);
  }

 private:
  std::optional<Toll> TollOn(NodeId id) const {
    return search_.rules() == nullptr ? Toll{}
                                      : search_.rules()->TollOn(id, {&class_, 1}, Horizon::kTakeover);
  }

  // Some victim is needed: for the quota if that is short, for the rules if they take a toll, or on the node.
  std::optional<int64_t> LeastCeiling(const NodeState& node, const Toll& toll) const {
    if (quota_) {
      const std::optional<int64_t> floor = quota_->Floor(node.id);
      return floor ? std::optional(std::max(*floor, toll.ceiling)) : std::nullopt;
    }
    if (toll.sums.victims > 0) return toll.ceiling;
    return node.priorities.empty() ? std::nullopt : std::optional<int64_t>(node.priorities.front());
  }

  Sums BoundOn(const NodeState& node, int64_t floor) {
    const Room& room = search_.RoomAt(node, Horizon::kTakeover, scratch_);
    Sums bound = *QuickBound(search_.scale(), node, *class_, 1, room, floor);
    const Toll toll = *TollOn(node.id);
    if (quota_) return Max(quota_->WithQuota(bound, node.id, floor), toll.sums);
    if (toll.sums.victims > 0) return Max(bound += toll.elsewhere, toll.sums);
    return Max(bound, search_.scale().SumsOf(CardResident{.priority = node.priorities.front()}));
  }

  // BoundOn reads much of a node with devices, so such a node first gets this bound, and most need no other.
  std::optional<Sums> RoughBoundOn(const NodeState& node, int64_t floor) {
    if (!node.has_devices) return std::nullopt;
    return RoughDeviceBound(search_.scale(), node, class_->claims->On(node),
                            search_.RoomAt(node, Horizon::kTakeover, scratch_), floor);
  }

  std::map<Floor, std::vector<NodeId>> NodesByFloor() {
    std::map<Floor, std::vector<NodeId>> nodes;
    const auto ahead = [&](const NodeState& node) {
      node.PrefetchTiers(1, std::min(node.TiersUpTo(limit_), 3));
      if (teams_) TeamScreen::Prefetch(node);
    };
    ForEachNode(search_.view(), search_.nodes(), ahead, [&](NodeId id) {
      const NodeState& node = search_.node(id);
      const std::optional<Toll> toll = TollOn(id);
      const std::optional<int64_t> least = toll ? LeastCeiling(node, *toll) : std::nullopt;
      if (!toll || !least || *least > limit_ || class_->Admit(id, node) != Cause::kFits) return;
      const Room& room = search_.RoomAt(node, Horizon::kTakeover, scratch_);
      const std::optional<int64_t> by_teams = teams_ ? TeamCeiling(*teams_, node, *class_, room) : least;
      if (!by_teams) return;
      // For ordinary cards the teams' ceiling is the higher one.
      const bool settled =
          teams_ && node.card_count() > 0 && !node.irregular && SurelyEnough(node, *class_, room.scalars);
      const std::optional<int64_t> floor = settled ? by_teams : QuickCeiling(node, *class_, room, limit_);
      if (floor) nodes[{toll->violations, std::max({*floor, *least, *by_teams})}].push_back(id);
    });
    return nodes;
  }

  // Whether no node with these bounds, or higher ones, can beat the best plan.
  bool CannotImprove(Floor floor, CostKey bound) {
    const std::optional<CandidatePlan>& best = found_.best;
    if (!best) return false;
    const Floor own{best->cost.budget_violations, best->cost.ceiling()};
    if (floor != own) return floor > own;
    return bound > best->key || (bound == best->key && !search_.TakeTie());
  }

  // Returns whether to go on with the next floor.
  bool SearchFloor(Floor floor, const std::vector<NodeId>& nodes) {
    std::vector<Prospect> heap;
    heap.reserve(nodes.size());
    const auto ahead = [&](const NodeState& node) {
      node.PrefetchTiers(std::max(node.TiersUpTo(floor.ceiling), 1), node.TiersUpTo(floor.ceiling));
      node.PrefetchCardResidents();
    };
    const auto key_of = [&](const Sums& bound) {
      return victims_.scale().KeyOf(bound) + kOneViolation * floor.violations;
    };
    const bool devices = class_->claims != nullptr;
    ForEachNode(search_.view(), nodes, ahead, [&](NodeId id) {
      const NodeState& node = search_.node(id);
      const std::optional<Sums> rough = devices ? RoughBoundOn(node, floor.ceiling) : std::nullopt;
      heap.push_back({key_of(rough ? *rough : BoundOn(node, floor.ceiling)), node.newest, liking_.Of(id),
                      search_.view().index->rank[id], id, rough.has_value()});
    });
    std::ranges::make_heap(heap, ComesLater);
    for (; !heap.empty(); heap.pop_back()) {
      std::ranges::pop_heap(heap, ComesLater);
      while (std::exchange(heap.back().rough, false)) {
        Prospect& rough = heap.back();
        rough.bound = std::max(rough.bound, key_of(BoundOn(search_.node(rough.node), floor.ceiling)));
        std::ranges::push_heap(heap, ComesLater);
        std::ranges::pop_heap(heap, ComesLater);
      }
      const Prospect& next = heap.back();
      if (CannotImprove(floor, next.bound)) return false;
      if (search_.exact()) found_.bound = victims_.scale().BoundOf(next.bound, floor.ceiling);
      if (found_.best ? search_.left() <= 0 : search_.Overdrawn()) {
        search_.GiveUpProof();
        return false;
      }
      DescendPriorities(
          floor.ceiling, limit_, search_.view(),
          [&](int64_t ceiling, Cutoff cutoff) { return Solve(next.node, ceiling, cutoff); }, found_.best);
    }
    return true;
  }

  std::optional<CandidatePlan> Solve(NodeId node, int64_t ceiling, Cutoff cutoff) {
    const Seat seat{class_->id, node};
    // One hard node must leave steps for the others.
    NodeGoal goal{.node = node,
                  .classes = {&class_, 1},
                  .ceiling = ceiling,
                  .cutoff = cutoff,
                  .steps = search_.left() / 2,
                  .insist = !found_.best,
                  .quota = quota_.get(),
                  .seats = {&seat, 1},
                  .toll = *TollOn(node)};
    if (quota_) goal.quota_goal = {search_.request().shortfall, {node}};
    const NodeResult result = SearchNode(search_, victims_, goal);
    if (!result.proven) search_.GiveUpProof();
    if (!result.found) return std::nullopt;
    CandidatePlan candidate{.horizon = Horizon::kTakeover,
                            .node_plans = {{node, {class_}, result.cards}},
                            .liking = liking_.Of(node)};
    TakePicks(node, result, {}, victims_);
    candidate.SetVictims(victims_);
    victims_.Undo({});
    return candidate;
  }

  SearchContext& search_;
  const MemberClass* class_;
  VictimSet victims_;
  const std::unique_ptr<QuotaCover> quota_;
  const std::optional<TeamScreen> teams_;
  const NodeLiking liking_;
  const int64_t limit_;
  SearchResult found_;
  Room scratch_;
};

}  // namespace

std::optional<CandidatePlan> FindRoomForPod(SearchContext& search, Horizon horizon) {
  const MemberClass* member_class = &search.classes().front();
  const NodeScorer scorer(search, *member_class, horizon);
  std::optional<CandidatePlan> best;
  std::tuple<int64_t, absl::Time, float, int16_t> best_rank;
  Assignment cards;
  const auto consider = [&](NodeId id) {
    if (FitAlone(search, id, member_class, horizon, cards) != Cause::kFits) return;
    const auto candidate = [&] {
      return CandidatePlan{.horizon = horizon, .node_plans = {{id, {member_class}, cards}}};
    };
    const Disturbance disturbance =
        horizon == Horizon::kNow ? Disturbance{} : DisturbanceOf(search, candidate());
    const auto rank = std::tuple(disturbance.displaced_priority, disturbance.free_at,
                                 -scorer.Score(id, search.node(id), cards), search.node(id).line);
    if (best && rank >= best_rank) return;
    best = candidate();
    best_rank = rank;
  };
  ForEachNode(
      search.view(), search.NodesWithNewRoom(horizon), [](const NodeState&) {}, consider);
  return best;
}

SearchResult FindVictimsForPod(SearchContext& search) { return PodSearch(search).Run(); }

}  // namespace cardroom
