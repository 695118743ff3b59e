#include "core/search/gang_greedy.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>
#include <tuple>

#include "core/fit/fit.h"
#include "core/fit/node_score.h"
#include "core/search/bounds.h"

namespace cardroom {
namespace {

// A rough size, to put small members before large ones.
auto SizeOf(const Ask& ask) {
  int64_t cards = 0;
  int64_t memory = 0;
  for (const GpuRequest& request : ask.pod->demand->gpu) {
    int64_t own_cards = request.whole_gpus;
    int64_t own_memory = 0;
    for (const ContainerRequest& c : request.containers) {
      own_cards += c.cards;
      own_memory += c.memory > 0 ? std::min(c.memory, kMaxCardMemory) : c.memory_percent * 800 * kMiB;
    }
    cards = std::max(cards, own_cards);
    memory = std::max(memory, own_memory);
  }
  return std::tuple(cards, memory, ask.scalars[kCpu], ask.scalars[kMemory]);
}

// Which members to try, and up to how many of each: first the smallest that make up the minimums, the largest
// of them first; then, should those not fit, any other.
std::vector<std::pair<const Ask*, int>> Wishes(const Search& search) {
  std::vector<const Ask*> by_size;
  for (const Ask& ask : search.asks()) by_size.push_back(&ask);
  std::ranges::stable_sort(by_size, {}, [](const Ask* ask) { return SizeOf(*ask); });
  std::vector<int32_t> missing = search.request().needs;
  std::vector<int> counts(by_size.size());
  // A role's need comes after its gang's, and what meets it counts toward both.
  for (auto need = static_cast<int32_t>(missing.size()); need-- > 0;) {
    for (const Ask* ask : by_size) {
      if (std::ranges::find(ask->needs, need) == ask->needs.end()) continue;
      const int more = std::clamp(missing[need], 0, ask->most - counts[ask->id]);
      counts[ask->id] += more;
      for (const int32_t met : ask->needs) missing[met] -= more;
    }
  }
  std::vector<std::pair<const Ask*, int>> wishes;
  for (auto ask = by_size.rbegin(); ask != by_size.rend(); ++ask)
    wishes.emplace_back(*ask, counts[(*ask)->id]);
  for (const Ask* ask : by_size) wishes.emplace_back(ask, ask->most);
  return wishes;
}

// The members placed so far.
class Seats {
 public:
  explicit Seats(const Search& search) : search_(search), tally_(search) {}

  bool Wants(const Ask& ask, int count) const { return tally_.placed(ask) < count && tally_.Helps(ask); }

  AskList With(NodeId node, const Ask& ask) const {
    const auto found = position_.find(node);
    return found == position_.end() ? AskList{&ask} : seatings_[found->second].With(ask);
  }

  void Add(NodeId node, const Ask& ask, Assignment cards) {
    Seating seating{node, With(node, ask), std::move(cards)};
    const auto [found, added] = position_.try_emplace(node, seatings_.size());
    if (added) seatings_.emplace_back();
    seatings_[found->second] = std::move(seating);
    tally_.Add(ask, 1);
  }

  // What must have been given back once one more such member is on that node.
  QuotaGoal QuotaGoalWith(NodeId node, const Ask& next) const {
    const Request& request = search_.request();
    QuotaGoal goal{request.shortfall, HostsOf(seatings_)};
    goal.hosts.insert(std::ranges::lower_bound(goal.hosts, node), node);
    goal.hosts.erase(std::ranges::unique(goal.hosts).begin(), goal.hosts.end());
    for (const Ask& ask : search_.asks()) {
      const int later = ask.most - tally_.placed(ask) - int{&ask == &next};
      const QuotaAmounts& need = request.members[ask.members.front()].quota_need;
      for (size_t i = 0; i < need.size(); ++i) goal.shortfall[i] -= later * need[i];
    }
    return goal;
  }

  // Leaves out members that later ones have made needless.
  Attempt Conclude(Horizon horizon) {
    if (!tally_.done()) return {std::nullopt, tally_.total()};
    for (Seating& seating : seatings_) {
      for (size_t i = seating.asks.size(); i-- > 0;) {
        if (!tally_.CanSpare(*seating.asks[i])) continue;
        tally_.Add(*seating.asks[i], -1);
        seating.Remove(search_.node(seating.node), i);
      }
    }
    std::erase_if(seatings_, [](const Seating& seating) { return seating.asks.empty(); });
    return {Sketch{.horizon = horizon, .seatings = std::move(seatings_)}, tally_.total()};
  }

 private:
  const Search& search_;
  Tally tally_;
  std::vector<Seating> seatings_;
  absl::flat_hash_map<NodeId, size_t> position_;
};

void PackAsk(Search& search, const Ask& ask, int count, Horizon horizon, Seats& seats) {
  if (!seats.Wants(ask, count)) return;
  const Scorer scorer(search, ask);
  const Ask* const alone[] = {&ask};
  std::vector<std::pair<float, NodeId>> nodes;
  Assignment cards;
  const View& view = search.view();
  ForEachNode(view, horizon == Horizon::kNow ? view.index->order : view.nodes_in_flux, [&](NodeId id) {
    if (FitAt(search, id, alone, horizon, cards) == Cause::kFits)
      nodes.emplace_back(scorer.Score(id, search.node(id), cards), id);
  });
  std::ranges::stable_sort(nodes, std::greater(), &std::pair<float, NodeId>::first);
  const auto add_one = [&](NodeId id) {
    if (!seats.Wants(ask, count) || FitAt(search, id, seats.With(id, ask), horizon, cards) != Cause::kFits)
      return false;
    seats.Add(id, ask, cards);
    return true;
  };
  // Spreading goes round the nodes; packing fills each in turn.
  while (!nodes.empty()) {
    std::erase_if(nodes, [&](const auto& scored) {
      while (add_one(scored.second)) {
        if (scorer.spreads()) return false;
      }
      return true;
    });
  }
}

class Greedy {
 public:
  Greedy(Search& search, VictimSet& victims, QuotaCover* quota, int64_t ceiling, Cutoff cutoff, int64_t steps)
      : search_(search),
        victims_(victims),
        quota_(quota),
        scope_{.ceiling = ceiling},
        cutoff_(cutoff),
        deadline_(search.used() + steps),
        seats_(search) {}

  Attempt Run() {
    for (const auto& [ask, count] : Wishes(search_)) {
      if (!seats_.Wants(*ask, count) || search_.Overdrawn()) continue;
      Survey(*ask);
      while (seats_.Wants(*ask, count) && PlaceOne(*ask)) {
      }
    }
    Attempt attempt = seats_.Conclude(Horizon::kTakeover);
    if (attempt.sketch) attempt.sketch->SetVictims(victims_);
    victims_.Undo({});
    return attempt;
  }

 private:
  // A node, with a bound on what the next member adds there, or with what it did add when last worked out.
  struct Offer {
    Price price;
    bool bound = true;
    int32_t rank = 0;
    NodeId node = 0;
    int32_t generation = 0;  // Of the node, when the offer was made.

    bool operator>(const Offer& other) const {
      return std::tie(price.key, bound, price.lost_seconds, rank) >
             std::tie(other.price.key, other.bound, other.price.lost_seconds, other.rank);
    }
  };
  using Offers = std::priority_queue<Offer, std::vector<Offer>, std::greater<>>;

  void OfferAtLeast(NodeId id, Key bound) {
    bounds_.push({{bound}, true, search_.view().index->rank[id], id, generation_[id]});
  }

  void Survey(const Ask& ask) {
    bounds_ = {};
    known_ = {};
    generation_.resize(search_.view().nodes.size());
    Room scratch;
    ForEachNode(search_.view(), [&](NodeId id) {
      const NodeState& node = search_.node(id);
      if (ask.Admit(id, node) != Cause::kFits) return;
      const auto bound =
          QuickBound(node, ask, 1, search_.RoomAt(node, Horizon::kTakeover, scratch), scope_.ceiling);
      if (bound) OfferAtLeast(id, generation_[id] > 0 ? 0 : victims_.pricing().KeyOf(*bound));
    });
    search_.Spend(search_.view().nodes.size() * (search_.asks().size() > 1 ? 4 : 0));
  }

  NodeResult Evaluate(NodeId id, const Ask& ask) {
    constexpr int64_t kStepsForOneNode = 2000;
    const AskList asks = seats_.With(id, ask);
    return SearchNode(search_, victims_,
                      {.node = id,
                       .asks = asks,
                       .ceiling = scope_.ceiling,
                       .cutoff = cutoff_,
                       .steps = kStepsForOneNode,
                       .quota = quota_,
                       .quota_goal = quota_ != nullptr ? seats_.QuotaGoalWith(id, ask) : QuotaGoal{}});
  }

  bool PlaceOne(const Ask& ask) {
    while ((!bounds_.empty() || !known_.empty()) && !search_.Overdrawn()) {
      const bool hurried = search_.used() > deadline_;
      const bool use_known = !known_.empty() && (bounds_.empty() || hurried || bounds_.top() > known_.top());
      Offers& offers = use_known ? known_ : bounds_;
      Offer offer = offers.top();
      offers.pop();
      if (offer.generation != generation_[offer.node]) continue;
      NodeResult result = Evaluate(offer.node, ask);
      if (!result.found) continue;
      if (offer.price.key < result.price.key && !(hurried && use_known)) {
        offer.price = result.price;
        offer.bound = false;
        known_.push(offer);
        continue;
      }
      Accept(offer.node, ask, std::move(result));
      return true;
    }
    return false;
  }

  // Every node that gains room, or a member, is looked at afresh.
  void Accept(NodeId id, const Ask& ask, NodeResult result) {
    const size_t first = victims_.taken().size();
    TakePicks(id, result, scope_, victims_);
    seats_.Add(id, ask, std::move(result.cards));
    std::vector<NodeId> changed = {id};
    for (size_t i = first; i < victims_.taken().size(); ++i) {
      if (victims_.taken()[i].node != changed.back()) changed.push_back(victims_.taken()[i].node);
    }
    for (const NodeId node : changed) {
      ++generation_[node];
      if (ask.Admit(node, search_.node(node)) == Cause::kFits) OfferAtLeast(node, 0);
    }
  }

  Search& search_;
  VictimSet& victims_;
  QuotaCover* const quota_;
  const Scope scope_;
  const Cutoff cutoff_;
  const int64_t deadline_;
  Seats seats_;
  Offers bounds_;
  Offers known_;
  std::vector<int32_t> generation_;
};

}  // namespace

void Tally::Add(const Ask& ask, int count) {
  placed_[ask.id] += count;
  for (const int32_t need : ask.needs) missing_[need] -= count;
}

bool Tally::Helps(const Ask& ask) const {
  return placed_[ask.id] < ask.most &&
         std::ranges::any_of(ask.needs, [&](int32_t need) { return missing_[need] > 0; });
}

bool Tally::CanSpare(const Ask& ask) const {
  return placed_[ask.id] > 0 &&
         std::ranges::all_of(ask.needs, [&](int32_t need) { return missing_[need] < 0; });
}

bool Tally::done() const {
  return std::ranges::all_of(missing_, [](int32_t missing) { return missing <= 0; });
}

int Tally::total() const { return std::accumulate(placed_.begin(), placed_.end(), 0); }

Attempt PackGang(Search& search, Horizon horizon) {
  Seats seats(search);
  for (const auto& [ask, count] : Wishes(search)) {
    for (const Horizon pass : {Horizon::kNow, Horizon::kLater, Horizon::kTakeover}) {
      if (pass <= horizon) PackAsk(search, *ask, count, pass, seats);
    }
  }
  return seats.Conclude(horizon);
}

Attempt GreedyVictims(Search& search, VictimSet& victims, QuotaCover* quota, int64_t ceiling, Cutoff cutoff,
                      int64_t steps) {
  return Greedy(search, victims, quota, ceiling, cutoff, steps).Run();
}

}  // namespace cardroom
