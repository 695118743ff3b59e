// A small linear program that grows while it is being solved: the least cost of bounded variables, under rows
// that each limit a sum from above.
//
// It is the dual simplex method on a dense tableau, so it goes on from its last answer after any change. Its
// work is counted in steps, and rounding errors cannot make DualTerm claim too much.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace cardroom {

class LinearProgram {
 public:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  // Rows and variables are numbered together. A row's number also stands for its slack: the limit less the
  // sum.
  struct Term {
    int id = 0;
    double factor = 1;
  };
  using Terms = absl::InlinedVector<Term, 4>;

  int AddRow(double limit, const Terms& variables = {}, double most_slack = kInfinity);
  // From 0 to `upper`, which is finite.
  int AddVariable(double cost, double upper, Terms rows = {});
  // A slack may be given an upper bound only if its row began with one.
  void SetBounds(int id, double lower, double upper);

  enum class Result : uint8_t {
    kOptimal,
    kTooCostly,  // The prices show that nothing costs `too_much` or less, or that there is no solution.
    kOutOfSteps,
  };
  Result Solve(double too_much, int64_t steps);
  // The steps taken since the last call.
  int64_t TakeSteps();

  // As of the last Solve.
  double cost() const { return cost_; }
  double Value(int id) const { return entries_[id].value; }
  // What a unit more of a row's limit would save. Never negative.
  double Price(int row) const { return entries_[row].price; }
  // A variable's cost, with what it takes of each row at that row's price.
  double PricedCost(int variable) const;
  // The sum of these over all rows and variables is a lower bound on the cost, whatever the prices are.
  double DualTerm(int id) const;

  double CostOf(int variable) const { return entries_[variable].cost; }
  double lower(int id) const { return entries_[id].lower; }
  double upper(int id) const { return entries_[id].upper; }
  int64_t cells() const { return std::ssize(basic_) * std::ssize(nonbasic_); }

 private:
  struct Entry {
    double lower = 0;
    double upper = 0;
    double value = 0;
    int line = -1;    // Of the tableau, if it is basic.
    int column = -1;  // If it is not.
    bool is_row = false;
    double limit = 0;  // These two are for a row,
    double price = 0;
    double cost = 0;  // and these for a variable.
    Terms rows;
  };
  // Where a column's reduced cost reaches 0.
  struct Breakpoint {
    double step = 0;
    double size = 0;  // Of its cell.
    int column = 0;
  };

  void Move(int column, double to);
  int LineToLeave();
  void FindBreakpoints(int line, double sign);
  void Pivot(int line, int column, double bound);
  void SetPrices(int line = -1, double step = 0);

  std::vector<Entry> entries_;
  std::vector<int> basic_;     // By line.
  std::vector<int> nonbasic_;  // By column.
  // How much the basic entry of each line, and the cost, rise with the entry of each column.
  std::vector<std::vector<double>> lines_;
  std::vector<double> reduced_;
  std::vector<double> norms_;  // By line: 1 and the sum of its squares.
  size_t width_ = 0;           // Of each line, with room for more columns.
  double cost_ = 0;
  int64_t work_ = 0;  // In cells.
  std::vector<Breakpoint> breakpoints_;
  std::vector<Term> nonzero_;
};

}  // namespace cardroom
