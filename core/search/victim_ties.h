// The rows and variables of a gang's linear program that tie victims to each other: groups, disruption
// budgets, guarantees, and the limits on a whole plan. They are made when a victim first needs them.
//
// A group has a variable for its being broken, which pays for all of its members. A member is picked only as
// far as its group is broken, or as it goes singly within what the group can spare. A pod of several groups
// is paid for in one, its home, and a pod under several budgets may count in one only. So no plan costs less
// than the program says, and nearly all cost just that.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "core/search/linear_program.h"
#include "core/search/victim_set.h"

namespace cardroom {

// Which plans count, and what is to be least.
struct ProgramGoal {
  Horizon horizon = Horizon::kTakeover;
  int64_t ceiling = kNoVictims;
  int64_t most_violations = 0;
  std::optional<int64_t> most_victims;
  Criterion criterion = Criterion::kBudgetViolations;  // Or kVictims, or kLostWork.
  double unit = 1;                                     // This much of it costs 1 in the program.
};

class VictimTies {
 public:
  // `victims` must be empty.
  VictimTies(SearchContext& search, VictimSet& victims, const ProgramGoal& goal, LinearProgram& program);

  bool MayGo(PodRef pod);
  // For a pod that may go. Returns the number by which the other calls know it.
  int Enlist(PodRef pod);

  // Adds what picking the pod entails to a variable that is about to be made. Returns its cost.
  double Pick(int pod, LinearProgram::Terms& rows);

  // Call it after the program is solved, and before Price.
  void UpdatePrices();
  // What picking the pod costs at the program's prices; infinity if it must not be picked. A pod that has no
  // row yet gets an even part of what its group's other members have left unpaid.
  double Price(int pod) const;
  // The sum of LinearProgram::DualTerm over what was made here.
  double DualTerms() const;

  // The variables of the groups.
  const std::vector<int>& breaks() const { return breaks_; }

 private:
  // What evicting some pods takes.
  struct Burden {
    double cost = 0;
    double violations = 0;  // That it has whatever else goes.
    double victims = 0;
    absl::InlinedVector<std::pair<BudgetId, double>, 1> budgets;
    absl::InlinedVector<std::pair<int32_t, double>, 1> teams;  // By account: the part of its surplus.
  };
  struct Group {
    GroupId id = 0;
    bool breakable = false;
    Burden whole;
    std::vector<GroupId> entailed;  // Those that break with it.
    int variable = -1;
    absl::InlinedVector<int, 2> quorum_rows;
    int unlinked = 0;  // Enlisted members that have no row.
    double part = 0;   // Their price for breaking it.
  };
  struct Candidate {
    Burden own;
    Group* home = nullptr;
    bool breaks_home = false;  // It cannot go singly.
    uint64_t quorums = 0;
    int link_row = -1;
  };

  const GroupRef& HomeOf(const Resident& resident) const;
  bool CannotSpare(const GroupRef& ref) const;
  void AddTo(Burden& burden, const Resident& resident) const;
  Group& GroupAt(GroupId id);
  double PriceOf(const Burden& burden) const;
  void Charge(const Burden& burden, LinearProgram::Terms& rows);
  int BudgetRow(BudgetId budget);
  int BreakVariable(Group& group);
  int QuorumRow(Group& group, int quorum);
  int LinkRow(Candidate& candidate);
  int Note(int id) { return made_.emplace_back(id); }

  SearchContext& search_;
  VictimSet& victims_;
  const ProgramGoal& goal_;
  const Scope scope_;
  LinearProgram& program_;
  std::vector<Candidate> candidates_;
  std::deque<Group> groups_;
  std::vector<Group*> group_of_;  // By GroupId.
  std::vector<int> budget_rows_;  // By BudgetId; -1 for none.
  std::vector<int> team_rows_;    // As View::team_use.
  int violations_row_ = -1;
  int victims_row_ = -1;
  std::vector<int> made_;
  std::vector<int> breaks_;
};

}  // namespace cardroom
