#include "core/search/gang_branch.h"

#include <algorithm>
#include <cmath>

#include "core/search/gang_solver.h"
#include "core/search/relaxation.h"

namespace cardroom {
namespace {

// Keeps the recursion within a thread's stack.
constexpr int kMaxDepth = 4000;

// As far as a search tells cards apart, but for their capacity and the members' filters.
bool SameCard(const Card& a, const Card& b) {
  return a.numa == b.numa && a.sharing == b.sharing && a.geometry == b.geometry && a.family == b.family;
}

class Brancher {
 public:
  Brancher(SearchContext& search, VictimSet& victims, QuotaCover* quota, const GangKnapsack& knapsack,
           Horizon horizon, int64_t ceiling, Cutoff cutoff, int64_t steps)
      : search_(search),
        victims_(victims),
        quota_(quota),
        knapsack_(knapsack),
        horizon_(horizon),
        scope_{.ceiling = ceiling},
        cutoff_(cutoff),
        steps_(steps),
        deadline_(search.used() + steps),
        relaxation_(search, victims, knapsack, horizon, ceiling) {}

  SearchResult Run() {
    Branch(0);
    result_.proven = result_.proven && relaxation_.exact();
    result_.bound = victims_.scale().BoundOf(!result_.proven && bound_ == 0 ? relaxation_.Bound() : bound_);
    return std::move(result_);
  }

 private:
  // What to branch on: whether a pod is evicted, whether a node takes a member, or whether it takes just
  // those of an option. None of them ends the branch.
  struct Fork {
    std::optional<PodRef> pod;
    std::optional<NodeId> node;
    const Relaxation::Option* option = nullptr;
  };

  QuotaGoal GoalOn(std::vector<NodeId> targets) const {
    std::ranges::sort(targets);
    return {search_.request().shortfall, std::move(targets)};
  }

  // For a solution whose cost was right, but which gives too little quota back. Call it with only the
  // fixed victims taken.
  Fork ForkForQuota(const QuotaGoal& goal) {
    const QuotaGoal anywhere = GoalOn(relaxation_.OpenNodes());
    const QuotaAmounts missing = StillShort(search_, goal, victims_.taken());
    for (const PodRef pod : victims_.taken()) {
      if (std::ranges::binary_search(goal.targets, pod.node) ||
          !std::ranges::binary_search(anywhere.targets, pod.node))
        continue;
      const Resident& victim = victims_.resident(pod);
      for (size_t i = 0; i < missing.size(); ++i) {
        const QuotaLimit& limit = search_.request().quotas[i];
        if (missing[i] > 0 && limit.counts_targets_only() &&
            limit.AmountOf(*victim.pod, victim.quota_use) > 0)
          return {.node = pod.node};
      }
    }
    return {.pod = quota_->NextPick(victims_, anywhere, scope_)};
  }

  std::vector<Seat> SeatsIn(const Relaxation::Solution& solution) const {
    std::vector<Seat> seats;
    for (const Relaxation::Option* option : solution.options)
      AddSeats(option->node, knapsack_.ClassesOf(option->pattern), seats);
    return seats;
  }

  std::optional<Breach> BreachOf(const Relaxation::Solution& solution) {
    if (search_.rules() == nullptr) return std::nullopt;
    return FindBreach(search_, horizon_, SeatsIn(solution), victims_.taken());
  }

  // One of the solution's victims that is not fixed yet, and that a rule counts, or whose group it may count.
  std::optional<PodRef> PickThatRulesMiss(const Relaxation::Solution& solution) const {
    for (const Relaxation::Option* option : solution.options) {
      for (const int32_t i : option->result.picks) {
        const PodRef pod{option->node, i};
        if (victims_.StateOf(pod) == VictimSet::State::kFree &&
            (!victims_.resident(pod).group_refs.empty() || search_.rules()->book().Matters(pod)))
          return pod;
      }
    }
    return std::nullopt;
  }

  // Once the members' places and the victims that matter are fixed, only a further victim can mend a breach.
  // Call it with only the fixed victims taken.
  Fork ForkForRules(const Relaxation::Solution& solution, Breach breach) {
    search_.rules()->spoiled_a_plan = true;
    std::erase_if(breach.remedies, [&](PodRef pod) { return !victims_.Available(pod, scope_); });
    Fork remedy;
    if (std::ssize(breach.remedies) >= breach.missing)
      remedy.pod = std::ranges::min(breach.remedies, {},
                                    [&](PodRef p) { return victims_.KeyOf(victims_.resident(p)); });
    const bool conflict = breach.cause == Cause::kAntiAffinity || breach.cause == Cause::kVolumeInUse;
    if (conflict && remedy.pod) return remedy;
    const std::optional<PodRef> pick = conflict ? std::nullopt : PickThatRulesMiss(solution);
    if (pick && breach.cause == Cause::kAffinity) return {.pod = pick};
    const std::vector<Seat> seats = SeatsIn(solution);
    const Relaxation::Option* other = nullptr;
    for (const Relaxation::Option* option : solution.options) {
      if (relaxation_.IsFixed(*option)) continue;
      if (std::ranges::any_of(breach.seats, [&](size_t i) { return seats[i].node == option->node; }))
        return {.option = option};
      other = option;
    }
    if (other != nullptr && !breach.by_those_alone) return {.option = other};
    return pick ? Fork{.pod = pick} : remedy;
  }

  // Adds the victims that the quota needs. False if none within the cutoff will do.
  bool CoverQuota(const QuotaGoal& goal) {
    const QuotaCover::Result cover = quota_->Cheapest(victims_, goal, scope_, cutoff_, search_.used());
    return cover.picks &&
           std::ranges::all_of(*cover.picks, [&](PodRef pod) { return victims_.Take(pod, scope_); });
  }

  // Works out what the solution really costs, and keeps it if it is the best.
  Fork Realize(const Relaxation::Solution& solution) {
    const VictimSet::Mark mark = victims_.mark();
    const Relaxation::Option* culprit = nullptr;
    CostKey widest_gap = 0;
    bool allowed = true;
    for (const Relaxation::Option* option : solution.options) {
      const CostKey expected = victims_.cost_sum().key + option->result.cost_sum.key;
      allowed = TakePicks(option->node, option->result, scope_, victims_);
      if (!allowed || victims_.cost_sum().key > expected + widest_gap) {
        culprit = option;
        widest_gap = victims_.cost_sum().key - expected;
      }
      if (!allowed) break;
    }
    const bool cost_is_right = allowed && victims_.cost_sum().key <= solution.cost_sum.key;
    QuotaGoal goal;
    if (quota_ != nullptr) {
      std::vector<NodeId> targets;
      for (const Relaxation::Option* option : solution.options) targets.push_back(option->node);
      goal = GoalOn(std::move(targets));
    }
    const bool within_quota = StillShort(search_, goal, victims_.taken()).empty();
    const bool covered = allowed && (within_quota || CoverQuota(goal));
    std::optional<Breach> breach = covered ? BreachOf(solution) : std::nullopt;
    const bool valid = covered && !breach;
    const CostSum cost_sum = victims_.cost_sum();
    if (valid && cutoff_.Admits(cost_sum.key) && (!result_.best || cost_sum < best_)) Keep(solution);
    victims_.Undo(mark);
    if (cost_is_right && !within_quota) return ForkForQuota(goal);
    if (cost_is_right) return breach ? ForkForRules(solution, *std::move(breach)) : Fork{};
    const auto ties = [&](int32_t i) { return TiesOf({culprit->node, i}); };
    return {.pod = PodRef{culprit->node, std::ranges::max(culprit->result.picks, {}, ties)}};
  }

  void Keep(const Relaxation::Solution& solution) {
    CandidatePlan& candidate = result_.best.emplace(CandidatePlan{.horizon = horizon_});
    for (const Relaxation::Option* option : solution.options) {
      candidate.node_plans.push_back(
          {option->node, knapsack_.ClassesOf(option->pattern), option->result.cards});
    }
    candidate.SetVictims(victims_);
    best_ = victims_.cost_sum();
    cutoff_ = {best_.key};
  }

  // How much hangs on a pod beyond its node.
  CostKey TiesOf(PodRef pod) {
    const Resident& resident = victims_.resident(pod);
    CostKey ties = resident.budgets.empty() ? 0 : 1;
    ForEachLosingAccount(resident.quota_use.team, search_.request(), [&](int32_t, int64_t) { ties = 1; });
    for (const GroupRef& ref : resident.group_refs) {
      const GroupState& group = *search_.view().groups[ref.group];
      if (group.nodes.size() > 1 || !group.linked.empty()) ties += victims_.WholeCost(ref.group);
    }
    return ties;
  }

  bool SameResident(PodRef first, PodRef second) const {
    const Resident& a = victims_.resident(first);
    const Resident& b = victims_.resident(second);
    return victims_.KeyOf(a) == victims_.KeyOf(b) && a.cards == b.cards && a.scalars == b.scalars &&
           a.leaving == b.leaving && a.budgets == b.budgets && a.group_refs == b.group_refs &&
           a.quota_use.team == b.quota_use.team && victims_.StateOf(first) == victims_.StateOf(second) &&
           search_.MayEvict(a) == search_.MayEvict(b) && a.pod->requests == b.pod->requests &&
           (search_.rules() == nullptr || search_.rules()->book().Alike(first, second));
  }

  static bool AlikeInDevices(const MemberClass& member_class, const NodeState& a, const NodeState& b) {
    const MemberClaims* claims = member_class.claims.get();
    if (claims == nullptr) return true;
    const auto shared = [](const Holding& holding) { return holding.fixed || holding.residents.size() > 1; };
    const auto part = [](const CardResident& user) { return std::pair(user.resident, user.load.memory); };
    return !claims->joins() && &claims->On(a) == &claims->On(b) &&
           a.first_counter_user == b.first_counter_user &&
           std::ranges::equal(a.counter_users, b.counter_users, {}, part, part) &&
           std::ranges::none_of(a.dra.holdings, shared) && std::ranges::none_of(b.dra.holdings, shared);
  }

  // Whether trading the two nodes, pod for pod, changes nothing about the problem.
  bool Alike(NodeId first, NodeId second) const {
    const NodeState& a = search_.node(first);
    const NodeState& b = search_.node(second);
    if (a.fullness != b.fullness || a.residents.size() != b.residents.size() || a.later != b.later ||
        a.capacity != b.capacity || a.dialect != b.dialect || a.memory_unit != b.memory_unit ||
        a.node->allocatable.extended != b.node->allocatable.extended ||
        !std::ranges::equal(a.gpus->cards, b.gpus->cards, SameCard) || a.counter_uses != b.counter_uses ||
        a.first_counter_use != b.first_counter_use || a.gpus->counted != b.gpus->counted ||
        !std::ranges::equal(a.card_residents, b.card_residents, {}, &CardResident::load,
                            &CardResident::load)) {
      return false;
    }
    for (const NodeState* node : {&a, &b}) {
      if (node->any_leaving || node->any_partitions || !node->holds.empty() || quota_ != nullptr)
        return false;
    }
    if (search_.rules() != nullptr &&
        (relaxation_.any_restricted() || !search_.rules()->book().Alike(first, second)))
      return false;
    for (const MemberClass& member_class : search_.classes()) {
      const MemberClass* const alone[] = {&member_class};
      const Cause cause = member_class.Admit(first, a);
      if (cause != member_class.Admit(second, b)) return false;
      if (cause != Cause::kFits) continue;
      if (member_class.On(a) != member_class.On(b) || !AlikeInDevices(member_class, a, b)) return false;
      if (member_class.On(a) != nullptr && member_class.On(a)->in_pairs &&
          !std::ranges::equal(a.gpus->cards, b.gpus->cards, {}, &Card::index, &Card::index))
        return false;
      if (member_class.On(a) != nullptr && member_class.AllowedCards(a) != member_class.AllowedCards(b))
        return false;
      for (const NodeState* node : {&a, &b}) {
        if (search_.ObstaclesOn(*node, alone, horizon_).cause != Cause::kFits) return false;
      }
    }
    search_.Spend(std::ssize(a.residents) / 2);
    for (int32_t i = 0; i < std::ssize(a.residents); ++i) {
      if (!SameResident({first, i}, {second, i})) return false;
    }
    return true;
  }

  // The pod, and the pods in its place on like nodes. A plan that takes one of those has a twin that takes
  // this one.
  std::vector<PodRef> Counterparts(PodRef pod) const {
    const Resident& resident = victims_.resident(pod);
    const std::vector<NodeId>& nodes = resident.group_refs.empty()
                                           ? relaxation_.nodes()
                                           : search_.view().groups[resident.group_refs.front().group]->nodes;
    search_.Spend(std::ssize(nodes) / 4);
    std::vector<PodRef> pods = {pod};
    for (const NodeId node : nodes) {
      if (node != pod.node && Alike(pod.node, node)) pods.push_back({node, pod.resident});
    }
    return pods;
  }

  // Whether the part of the tree that is done says that all of it would take many times the steps that there
  // are. The solver then does better with the time.
  bool Hopeless() const {
    constexpr int64_t kStepsToTell = 20'000;
    if (!SolverCanTakeOver(search_, quota_) || !forked_at_) return false;
    const int64_t spent = search_.used() - *forked_at_;
    return spent > kStepsToTell && static_cast<double>(spent) > 8 * done_ * static_cast<double>(steps_);
  }

  void Branch(int depth) {
    if (depth > 0 && !forked_at_) forked_at_ = search_.used();
    if (Hopeless()) deadline_ = 0;
    if (search_.used() > deadline_ || depth > kMaxDepth) {
      result_.proven = false;
      return;
    }
    const double done = done_ + std::ldexp(1.0, -depth);
    Explore(depth);
    done_ = done;
  }

  void Explore(int depth) {
    const CostKey with_quota = BoundWithQuota();
    if (with_quota == kNoKey || !cutoff_.Admits(with_quota)) return;
    const std::optional<Relaxation::Solution> solution = relaxation_.Solve(cutoff_, deadline_);
    if (!solution) return;
    const CostKey bound = std::max(solution->cost_sum.key, with_quota);
    if (depth == 0 && relaxation_.exact()) bound_ = bound;
    const Fork fork = cutoff_.Admits(bound) ? Realize(*solution) : Fork{};
    if (bound >= cutoff_.key) return;
    if (fork.node) BranchOnNode(*fork.node, depth);
    if (fork.option != nullptr) BranchOnOption(*fork.option, depth);
    if (fork.pod) BranchOnPod(*fork.pod, bound, depth);
  }

  // The fixed victims with the least that the quota adds to them; kNoKey if nothing would do.
  CostKey BoundWithQuota() {
    if (quota_ == nullptr) return 0;
    const std::optional<Sums> more = quota_->Bound(victims_, GoalOn(relaxation_.OpenNodes()), scope_);
    return more ? victims_.cost_sum().key + victims_.scale().KeyOf(*more) : kNoKey;
  }

  void BranchOnNode(NodeId node, int depth) {
    const size_t checkpoint = relaxation_.checkpoint();
    const std::optional<bool> before = relaxation_.Fix(node, std::nullopt);
    for (const bool is_target : {true, false}) {
      relaxation_.Fix(node, is_target);
      Branch(depth + 1);
      relaxation_.Rewind(checkpoint);
    }
    relaxation_.Fix(node, before);
  }

  void BranchOnOption(const Relaxation::Option& option, int depth) {
    const size_t checkpoint = relaxation_.checkpoint();
    const auto branch_without = [&](const std::vector<const Relaxation::Option*>& options) {
      relaxation_.Ban(options, true);
      Branch(depth + 1);
      relaxation_.Rewind(checkpoint);
      relaxation_.Ban(options, false);
    };
    const std::optional<bool> before = relaxation_.Fix(option.node, true);
    branch_without(relaxation_.RivalsOf(option));
    relaxation_.Fix(option.node, before);
    branch_without({&option});
  }

  void BranchOnPod(PodRef pod, CostKey bound, int depth) {
    const size_t checkpoint = relaxation_.checkpoint();
    const VictimSet::Mark mark = victims_.mark();
    if (victims_.Take(pod, scope_) && victims_.cost_sum().key < cutoff_.key) {
      relaxation_.NoteTaken(mark);
      Branch(depth + 1);
      relaxation_.Rewind(checkpoint);
    }
    victims_.Undo(mark);
    if (bound >= cutoff_.key) return;
    if (search_.used() > deadline_) {
      result_.proven = false;
      return;
    }

    const std::vector<PodRef> kept = Counterparts(pod);
    for (const PodRef other : kept) victims_.Forbid(other, true);
    Branch(depth + 1);
    relaxation_.Rewind(checkpoint);
    for (const PodRef other : kept) victims_.Forbid(other, false);
  }

  SearchContext& search_;
  VictimSet& victims_;
  QuotaCover* const quota_;
  const GangKnapsack& knapsack_;
  const Horizon horizon_;
  const Scope scope_;
  Cutoff cutoff_;
  const int64_t steps_;
  int64_t deadline_;
  std::optional<int64_t> forked_at_;  // The steps that were used at the first fork.
  double done_ = 0;                   // Of the tree, where each fork halves a branch.
  Relaxation relaxation_;
  CostKey bound_ = 0;
  CostSum best_;
  SearchResult result_{.proven = true};
};

}  // namespace

SearchResult BranchOnVictims(SearchContext& search, VictimSet& victims, QuotaCover* quota,
                             const GangKnapsack& knapsack, Horizon horizon, int64_t ceiling, Cutoff cutoff,
                             int64_t steps) {
  return Brancher(search, victims, quota, knapsack, horizon, ceiling, cutoff, steps).Run();
}

}  // namespace cardroom
