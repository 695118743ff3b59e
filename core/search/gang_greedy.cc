#include "core/search/gang_greedy.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <tuple>

#include "core/fit/fit.h"
#include "core/fit/node_score.h"
#include "core/search/bounds.h"

namespace cardroom {
namespace {

// A rough size, to put small members before large ones.
auto SizeOf(const MemberClass& member_class) {
  int64_t cards = 0;
  int64_t memory = 0;
  for (const GpuRequest& request : member_class.pod->pending->gpu) {
    int64_t own_cards = request.whole_gpus;
    for (const std::string& name : request.counted)
      own_cards += member_class.pod->requests.DeviceAmount(name);
    int64_t own_memory = 0;
    for (const ContainerRequest& c : request.containers) {
      own_cards += c.cards;
      own_memory += c.memory > 0 ? std::min(c.memory, kMaxCardMemory) : c.memory_percent * 800 * kMiB;
    }
    cards = std::max(cards, own_cards);
    memory = std::max(memory, own_memory);
  }
  if (member_class.claims != nullptr) {
    for (const WantedClaim& claim : member_class.claims->wanted().claims) {
      if (claim.allocated) continue;
      for (const DeviceRequest& request : claim.spec->requests)
        cards += request.front().all ? kMaxDevicesPerClaim : request.front().count;
    }
  }
  return std::tuple(cards, memory, member_class.scalars[kCpu], member_class.scalars[kMemory]);
}

// Which members to try, and up to how many of each: first the smallest that make up the minimums, the largest
// of them first; then, should those not fit, any other.
std::vector<std::pair<const MemberClass*, int>> PlacingOrder(const SearchContext& search) {
  std::vector<const MemberClass*> by_size;
  for (const MemberClass& member_class : search.classes()) by_size.push_back(&member_class);
  std::ranges::stable_sort(by_size, {},
                           [](const MemberClass* member_class) { return SizeOf(*member_class); });
  std::vector<int32_t> missing = search.request().needs;
  std::vector<int> counts(by_size.size());
  // A role's need comes after its gang's, and what meets it counts toward both.
  for (auto need = static_cast<int32_t>(missing.size()); need-- > 0;) {
    for (const MemberClass* member_class : by_size) {
      if (std::ranges::find(member_class->needs, need) == member_class->needs.end()) continue;
      const int more = std::clamp(missing[need], 0, member_class->most - counts[member_class->id]);
      counts[member_class->id] += more;
      for (const int32_t met : member_class->needs) missing[met] -= more;
    }
  }
  std::vector<std::pair<const MemberClass*, int>> order;
  for (auto member_class = by_size.rbegin(); member_class != by_size.rend(); ++member_class)
    order.emplace_back(*member_class, counts[(*member_class)->id]);
  for (const MemberClass* member_class : by_size) order.emplace_back(member_class, member_class->most);
  return order;
}

// The members placed so far.
class PlacedMembers {
 public:
  explicit PlacedMembers(SearchContext& search) : search_(search), tally_(search) {}

  bool Wants(const MemberClass& member_class, int count) const {
    return tally_.placed(member_class) < count && tally_.Helps(member_class);
  }

  ClassList With(NodeId node, const MemberClass& member_class) const {
    const auto found = position_.find(node);
    return found == position_.end() ? ClassList{&member_class}
                                    : node_plans_[found->second].With(member_class);
  }

  void Add(NodeId node, const MemberClass& member_class, Assignment cards) {
    NodePlan node_plan{node, With(node, member_class), std::move(cards)};
    const auto [found, added] = position_.try_emplace(node, node_plans_.size());
    if (added) node_plans_.emplace_back();
    node_plans_[found->second] = std::move(node_plan);
    tally_.Add(member_class, 1);
    seats_.push_back({member_class.id, node});
  }

  const std::vector<Seat>& seats() const { return seats_; }
  // Empty if there are no rules.
  std::vector<Seat> SeatsWith(NodeId node, const MemberClass& next) const {
    if (search_.rules() == nullptr) return {};
    std::vector<Seat> seats = seats_;
    seats.push_back({next.id, node});
    return seats;
  }

  // What must have been given back once one more such member is on that node.
  QuotaGoal QuotaGoalWith(NodeId node, const MemberClass& next) const {
    const Request& request = search_.request();
    QuotaGoal goal{request.shortfall, TargetsOf(node_plans_)};
    goal.targets.insert(std::ranges::lower_bound(goal.targets, node), node);
    goal.targets.erase(std::ranges::unique(goal.targets).begin(), goal.targets.end());
    for (const MemberClass& member_class : search_.classes()) {
      const int later = member_class.most - tally_.placed(member_class) - int{&member_class == &next};
      const QuotaAmounts& need = request.members[member_class.members.front()].quota_need;
      for (size_t i = 0; i < need.size(); ++i) goal.shortfall[i] -= later * need[i];
    }
    return goal;
  }

  // Leaves out members that later ones have made needless.
  SearchResult Conclude(Horizon horizon, absl::Span<const PodRef> victims) {
    if (!tally_.done()) return {.placeable = tally_.total()};
    DropSpareMembers(search_, node_plans_);
    if (!KeepRules(search_, horizon, node_plans_, victims)) return {.placeable = tally_.total()};
    return {.best = CandidatePlan{.horizon = horizon, .node_plans = std::move(node_plans_)},
            .placeable = tally_.total()};
  }

 private:
  SearchContext& search_;
  Tally tally_;
  std::vector<Seat> seats_;  // In the order in which they were placed.
  std::vector<NodePlan> node_plans_;
  absl::flat_hash_map<NodeId, size_t> position_;
};

// Places members of one class in the room of `pass`, for a plan whose horizon is `horizon`.
class ClassPacker {
 public:
  ClassPacker(SearchContext& search, const MemberClass& member_class, Horizon pass, Horizon horizon,
              PlacedMembers& placed)
      : search_(search),
        class_(member_class),
        pass_(pass),
        horizon_(horizon),
        placed_(placed),
        scorer_(search, member_class, horizon) {}

  void Run(int count) {
    ListNodes();
    if (search_.rules() != nullptr) return PackWithinRules(count);
    // Spreading goes round the nodes; packing fills each in turn.
    while (!nodes_.empty()) {
      std::erase_if(nodes_, [&](const Scored& scored) {
        while (placed_.Wants(class_, count) && AddOne(scored.node)) {
          if (scorer_.spreads()) return false;
        }
        return true;
      });
    }
  }

 private:
  struct Scored {
    float score = 0;
    NodeId node = 0;
  };

  void ListNodes() {
    const MemberClass* const alone[] = {&class_};
    const bool packing_only = scorer_.liking().depends_on_members();
    ForEachNode(search_.view(), search_.NodesWithNewRoom(pass_), [&](NodeId id) {
      if (FitAt(search_, id, alone, pass_, cards_) != Cause::kFits ||
          !search_.RulesMayAllow(id, alone, horizon_, kNoVictims))
        return;
      const NodeState& node = search_.node(id);
      nodes_.push_back({packing_only ? scorer_.Packing(node, cards_) : scorer_.Score(id, node, cards_), id});
    });
    std::ranges::stable_sort(nodes_, std::greater(), &Scored::score);
  }

  bool AddOne(NodeId id) {
    if (FitAt(search_, id, placed_.With(id, class_), pass_, cards_) != Cause::kFits) return false;
    if (search_.rules() != nullptr && FindBreach(search_, horizon_, placed_.SeatsWith(id, class_), {}))
      return false;
    placed_.Add(id, class_, cards_);
    return true;
  }

  // Each member changes where the next may go, and where it would rather go.
  void PackWithinRules(int count) {
    NodeLiking liking = scorer_.liking();
    const bool changes = liking.depends_on_members();
    for (size_t liked_with = SIZE_MAX; placed_.Wants(class_, count);) {
      RuleCheck& check = search_.rules()->With(horizon_, placed_.seats(), {});
      if (changes && std::exchange(liked_with, placed_.seats().size()) != placed_.seats().size())
        liking.Update(check);
      auto best = nodes_.end();
      for (auto at = nodes_.begin(); at != nodes_.end() && (changes || best == nodes_.end()); ++at) {
        if ((best == nodes_.end() || liking.Of(at->node) > liking.Of(best->node)) &&
            check.CauseFor({class_.id, at->node}) == Cause::kFits)
          best = at;
      }
      if (best == nodes_.end()) return;
      if (!AddOne(best->node)) {
        nodes_.erase(best);
      } else if (scorer_.spreads()) {
        std::rotate(best, best + 1, nodes_.end());
      }
    }
  }

  SearchContext& search_;
  const MemberClass& class_;
  const Horizon pass_;
  const Horizon horizon_;
  PlacedMembers& placed_;
  const NodeScorer scorer_;
  std::vector<Scored> nodes_;  // The best first.
  Assignment cards_;
};

class Greedy {
 public:
  Greedy(SearchContext& search, VictimSet& victims, QuotaCover* quota, int64_t ceiling, Cutoff cutoff,
         int64_t steps)
      : search_(search),
        victims_(victims),
        quota_(quota),
        scope_{.ceiling = ceiling},
        cutoff_(cutoff),
        deadline_(search.used() + steps),
        placed_members_(search) {}

  SearchResult Run() {
    for (const auto& [member_class, count] : PlacingOrder(search_)) {
      if (!placed_members_.Wants(*member_class, count) || search_.Overdrawn()) continue;
      ListCandidates(*member_class);
      while (placed_members_.Wants(*member_class, count) && PlaceOne(*member_class)) {
      }
    }
    SearchResult attempt = placed_members_.Conclude(Horizon::kTakeover, victims_.taken());
    if (attempt.best) attempt.best->SetVictims(victims_);
    victims_.Undo({});
    return attempt;
  }

 private:
  // A node, with a bound on what the next member adds there, or with what it did add when last worked out.
  struct NodeCandidate {
    CostSum cost_sum;
    bool bound = true;
    int32_t rank = 0;
    NodeId node = 0;
    int32_t generation = 0;  // Of the node, when it was listed.

    bool operator>(const NodeCandidate& other) const {
      return std::tie(cost_sum.key, bound, cost_sum.lost_seconds, rank) >
             std::tie(other.cost_sum.key, other.bound, other.cost_sum.lost_seconds, other.rank);
    }
  };
  using NodeCandidates = std::priority_queue<NodeCandidate, std::vector<NodeCandidate>, std::greater<>>;

  void AddCandidate(NodeId id, CostKey bound) {
    bounds_.push({{bound}, true, search_.view().index->rank[id], id, generation_[id]});
  }

  void ListCandidates(const MemberClass& member_class) {
    bounds_ = {};
    known_ = {};
    deferred_.clear();
    generation_.resize(search_.view().nodes.size());
    Room scratch;
    ForEachNode(search_.view(), search_.nodes(), [&](NodeId id) {
      const NodeState& node = search_.node(id);
      if (member_class.Admit(id, node) != Cause::kFits ||
          !search_.RulesMayAllow(id, {&member_class}, Horizon::kTakeover, scope_.ceiling))
        return;
      const auto bound = QuickBound(search_.scale(), node, member_class, 1,
                                    search_.RoomAt(node, Horizon::kTakeover, scratch), scope_.ceiling);
      if (bound) AddCandidate(id, generation_[id] > 0 ? 0 : victims_.scale().KeyOf(*bound));
    });
    search_.Spend(std::ssize(search_.nodes()) * (search_.classes().size() > 1 ? 4 : 0));
  }

  NodeResult Evaluate(NodeId id, const MemberClass& member_class) {
    constexpr int64_t kStepsForOneNode = 2000;
    const ClassList classes = placed_members_.With(id, member_class);
    const std::vector<Seat> seats = placed_members_.SeatsWith(id, member_class);
    return SearchNode(
        search_, victims_,
        {.node = id,
         .classes = classes,
         .ceiling = scope_.ceiling,
         .cutoff = cutoff_,
         .steps = kStepsForOneNode,
         .quota = quota_,
         .quota_goal = quota_ != nullptr ? placed_members_.QuotaGoalWith(id, member_class) : QuotaGoal{},
         .seats = seats});
  }

  // Whether the node may suit the member better once others have been placed.
  bool IsPremature(NodeId id, const MemberClass& member_class) {
    if (search_.rules() == nullptr || placed_members_.seats().empty()) return false;
    RuleCheck& check = search_.rules()->With(Horizon::kTakeover, placed_members_.seats(), victims_.taken());
    const Cause cause = check.CauseFor({member_class.id, id});
    return cause == Cause::kSpread || cause == Cause::kAffinity;
  }

  bool PlaceOne(const MemberClass& member_class) {
    for (const bool last_resort : {false, true}) {
      for (const NodeCandidate& candidate : std::exchange(deferred_, {}))
        (candidate.bound ? bounds_ : known_).push(candidate);
      if (PlaceOne(member_class, last_resort)) return true;
    }
    return false;
  }

  bool PlaceOne(const MemberClass& member_class, bool last_resort) {
    while ((!bounds_.empty() || !known_.empty()) && !search_.Overdrawn()) {
      const bool hurried = search_.used() > deadline_;
      const bool use_known = !known_.empty() && (bounds_.empty() || hurried || bounds_.top() > known_.top());
      NodeCandidates& candidates = use_known ? known_ : bounds_;
      NodeCandidate candidate = candidates.top();
      candidates.pop();
      if (candidate.generation != generation_[candidate.node]) continue;
      if (!last_resort && IsPremature(candidate.node, member_class)) {
        deferred_.push_back(candidate);
        continue;
      }
      NodeResult result = Evaluate(candidate.node, member_class);
      if (!result.found) continue;
      if (candidate.cost_sum.key < result.cost_sum.key && !(hurried && use_known)) {
        candidate.cost_sum = result.cost_sum;
        candidate.bound = false;
        known_.push(candidate);
        continue;
      }
      Accept(candidate.node, member_class, std::move(result));
      return true;
    }
    return false;
  }

  // Every node that gains room, or a member, is looked at afresh.
  void Accept(NodeId id, const MemberClass& member_class, NodeResult result) {
    const size_t first = victims_.taken().size();
    TakePicks(id, result, scope_, victims_);
    placed_members_.Add(id, member_class, std::move(result.cards));
    std::vector<NodeId> changed = {id};
    for (size_t i = first; i < victims_.taken().size(); ++i) {
      if (victims_.taken()[i].node != changed.back()) changed.push_back(victims_.taken()[i].node);
    }
    for (const NodeId node : changed) {
      ++generation_[node];
      if (member_class.Admit(node, search_.node(node)) == Cause::kFits) AddCandidate(node, 0);
    }
  }

  SearchContext& search_;
  VictimSet& victims_;
  QuotaCover* const quota_;
  const Scope scope_;
  const Cutoff cutoff_;
  const int64_t deadline_;
  PlacedMembers placed_members_;
  NodeCandidates bounds_;
  NodeCandidates known_;
  std::vector<NodeCandidate> deferred_;
  std::vector<int32_t> generation_;
};

}  // namespace

void Tally::Add(const MemberClass& member_class, int count) {
  placed_[member_class.id] += count;
  for (const int32_t need : member_class.needs) missing_[need] -= count;
}

bool Tally::Helps(const MemberClass& member_class) const {
  return placed_[member_class.id] < member_class.most &&
         std::ranges::any_of(member_class.needs, [&](int32_t need) { return missing_[need] > 0; });
}

bool Tally::CanSpare(const MemberClass& member_class) const {
  return placed_[member_class.id] > 0 &&
         std::ranges::all_of(member_class.needs, [&](int32_t need) { return missing_[need] < 0; });
}

bool Tally::done() const {
  return std::ranges::all_of(missing_, [](int32_t missing) { return missing <= 0; });
}

int Tally::total() const { return std::accumulate(placed_.begin(), placed_.end(), 0); }

bool DropSpareMembers(const SearchContext& search, std::vector<NodePlan>& node_plans) {
  Tally tally(search);
  const auto drop_if = [&](auto spare) {
    for (NodePlan& node_plan : node_plans) {
      for (size_t i = node_plan.classes.size(); i-- > 0;) {
        if (!spare(*node_plan.classes[i])) continue;
        tally.Add(*node_plan.classes[i], -1);
        node_plan.Remove(search.node(node_plan.node), i);
      }
    }
  };
  drop_if([&](const MemberClass& member_class) {
    tally.Add(member_class, 1);
    return tally.placed(member_class) > member_class.most;
  });
  drop_if([&](const MemberClass& member_class) { return tally.CanSpare(member_class); });
  std::erase_if(node_plans, [](const NodePlan& node_plan) { return node_plan.classes.empty(); });
  return tally.done();
}

SearchResult PackGang(SearchContext& search, Horizon horizon) {
  PlacedMembers placed(search);
  for (const auto& [member_class, count] : PlacingOrder(search)) {
    for (const Horizon pass : {Horizon::kNow, Horizon::kLater, Horizon::kTakeover}) {
      if (pass <= horizon && placed.Wants(*member_class, count))
        ClassPacker(search, *member_class, pass, horizon, placed).Run(count);
    }
  }
  return placed.Conclude(horizon, {});
}

SearchResult GreedyVictims(SearchContext& search, VictimSet& victims, QuotaCover* quota, int64_t ceiling,
                           Cutoff cutoff, int64_t steps) {
  return Greedy(search, victims, quota, ceiling, cutoff, steps).Run();
}

}  // namespace cardroom
