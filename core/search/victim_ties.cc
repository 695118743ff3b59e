#include "core/search/victim_ties.h"

#include <algorithm>
#include <tuple>

namespace cardroom {

VictimTies::VictimTies(SearchContext& search, VictimSet& victims, const ProgramGoal& goal,
                       LinearProgram& program)
    : search_(search),
      victims_(victims),
      goal_(goal),
      scope_{.ceiling = goal.ceiling, .most = kOneViolation * (goal.most_violations + 1) - 1},
      program_(program),
      group_of_(search.view().groups.size()),
      budget_rows_(search.view().budgets.size(), -1),
      team_rows_(victims.team_losses().lost().size(), -1) {
  if (goal.most_violations > 0 && goal.criterion != Criterion::kBudgetViolations)
    violations_row_ = Note(program.AddRow(static_cast<double>(goal.most_violations)));
  if (goal.most_victims) victims_row_ = Note(program.AddRow(static_cast<double>(*goal.most_victims)));
}

bool VictimTies::CannotSpare(const GroupRef& ref) const {
  bool none = false;
  ForEachBit(ref.quorums,
             [&](int quorum) { none = none || search_.view().groups[ref.group]->spare[quorum] <= 0; });
  return none;
}

const GroupRef& VictimTies::HomeOf(const Resident& resident) const {
  const auto* rigid =
      std::ranges::find_if(resident.group_refs, [&](const GroupRef& ref) { return CannotSpare(ref); });
  return rigid == resident.group_refs.end() ? resident.group_refs.front() : *rigid;
}

void VictimTies::AddTo(Burden& burden, const Resident& resident) const {
  auto budgets = resident.budgets;
  std::ranges::sort(budgets, {}, [&](BudgetId id) {
    return std::tie(search_.view().budgets[id]->allowed, search_.view().budgets[id]->name);
  });
  // One victim may mend several budgets by staying, so their excesses do not add up.
  if (!budgets.empty() && goal_.most_violations > 0) budgets.resize(1);
  for (const BudgetId id : budgets) {
    auto* use = std::ranges::find(burden.budgets, id, &std::pair<BudgetId, double>::first);
    if (use == burden.budgets.end()) use = &burden.budgets.emplace_back(id, 0);
    // What these pods take beyond the budget by themselves counts apart, or a part of them would seem to be
    // free.
    const bool beyond = goal_.most_violations > 0 && use->second >= search_.view().budgets[id]->allowed;
    ++(beyond ? burden.violations : use->second);
  }
  ForEachLosingAccount(resident.quota_use.team, search_.request(), [&](int32_t account, int64_t surplus) {
    auto* use = std::ranges::find(burden.teams, account, &std::pair<int32_t, double>::first);
    if (use == burden.teams.end()) use = &burden.teams.emplace_back(account, 0);
    use->second += static_cast<double>(resident.quota_use.team.amount()) / static_cast<double>(surplus);
  });
  burden.victims += 1;
  if (goal_.criterion == Criterion::kLostWork) {
    burden.cost += static_cast<double>(search_.scale().SumsOf(resident).work) / goal_.unit;
  } else {
    burden.cost = goal_.criterion == Criterion::kVictims ? burden.victims : burden.violations;
  }
}

VictimTies::Group& VictimTies::GroupAt(GroupId id) {
  if (group_of_[id] != nullptr) return *group_of_[id];
  Group& group = *(group_of_[id] = &groups_.emplace_back(Group{id}));
  group.quorum_rows.assign(search_.view().groups[id]->spare.size(), -1);
  group.breakable = victims_.TakeGroup(id, scope_) && victims_.cost_sum().key <= scope_.most;
  if (group.breakable) {
    for (const PodRef pod : victims_.taken()) {
      if (HomeOf(victims_.resident(pod)).group == id) AddTo(group.whole, victims_.resident(pod));
    }
    group.entailed.assign(victims_.broken().begin() + 1, victims_.broken().end());
  }
  victims_.Undo({});
  return group;
}

bool VictimTies::MayGo(PodRef pod) {
  if (!victims_.Available(pod, scope_)) return false;
  const Resident& resident = victims_.resident(pod);
  return resident.group_refs.empty() || !CannotSpare(HomeOf(resident)) ||
         GroupAt(HomeOf(resident).group).breakable;
}

int VictimTies::Enlist(PodRef pod) {
  const Resident& resident = victims_.resident(pod);
  Candidate candidate;
  if (!resident.group_refs.empty()) {
    const GroupRef& ref = HomeOf(resident);
    candidate = {.home = &GroupAt(ref.group), .breaks_home = CannotSpare(ref), .quorums = ref.quorums};
    ++candidate.home->unlinked;
  }
  if (!candidate.breaks_home) AddTo(candidate.own, resident);
  candidates_.push_back(std::move(candidate));
  return static_cast<int>(candidates_.size()) - 1;
}

int VictimTies::BudgetRow(BudgetId budget) {
  int& row = budget_rows_[budget];
  if (row >= 0) return row;
  row = Note(program_.AddRow(search_.view().budgets[budget]->allowed));
  if (goal_.most_violations == 0) return row;
  LinearProgram::Terms excess = {{row, -1}};
  if (violations_row_ >= 0) excess.push_back({violations_row_});
  Note(
      program_.AddVariable(violations_row_ >= 0 ? 0 : 1, static_cast<double>(goal_.most_violations), excess));
  return row;
}

void VictimTies::Charge(const Burden& burden, LinearProgram::Terms& rows) {
  const auto add = [&](int row, double amount) {
    if (row < 0 || amount == 0) return;
    auto* term = std::ranges::find(rows, row, &LinearProgram::Term::id);
    (term == rows.end() ? rows.emplace_back(LinearProgram::Term{row, 0}) : *term).factor += amount;
  };
  add(violations_row_, burden.violations);
  add(victims_row_, burden.victims);
  for (const auto& [budget, count] : burden.budgets) {
    if (count > 0) add(BudgetRow(budget), count);
  }
  for (const auto& [account, part] : burden.teams) {
    if (team_rows_[account] < 0) team_rows_[account] = Note(program_.AddRow(1));
    add(team_rows_[account], part);
  }
}

double VictimTies::PriceOf(const Burden& burden) const {
  const auto price = [&](int row) { return row < 0 ? 0 : program_.Price(row); };
  double sum =
      burden.cost + burden.violations * price(violations_row_) + burden.victims * price(victims_row_);
  for (const auto& [budget, count] : burden.budgets) sum += count * price(budget_rows_[budget]);
  for (const auto& [account, part] : burden.teams) sum += part * price(team_rows_[account]);
  return sum;
}

// For a group that can be broken.
int VictimTies::BreakVariable(Group& group) {
  if (group.variable >= 0) return group.variable;
  LinearProgram::Terms rows;
  Charge(group.whole, rows);
  group.variable = breaks_.emplace_back(Note(program_.AddVariable(group.whole.cost, 1, std::move(rows))));
  for (const GroupId id : group.entailed) {
    if (Group& other = GroupAt(id); other.breakable)
      Note(program_.AddRow(0, {{group.variable}, {BreakVariable(other), -1}}));
  }
  return group.variable;
}

// No more members go singly than the quorum can spare, and none if the group is broken.
int VictimTies::QuorumRow(Group& group, int quorum) {
  if (group.quorum_rows[quorum] >= 0) return group.quorum_rows[quorum];
  constexpr int32_t kMoreThanAnyPlan = 100'000;
  const double spare = std::min(search_.view().groups[group.id]->spare[quorum], kMoreThanAnyPlan);
  LinearProgram::Terms broken;
  if (group.breakable) broken.push_back({BreakVariable(group), spare});
  return group.quorum_rows[quorum] = Note(program_.AddRow(spare, broken));
}

int VictimTies::LinkRow(Candidate& candidate) {
  if (candidate.link_row >= 0) return candidate.link_row;
  Group& home = *candidate.home;
  LinearProgram::Terms ways;
  if (home.breakable) ways.push_back({BreakVariable(home), -1});
  if (!candidate.breaks_home) {
    LinearProgram::Terms rows;
    Charge(candidate.own, rows);
    ForEachBit(candidate.quorums, [&](int quorum) { rows.push_back({QuorumRow(home, quorum)}); });
    ways.push_back({Note(program_.AddVariable(candidate.own.cost, 1, std::move(rows))), -1});
  }
  --home.unlinked;
  return candidate.link_row = Note(program_.AddRow(0, ways));
}

double VictimTies::Pick(int pod, LinearProgram::Terms& rows) {
  Candidate& candidate = candidates_[pod];
  if (candidate.home == nullptr) {
    Charge(candidate.own, rows);
    return candidate.own.cost;
  }
  rows.push_back({LinkRow(candidate)});
  return 0;
}

void VictimTies::UpdatePrices() {
  for (Group& group : groups_) {
    const bool made = group.variable >= 0;
    if (!group.breakable || (made && program_.upper(group.variable) == 0)) {
      group.part = LinearProgram::kInfinity;
    } else if (group.unlinked == 0 || (made && program_.lower(group.variable) > 0)) {
      group.part = 0;
    } else {
      group.part =
          std::max(made ? program_.PricedCost(group.variable) : PriceOf(group.whole), 0.0) / group.unlinked;
    }
  }
  search_.Spend(std::ssize(groups_) / 16);
}

double VictimTies::Price(int pod) const {
  const Candidate& candidate = candidates_[pod];
  if (candidate.home == nullptr) return PriceOf(candidate.own);
  const Group& home = *candidate.home;
  if (candidate.breaks_home && (candidate.link_row < 0 || home.part == LinearProgram::kInfinity))
    return home.part;
  if (candidate.link_row >= 0) return program_.Price(candidate.link_row);
  double singly = PriceOf(candidate.own);
  ForEachBit(candidate.quorums, [&](int quorum) {
    if (home.quorum_rows[quorum] >= 0) singly += program_.Price(home.quorum_rows[quorum]);
  });
  return std::min(singly, home.part);
}

double VictimTies::DualTerms() const {
  double sum = 0;
  for (const int id : made_) sum += program_.DualTerm(id);
  search_.Spend(std::ssize(made_) / 32);
  return sum;
}

}  // namespace cardroom
