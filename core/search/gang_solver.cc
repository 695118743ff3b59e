#include "core/search/gang_solver.h"

#include <algorithm>
#include <cmath>
#include <queue>

#include "core/search/gang_greedy.h"
#include "core/search/gang_program.h"

namespace cardroom {
namespace {

constexpr double kCloseEnough = 1e-3;  // Of the lost work.
constexpr double kRounding = 1e-3;     // What a bound may be off by, in the program's units.

int64_t ValueOf(const Cost& cost, Criterion criterion) {
  if (criterion == Criterion::kBudgetViolations) return cost.budget_violations;
  return criterion == Criterion::kVictims ? cost.victims : cost.lost_work;
}

// Looks for the plan with the least of one criterion, up to `most`.
class BranchAndPrice {
 public:
  BranchAndPrice(SearchContext& search, VictimSet& victims, QuotaCover* quota, const ProgramGoal& goal,
                 int64_t most, std::optional<CandidatePlan>& best)
      : search_(search),
        victims_(victims),
        quota_(quota),
        goal_(goal),
        most_(most),
        best_(best),
        program_(search, victims, goal) {}

  // Stops at a plan that has no more than `enough`. Returns a bound on every plan of the goal.
  int64_t Run(int64_t enough) {
    enough_ = enough;
    open_.push({});
    while (!open_.empty() && search_.left() > 0 && most_ >= enough) {
      Branch branch = open_.top();
      open_.pop();
      Plunge(branch);
      bound_ = std::min(bound_, branch.bound);
    }
    for (; !open_.empty(); open_.pop()) bound_ = std::min(bound_, open_.top().bound);
    return std::min(most_ + 1, static_cast<int64_t>(
                                   std::ceil(std::clamp((bound_ - kRounding) * goal_.unit, 0.0, 0x1p60))));
  }

 private:
  struct Branch {
    double estimate = 0;  // The cost of its parent, with the columns that there were.
    double bound = 0;
    std::vector<GangProgram::Choice> choices;

    bool operator>(const Branch& other) const {
      return std::pair(estimate, other.choices.size()) > std::pair(other.estimate, choices.size());
    }
  };

  // A branch that costs more has no plan of interest.
  double Cutoff() const {
    const double most = static_cast<double>(most_) / goal_.unit;
    return goal_.criterion == Criterion::kLostWork ? most * (1 - kCloseEnough) : most + 2 * kRounding;
  }

  // Takes the likelier answer to each choice, and leaves the other for later, until the branch ends. Columns
  // are added only at its start and its end, since that takes longer than to solve.
  void Plunge(Branch& branch) {
    program_.Restrict(branch.choices);
    for (bool priced = false; branch.bound <= Cutoff();) {
      const std::optional<double> cost = program_.Solve(Cutoff());
      if (!cost) return;
      std::optional<GangProgram::Choice> choice;
      if (*cost <= Cutoff()) {
        choice = program_.OpenChoice();
        if (!choice) Realize();
        if (most_ < enough_) return;
        if (!choice && *cost <= Cutoff() && quota_ == nullptr) choice = program_.TiedPick();
      }
      // With few steps left, a plan from the columns that there are is better than none.
      if (!choice || (!priced && search_.left() > hurry_)) {
        const GangProgram::Pricing pricing = program_.AddColumns(Cutoff());
        branch.bound = std::max(branch.bound, pricing.bound);
        if (pricing.added) continue;
        if (!choice || branch.bound > Cutoff()) return;
        priced = true;
      }

      branch.choices.push_back(*choice);
      Branch other{*cost, branch.bound, branch.choices};
      other.choices.back().yes = !choice->yes;
      open_.push(std::move(other));
      program_.Restrict(branch.choices);
    }
  }

  // Works out what the program's solution really costs, and keeps it if it is the best.
  void Realize() {
    const std::vector<const GangProgram::Column*> chosen = program_.Chosen();
    CandidatePlan plan{.horizon = goal_.horizon};
    for (const GangProgram::Column* column : chosen) plan.node_plans.push_back(column->node_plan);
    if (!DropSpareMembers(search_, plan.node_plans)) return;
    const QuotaGoal quota_goal{search_.request().shortfall, TargetsOf(plan.node_plans)};
    const Scope scope{.ceiling = goal_.ceiling};
    bool allowed = std::ranges::all_of(chosen, [&](const GangProgram::Column* column) {
      const NodeId node = column->node_plan.node;
      return !std::ranges::binary_search(quota_goal.targets, node) ||
             TakePicks(node, {.picks = column->picks}, scope, victims_);
    });
    if (allowed && quota_ != nullptr) {
      const QuotaCover::Result cover = quota_->Cheapest(victims_, quota_goal, scope, {}, search_.used());
      allowed = cover.picks && TakePicks(0, {.other_picks = *cover.picks}, scope, victims_);
    }
    plan.SetVictims(victims_);
    victims_.Undo({});
    if (!allowed || !KeepRules(search_, plan.horizon, plan.node_plans, plan.victims)) return;
    if (plan.cost.budget_violations <= goal_.most_violations &&
        plan.cost.victims <= goal_.most_victims.value_or(plan.cost.victims))
      most_ = std::min(most_, ValueOf(plan.cost, goal_.criterion) - 1);
    if (!best_ || Better(plan, *best_, search_.view())) best_ = std::move(plan);
  }

  SearchContext& search_;
  VictimSet& victims_;
  QuotaCover* const quota_;
  const ProgramGoal& goal_;
  int64_t most_;
  int64_t enough_ = 0;
  std::optional<CandidatePlan>& best_;
  const int64_t hurry_ = search_.left() / 3;
  GangProgram program_;
  std::priority_queue<Branch, std::vector<Branch>, std::greater<>> open_;
  double bound_ = LinearProgram::kInfinity;  // Of the branches that have ended.
};

class Solver {
 public:
  Solver(SearchContext& search, VictimSet& victims, QuotaCover* quota, absl::Span<const int32_t> levels,
         SearchResult& found)
      : search_(search),
        victims_(victims),
        quota_(quota),
        levels_(levels),
        best_(found.best),
        bound_(found.bound),
        deadline_(search.used() + search.solver_steps()) {}

  // Returns false if it proves that there is no plan.
  bool Run() {
    if (!LowerViolations()) return false;
    if (!best_) return true;
    LowerCeiling();
    if (search_.request().settings.fewest_victims_first) Lower(Criterion::kVictims, &Cost::victims);
    Lower(Criterion::kLostWork, &Cost::lost_work);
    return true;
  }

 private:
  // It may use that part of the steps that are left.
  int64_t Solve(ProgramGoal goal, int64_t most, int64_t enough, double part) {
    if (const std::optional<int32_t>& limit = search_.request().rules.max_victims;
        limit && !goal.most_victims)
      goal.most_victims = *limit;
    search_.Renew(static_cast<int64_t>(part * static_cast<double>(deadline_ - search_.used())));
    return BranchAndPrice(search_, victims_, quota_, goal, most, best_).Run(enough);
  }

  int64_t PodsUnderBudgets() const {
    int64_t count = 0;
    for (const NodeId id : search_.view().index->order)
      count += std::ranges::count_if(search_.node(id).residents,
                                     [](const Resident& r) { return !r.budgets.empty(); });
    return count;
  }

  int32_t LowestPriority() const {
    int32_t lowest = levels_.front();
    for (const NodeId id : search_.view().index->order) {
      for (const int32_t priority : search_.node(id).priorities) lowest = std::min(lowest, priority);
    }
    return lowest;
  }

  bool LowerViolations() {
    if (best_ && best_->cost.budget_violations <= bound_.budget_violations) return true;
    int64_t most = 0;
    if (!search_.request().settings.hard_budgets)
      most = best_ ? best_->cost.budget_violations - 1 : PodsUnderBudgets();
    const int64_t least = Solve({.ceiling = levels_.back(), .most_violations = most}, most,
                                bound_.budget_violations, best_ ? 0.6 : 0.8);
    if (!best_ && least > most) return false;
    bound_ = std::max(bound_, search_.scale().BoundOf(kOneViolation * least, levels_.front()));
    return true;
  }

  // The level just below the plan's is tried first, since it has seldom a plan, and then no lower one has.
  void LowerCeiling() {
    const auto level_of = [&](int64_t priority) { return std::ranges::lower_bound(levels_, priority); };
    const auto* lowest =
        level_of(bound_.budget_violations == best_->cost.budget_violations ? bound_.ceiling() : kNoVictims);
    for (bool first = true; lowest < level_of(best_->cost.ceiling()); first = false) {
      const auto* above = level_of(best_->cost.ceiling());
      const auto* level = first ? above - 1 : lowest + (above - lowest) / 2;
      const int64_t most = best_->cost.budget_violations;
      const int64_t least = Solve({.ceiling = *level, .most_violations = most}, most, most, 0.4);
      if (best_->cost.ceiling() <= *level) continue;
      lowest = level + 1;
      if (least > most && bound_.budget_violations == most)
        bound_ = std::max(bound_, search_.scale().BoundOf(kOneViolation * most, *lowest));
    }
  }

  // Among the plans that equal the best on the criteria before this one.
  void Lower(Criterion criterion, int64_t Cost::*field) {
    const Cost cost = best_->cost;
    const auto met = [&] {
      const std::optional<Criterion> open = FirstDifference(bound_, cost);
      const auto order = CriteriaInOrder(cost.fewest_victims_first);
      return !open || std::ranges::find(order, *open) >= std::ranges::find(order, criterion);
    }();
    if (static_cast<double>(cost.*field) * (1 - kCloseEnough) <= static_cast<double>(met ? bound_.*field : 0))
      return;
    const bool last = criterion == Criterion::kLostWork;
    ProgramGoal goal{
        .ceiling = cost.ceiling(), .most_violations = cost.budget_violations, .criterion = criterion};
    if (last && cost.fewest_victims_first) goal.most_victims = cost.victims;
    if (last) goal.unit = static_cast<double>(cost.lost_work) / 64;
    const int64_t least = Solve(goal, cost.*field - 1, 0, last ? 1 : 0.5);
    if (!met) return;
    const int64_t victims = last ? goal.most_victims.value_or(0) : least;
    const Sums sums{last ? least : 0, victims, victims * (LowestPriority() + kPriorityShift)};
    Cost raised = search_.scale().BoundOf(
        kOneViolation * cost.budget_violations + search_.scale().KeyOf(sums), cost.ceiling());
    bound_ = std::max(bound_, raised);
  }

  SearchContext& search_;
  VictimSet& victims_;
  QuotaCover* const quota_;
  const absl::Span<const int32_t> levels_;
  std::optional<CandidatePlan>& best_;
  Cost& bound_;
  const int64_t deadline_;
};

}  // namespace

bool SolverCanTakeOver(const SearchContext& search, const QuotaCover* quota) {
  return search.solver_steps() > 0 && quota == nullptr &&
         (search.rules() == nullptr || !search.rules()->spoiled_a_plan);
}

void SolveForRoom(SearchContext& search, Horizon horizon, SearchResult& found) {
  const int64_t left = search.left();
  search.Renew(search.solver_steps() / 4);
  VictimSet nobody(search);
  const ProgramGoal goal{.horizon = horizon};
  found.proven = BranchAndPrice(search, nobody, nullptr, goal, 0, found.best).Run(0) > 0;
  search.Renew(left);
}

void SolveForVictims(SearchContext& search, VictimSet& victims, QuotaCover* quota,
                     absl::Span<const int32_t> levels, SearchResult& found) {
  found.proven = !Solver(search, victims, quota, levels, found).Run();
}

}  // namespace cardroom
