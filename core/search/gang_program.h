// A gang's problem as a linear program whose columns are made as they are needed.
//
// A column is one node with some members and the victims that make room for them. Its rows say that a node
// has one column at most, that the members make up the gang's minimums, and what victim_ties.h says. The
// program's prices give each pod a price, at which the search on one node (priced_node.h, node_packer.h)
// finds the columns that would lower the cost. Any prices also give a bound on every plan, whichever columns
// have been made so far.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/search/candidate_plan.h"
#include "core/search/node_packer.h"
#include "core/search/priced_node.h"
#include "core/search/victim_ties.h"

namespace cardroom {

class GangProgram {
 public:
  // A question that a plan answers with yes or no, and a solution of the program perhaps with a part of each.
  struct Choice {
    enum class Kind : uint8_t {
      kBreaks,  // The group of the variable `what` is broken.
      kTakes,   // `host` takes at least `count` members of the class `what`.
      kPicks,   // `host` takes members for which its resident `what` must go.
    };
    Kind kind = Kind::kBreaks;
    int host = 0;
    int what = 0;
    int count = 0;
    bool yes = false;

    // What a column of its host says, unless it is about a group.
    bool AnswerOf(ClassSpan classes, absl::Span<const int32_t> picks) const;
  };

  // `victims` must be empty. Nothing in `goal` may change.
  GangProgram(SearchContext& search, VictimSet& victims, const ProgramGoal& goal);

  // From now on only plans that answer so count.
  void Restrict(const std::vector<Choice>& choices);
  // With the columns that it has. Returns the cost: infinity if that is far above `cutoff` or there is no
  // solution, and nothing if the steps ran out.
  std::optional<double> Solve(double cutoff);

  struct Pricing {
    double bound = 0;  // No plan that counts costs less.
    bool added = false;
  };
  // Call it after Solve. Adds some of the columns that would lower the cost, unless the bound passes
  // `cutoff`.
  Pricing AddColumns(double cutoff);

  // The rest are for a solution that Solve has just found.

  // What it leaves open, with the answer to try first. Nothing if it is a plan.
  std::optional<Choice> OpenChoice() const;
  // For a plan that costs more than it seemed to: whether to keep some victim that has a group or a budget.
  std::optional<Choice> TiedPick() const;
  struct Column {
    int variable = 0;
    int host = 0;
    NodePlan node_plan;
    absl::InlinedVector<int32_t, 8> picks;
  };
  std::vector<const Column*> Chosen() const;

 private:
  // A node that may take a member.
  struct Host {
    PricedNode priced;
    ClassList classes;      // Those that it admits.
    std::vector<int> pods;  // By resident: its number in `ties_`, or -1.
    bool packs = false;     // It has many fillings, or they are not listed.
    int row = -1;
    std::vector<Column> columns;
    std::vector<Choice> choices;
    // As of the last pricing.
    double sunk = 0;       // The price of the pods that it must pick.
    double incumbent = 0;  // The priced cost that a new column must beat.
  };
  // A filling that may be worth a column.
  struct Lead {
    double cost = 0;  // Priced: a bound, or what was found.
    int host = 0;
    int filling = 0;
  };

  void AddHost(NodeId id, ClassSpan classes);
  void ApplyChoices(Host& host);
  static std::vector<Choice> ChoicesOf(const Column& column, Choice::Kind kind);
  double PartOfYes(const Choice& choice) const;

  // In gang_pricing.cc.
  int64_t Ticks(double price) const;
  double WorthOf(ClassSpan classes) const;
  double PricedCost(const Host& host, ClassSpan classes, absl::Span<const int32_t> picks) const;
  void Reprice(Host& host);
  std::optional<Lead> LeadOf(int host, int filling) const;
  double HostTerms() const;
  Column ColumnOf(int host, Packing packing) const;
  Column ColumnOf(const Lead& lead) const;
  void AddColumn(Column column);
  std::vector<Wish> WishesOn(const Host& host) const;
  std::optional<Column> Pack(int host);
  std::vector<Column> PackSome();
  size_t ColumnsWanted() const;
  bool Promises(const Lead& lead) const;
  void UpdatePrices();
  std::vector<Lead> FindLeads(bool packed);
  std::optional<Lead> Follow(Lead lead);
  std::vector<Lead> BestOf(std::vector<Lead> leads);

  SearchContext& search_;
  const ProgramGoal& goal_;
  LinearProgram program_;
  VictimTies ties_;
  PricedSet priced_set_;
  double ticks_ = 1;  // In a cost of 1. Prices are whole ticks for the search on a node.
  std::vector<Host> hosts_;
  std::vector<int> used_hosts_;  // Those with a column.
  std::vector<int> class_rows_;
  std::vector<int> minimums_;  // The rows and variables that count the members.
  std::vector<Choice> choices_;
  bool all_listed_ = true;  // Every host has all of its fillings.
  int round_ = 0;           // Of pricing.
  size_t next_host_ = 0;    // To pack.
  std::vector<int64_t> prices_;
};

}  // namespace cardroom
