#include "core/search/relaxation.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "core/fit/fit.h"
#include "core/search/bounds.h"

namespace cardroom {
namespace {

constexpr size_t kMaxOptions = 500'000;
// With no more options than this all are worked out, so that lost time breaks every tie.
constexpr size_t kFewOptions = 64;

// Whether the members could share the node if it were empty.
bool FitEmptyNode(SearchContext& search, const NodeState& node, ClassSpan classes) {
  Assignment cards;
  return Fit(search, node, classes, node.EmptyRoom(), cards) == Cause::kFits;
}

// Counts members into the domains of one rule, if there is one.
class DomainRoom {
 public:
  DomainRoom(const SearchContext& search, Horizon horizon, std::optional<int32_t> rule)
      : rules_(search.rules()), horizon_(horizon), rule_(rule) {}

  bool IsFull(NodeId node) {
    return DomainOf(node) != kNoDomain && taken_[DomainOf(node)] >= rules_->MostIn(*rule_, node, horizon_);
  }
  void Take(NodeId node) {
    if (rule_) ++taken_[DomainOf(node)];
  }

 private:
  int32_t DomainOf(NodeId node) const {
    return rule_ ? rules_->book().rules()[*rule_].DomainOf(node) : kNoDomain;
  }

  SearchRules* rules_;
  Horizon horizon_;
  std::optional<int32_t> rule_;
  absl::flat_hash_map<int32_t, int32_t> taken_;
};

}  // namespace

Relaxation::Relaxation(SearchContext& search, VictimSet& victims, const GangKnapsack& knapsack,
                       Horizon horizon, int64_t ceiling)
    : search_(search),
      victims_(victims),
      knapsack_(knapsack),
      horizon_(horizon),
      ceiling_(ceiling),
      teams_(TeamScreen::For(search.request())),
      by_pattern_(knapsack.size()) {
  ForEachNode(search.view(), search.nodes(), [&](NodeId id) {
    complete_ = complete_ && options_.size() < kMaxOptions && search.left() > 0;
    if (complete_) AddOptions(id);
  });
  exact_ = complete_;
  std::erase_if(by_pattern_, [](const std::vector<int32_t>& options) { return options.empty(); });
  if (ceiling != kNoVictims && complete_) ShareOutGroups();
}

void Relaxation::AddOptions(NodeId id) {
  const NodeState& node = search_.node(id);
  Room scratch;
  const Room& room = search_.RoomAt(node, horizon_, scratch);
  // For each member class: a bound for one member, for two, and so on for as many as may fit.
  std::vector<std::vector<Sums>> bounds;
  for (const MemberClass& member_class : search_.classes()) {
    if (member_class.Admit(id, node) != Cause::kFits) continue;
    if (teams_ && TeamCeiling(*teams_, node, member_class, room).value_or(ceiling_ + 1) > ceiling_) continue;
    for (ClassList like = {&member_class}; std::ssize(like) <= member_class.most;
         like.push_back(&member_class)) {
      const int count = static_cast<int>(like.size());
      if ((count == 2 && Together(search_, node, like) != Cause::kFits) ||
          !search_.RulesMayAllow(id, like, horizon_, ceiling_))
        break;
      const std::optional<Sums> bound =
          QuickBound(search_.scale(), node, member_class, count, room, ceiling_);
      if (!bound) break;
      search_.Spend(count > 1 ? 4 : 0);
      bounds.resize(search_.classes().size());
      bounds[member_class.id].push_back(*bound);
    }
  }
  if (bounds.empty()) return;
  const auto first = static_cast<int32_t>(options_.size());
  AddPatterns(id, bounds, 0, 0, {});
  nodes_.push_back(id);
  options_of_node_[id] = {first, static_cast<int32_t>(options_.size())};
}

// Adds `pattern` with any members of the classes from `member_class` on.
void Relaxation::AddPatterns(NodeId id, const std::vector<std::vector<Sums>>& bounds, size_t member_class,
                             Pattern pattern, Sums bound) {
  for (; member_class < bounds.size() && options_.size() < kMaxOptions; ++member_class) {
    Pattern more = pattern;
    for (const Sums& own : bounds[member_class]) {
      more += knapsack_.Unit(search_.classes()[member_class]);
      if (pattern != 0 && !FitEmptyNode(search_, search_.node(id), knapsack_.ClassesOf(more))) break;
      by_pattern_[more].push_back(static_cast<int32_t>(options_.size()));
      options_.push_back({id, more, victims_.scale().KeyOf(Max(bound, own))});
      AddPatterns(id, bounds, member_class + 1, more, Max(bound, own));
    }
  }
  complete_ = complete_ && options_.size() < kMaxOptions;
}

void Relaxation::ShareOutGroups() {
  absl::flat_hash_set<GroupId> groups;
  for (const NodeId id : nodes_) {
    for (const Resident& resident : search_.node(id).residents) {
      if (resident.priority > ceiling_) break;
      for (const GroupRef& ref : resident.group_refs) groups.insert(ref.group);
    }
  }
  for (const GroupId group : groups) {
    Sums remote;
    int64_t usable = 0;
    for (const NodeId id : search_.view().groups[group]->nodes) {
      if (options_of_node_.contains(id)) {
        ++usable;
        continue;
      }
      // A pod of two groups could be paid for twice.
      ForEachMember(search_.node(id), id, group, [&](PodRef, const Resident& member) {
        if (member.group_refs.size() == 1) remote += search_.scale().SumsOf(member);
      });
    }
    if (usable == 0 || remote.victims == 0) continue;
    // Priorities go with whole victims only, so that the bound reads as a cost.
    const int64_t victims = remote.victims / usable;
    surcharges_[group] = victims_.scale().KeyOf(
        {remote.work / usable, victims, remote.shifted_priorities * victims / remote.victims});
  }
}

Relaxation::Option& Relaxation::Change(int32_t option) {
  trail_.emplace_back(option, options_[option]);
  return options_[option];
}

void Relaxation::Rewind(size_t checkpoint) {
  for (; trail_.size() > checkpoint; trail_.pop_back())
    options_[trail_.back().first] = std::move(trail_.back().second);
}

void Relaxation::NoteTaken(const VictimSet::Mark& mark) {
  for (size_t i = mark.taken; i < victims_.taken().size(); ++i) {
    const auto found = options_of_node_.find(victims_.taken()[i].node);
    if (found == options_of_node_.end()) continue;
    for (int32_t option = found->second.first; option < found->second.second; ++option) {
      const Option& old = options_[option];
      if (old.bound != 0 || old.solved) Change(option) = {old.node, old.pattern};
    }
  }
}

// On a node that has lost no pod, fixing and forbidding only make sets costlier. So a set that costs what it
// did is still the cheapest.
bool Relaxation::StillRight(const Option& option, const Cutoff& cutoff) {
  const auto untied = [&](int32_t i) {
    const Resident& resident = victims_.resident({option.node, i});
    return resident.group_refs.empty() && resident.budgets.empty() &&
           resident.quota_use.team.vendor == kNoVendor &&
           victims_.StateOf({option.node, i}) == VictimSet::State::kFree;
  };
  if (std::ranges::all_of(option.result.picks, untied)) return true;
  const VictimSet::Mark mark = victims_.mark();
  const bool right =
      TakePicks(option.node, option.result, {ceiling_, cutoff.key, &surcharges_, option.node}, victims_) &&
      (victims_.cost_sum() - mark.cost_sum).key == option.result.cost_sum.key;
  victims_.Undo(mark);
  return right;
}

void Relaxation::Evaluate(int32_t index, const Cutoff& cutoff, int64_t deadline) {
  Option& option = Change(index);
  const ClassList classes = knapsack_.ClassesOf(option.pattern);
  // One hard option must leave steps for the others, if there are many.
  const int64_t steps = (deadline - search_.used()) * (options_.size() <= kFewOptions ? 3 : 1) / 4;
  option.result =
      SearchNode(search_, victims_, {option.node, classes, horizon_, ceiling_, cutoff, &surcharges_, steps});
  option.solved = true;
  exact_ = exact_ && option.result.proven;
  if (option.result.proven) option.bound = option.result.found ? option.result.cost_sum.key : kNoKey;
}

Bid Relaxation::BidOf(int32_t option, CostSum cost_sum) const {
  return {search_.view().index->rank[options_[option].node], options_[option].pattern, cost_sum, option};
}

std::optional<bool> Relaxation::Fix(NodeId node, std::optional<bool> is_target) {
  const auto before = fixed_.extract(node);
  if (is_target) fixed_[node] = *is_target;
  return before ? std::optional(before.mapped()) : std::nullopt;
}

void Relaxation::Ban(absl::Span<const Option* const> options, bool banned) {
  for (const Option* option : options) {
    if (banned) {
      banned_.insert(option);
    } else {
      banned_.erase(option);
    }
  }
}

std::vector<const Relaxation::Option*> Relaxation::RivalsOf(const Option& option) const {
  std::vector<const Option*> rivals;
  const auto [first, end] = options_of_node_.at(option.node);
  for (int32_t i = first; i < end; ++i) {
    if (&options_[i] != &option && !banned_.contains(&options_[i])) rivals.push_back(&options_[i]);
  }
  return rivals;
}

// Not banned, and no pod that conflicts with it is forbidden as a victim.
bool Relaxation::IsOpen(const Option& option) {
  if (search_.rules() == nullptr) return true;
  const std::vector<PodRef> conflicts =
      search_.rules()->Conflicts(option.node, knapsack_.ClassesOf(option.pattern));
  search_.Spend(std::ssize(conflicts) / 8);
  return !banned_.contains(&option) && std::ranges::none_of(conflicts, [&](PodRef pod) {
    return victims_.StateOf(pod) == VictimSet::State::kForbidden;
  });
}

// Where like members take a node each, only the cheapest nodes of each domain can matter.
std::optional<int32_t> Relaxation::RuleThatLimitsDomains() const {
  if (search_.rules() == nullptr || search_.classes().size() > 1 || by_pattern_.size() > 1)
    return std::nullopt;
  const RuleBook& book = search_.rules()->book();
  std::optional<int32_t> widest;
  for (const int32_t id : book.classes().front().required) {
    const Rule& rule = book.rules()[id];
    if (rule.kind != Rule::Kind::kNear && rule.counted_members > 0 &&
        (!widest || rule.domains->count() < book.rules()[*widest].domains->count()))
      widest = id;
  }
  return widest;
}

std::vector<NodeId> Relaxation::OpenNodes() const {
  std::vector<NodeId> open = nodes_;
  for (const auto& [node, is_target] : fixed_) {
    if (!is_target) std::erase(open, node);
  }
  return open;
}

// Adds the bids that matter among the options for one pattern. Those of fixed nodes count only if `required`.
// False if the steps ran out.
bool Relaxation::Shortlist(const std::vector<int32_t>& options, bool required, const Cutoff& cutoff,
                           int64_t deadline, std::vector<Bid>& bids) {
  struct Entry {
    CostKey key;
    int64_t lost_seconds;
    int32_t option;
    bool checked;
  };
  const auto later = [](const Entry& a, const Entry& b) {
    return std::tie(a.key, a.lost_seconds, a.option) > std::tie(b.key, b.lost_seconds, b.option);
  };
  const int64_t unknown_loss = options_.size() <= kFewOptions ? -1 : std::numeric_limits<int64_t>::max();
  std::vector<Entry> heap;
  const auto enter = [&](int32_t index, bool checked) {
    const Option& option = options_[index];
    if (option.solved ? !option.result.found : option.bound == kNoKey) return false;
    const CostSum cost_sum = option.solved ? option.result.cost_sum : CostSum{option.bound, unknown_loss};
    if (!cutoff.Admits(victims_.cost_sum().key + cost_sum.key)) return false;
    heap.push_back({cost_sum.key, cost_sum.lost_seconds, index, checked});
    return true;
  };
  for (const int32_t index : options) {
    if (required || fixed_.empty() || !fixed_.contains(options_[index].node)) enter(index, false);
  }
  std::ranges::make_heap(heap, later);
  search_.Spend(1 + std::ssize(options) / 4);
  DomainRoom room(search_, horizon_, required ? std::nullopt : RuleThatLimitsDomains());
  for (int wanted = knapsack_.BidsThatMatter(options_[options.front()].pattern);
       wanted > 0 && !heap.empty();) {
    if (search_.used() > deadline) return false;
    std::ranges::pop_heap(heap, later);
    const Entry entry = heap.back();
    heap.pop_back();
    const Option& option = options_[entry.option];
    search_.Spend(1);
    if (room.IsFull(option.node) || (!entry.checked && !IsOpen(option))) continue;
    if (entry.checked || (option.solved && StillRight(option, cutoff))) {
      bids.push_back(BidOf(entry.option, option.result.cost_sum));
      bids.back().required = required;
      room.Take(option.node);
      --wanted;
      continue;
    }
    Evaluate(entry.option, cutoff, deadline);
    if (enter(entry.option, true)) std::ranges::push_heap(heap, later);
  }
  return true;
}

std::optional<Relaxation::Solution> Relaxation::Solve(const Cutoff& cutoff, int64_t deadline) {
  std::vector<Bid> bids;
  bool listed = std::ranges::all_of(by_pattern_, [&](const std::vector<int32_t>& options) {
    return Shortlist(options, /*required=*/false, cutoff, deadline, bids);
  });
  for (const auto& [node, is_target] : fixed_) {
    if (!is_target) continue;
    const size_t before = bids.size();
    const auto [first, end] = options_of_node_.at(node);
    for (int32_t option = first; option < end && listed; ++option)
      listed = Shortlist({option}, /*required=*/true, cutoff, deadline, bids);
    if (listed && bids.size() == before) return std::nullopt;
  }
  if (!listed || search_.used() + knapsack_.StepsFor(bids) > deadline) {
    exact_ = false;
    return std::nullopt;
  }
  search_.Spend(knapsack_.StepsFor(bids));
  const std::optional<std::vector<Bid>> chosen = knapsack_.Cheapest(std::move(bids));
  if (!chosen) return std::nullopt;
  Solution solution{.cost_sum = victims_.cost_sum()};
  for (const Bid& bid : *chosen) {
    solution.options.push_back(&options_[bid.tag]);
    solution.cost_sum = solution.cost_sum + bid.cost_sum;
  }
  return solution;
}

CostKey Relaxation::Bound() {
  std::vector<Bid> bids;
  for (const std::vector<int32_t>& options : by_pattern_) {
    const size_t first = bids.size();
    for (const int32_t index : options) {
      if (options_[index].bound != kNoKey) bids.push_back(BidOf(index, {options_[index].bound}));
    }
    const size_t end = first + knapsack_.BidsThatMatter(options_[options.front()].pattern);
    if (end >= bids.size()) continue;
    std::ranges::nth_element(bids.begin() + first, bids.begin() + end, bids.end(), std::less(),
                             &Bid::cost_sum);
    bids.resize(end);
  }
  if (!complete_ || knapsack_.StepsFor(bids) > (search_.used() + search_.left()) / 2) return 0;
  const std::optional<std::vector<Bid>> chosen = knapsack_.Cheapest(std::move(bids));
  if (!chosen) return kNoKey;
  CostKey bound = 0;
  for (const Bid& bid : *chosen) bound += bid.cost_sum.key;
  return bound;
}

}  // namespace cardroom
