#include "core/search/linear_program.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace cardroom {
namespace {

constexpr double kZero = 1e-11;
constexpr double kSmallestPivot = 1e-7;
constexpr double kLeeway = 1e-7;  // Beyond a bound.
constexpr int64_t kCellsInAStep = 300;
constexpr int64_t kCellsForALine = 3;  // To read down a column takes longer than to read along a line.

// Costs that differ a little keep the method from going round in circles.
double Nudge(int id) {
  return 1e-8 * (1 + static_cast<double>(static_cast<uint32_t>(id) * 2654435761U >> 22) / 256);
}

}  // namespace

int LinearProgram::AddRow(double limit, const Terms& variables, double most_slack) {
  const int id = static_cast<int>(entries_.size());
  Entry row{.upper = most_slack,
            .value = limit,
            .line = static_cast<int>(basic_.size()),
            .is_row = true,
            .limit = limit};
  std::vector<double> line(width_);
  for (const auto& [variable, factor] : variables) {
    Entry& entry = entries_[variable];
    entry.rows.push_back({id, factor});
    row.value -= factor * entry.value;
    if (entry.line < 0) line[entry.column] -= factor;
    for (size_t i = 0; entry.line >= 0 && i < nonbasic_.size(); ++i)
      line[i] -= factor * lines_[entry.line][i];
  }
  double norm = 1;
  for (size_t i = 0; !variables.empty() && i < nonbasic_.size(); ++i) norm += line[i] * line[i];
  work_ += static_cast<int64_t>(width_ * (1 + variables.size()));
  entries_.push_back(std::move(row));
  basic_.push_back(id);
  lines_.push_back(std::move(line));
  norms_.push_back(norm);
  return id;
}

int LinearProgram::AddVariable(double cost, double upper, Terms rows) {
  const int id = static_cast<int>(entries_.size());
  const size_t column = nonbasic_.size();
  if (column == width_) {
    width_ += width_ / 2 + 64;
    for (std::vector<double>& line : lines_) line.resize(width_);
    work_ += cells();
  }
  const auto add = [&](size_t line, double amount) {
    double& cell = lines_[line][column];
    norms_[line] += amount * (2 * cell + amount);
    cell += amount;
  };
  double reduced = cost + Nudge(id);
  for (const auto& [row, factor] : rows) {
    const Entry& slack = entries_[row];
    if (slack.line >= 0) {
      add(slack.line, -factor);
      continue;
    }
    reduced += factor * reduced_[slack.column];
    for (size_t line = 0; line < lines_.size(); ++line) {
      if (const double cell = lines_[line][slack.column]; cell != 0) add(line, factor * cell);
    }
    work_ += kCellsForALine * std::ssize(lines_);
  }
  entries_.push_back(
      {.upper = upper, .column = static_cast<int>(column), .cost = cost, .rows = std::move(rows)});
  nonbasic_.push_back(id);
  reduced_.push_back(reduced);
  return id;
}

void LinearProgram::SetBounds(int id, double lower, double upper) {
  entries_[id].lower = lower;
  entries_[id].upper = upper;
}

int64_t LinearProgram::TakeSteps() { return std::exchange(work_, work_ % kCellsInAStep) / kCellsInAStep; }

void LinearProgram::Move(int column, double to) {
  const double by = to - std::exchange(entries_[nonbasic_[column]].value, to);
  if (by == 0) return;
  for (size_t line = 0; line < lines_.size(); ++line) {
    if (const double cell = lines_[line][column]; cell != 0) entries_[basic_[line]].value += cell * by;
  }
  cost_ += reduced_[column] * by;
  work_ += kCellsForALine * std::ssize(lines_);
}

// The one that is the farthest beyond its bounds, for its norm. -1 if none is.
int LinearProgram::LineToLeave() {
  int worst = -1;
  double worst_score = 0;
  for (int line = 0; line < std::ssize(basic_); ++line) {
    const Entry& entry = entries_[basic_[line]];
    const double beyond = std::max(entry.lower - entry.value, entry.value - entry.upper);
    if (beyond <= kLeeway || beyond * beyond <= worst_score * norms_[line]) continue;
    worst = line;
    worst_score = beyond * beyond / std::max(norms_[line], 1.0);
  }
  work_ += kCellsForALine * std::ssize(basic_);
  return worst;
}

// Lists the columns that can move the line's entry in the direction of `sign`, the first to be reached first.
void LinearProgram::FindBreakpoints(int line, double sign) {
  breakpoints_.clear();
  const std::vector<double>& cells = lines_[line];
  for (int column = 0; column < std::ssize(nonbasic_); ++column) {
    const double cell = sign * cells[column];
    if (std::abs(cell) < kSmallestPivot) continue;
    const Entry& entry = entries_[nonbasic_[column]];
    if (cell > 0 ? entry.value < entry.upper : entry.value > entry.lower)
      breakpoints_.push_back({std::max(reduced_[column] / cell, 0.0), std::abs(cell), column});
  }
  std::ranges::sort(breakpoints_, {},
                    [](const Breakpoint& at) { return std::tuple(at.step, -at.size, at.column); });
  work_ += std::ssize(nonbasic_) + 20 * std::ssize(breakpoints_);
}

// The line's entry goes to `bound`, and trades places with the column's.
void LinearProgram::Pivot(int line, int column, double bound) {
  std::vector<double>& cells = lines_[line];
  const double inverse = 1 / std::exchange(cells[column], -1);
  Entry& leaving = entries_[basic_[line]];
  Entry& entering = entries_[nonbasic_[column]];
  const double by = (bound - std::exchange(leaving.value, bound)) * inverse;
  entering.value += by;
  cost_ += reduced_[column] * by;

  nonzero_.clear();
  norms_[line] = 1;
  for (int i = 0; i < std::ssize(nonbasic_); ++i) {
    if (cells[i] == 0) continue;
    nonzero_.push_back({i, cells[i] *= -inverse});
    norms_[line] += cells[i] * cells[i];
  }
  // Returns how much the sum of the squares has risen.
  const auto substitute = [&](double* other) {
    const double factor = std::exchange(other[column], 0);
    double rise = -factor * factor;
    for (const auto& [i, cell] : nonzero_) {
      const double sum = other[i] + factor * cell;
      rise += sum * sum - other[i] * other[i];
      other[i] = std::abs(sum) < kZero ? 0 : sum;
    }
    work_ += std::ssize(nonzero_);
    return rise;
  };
  substitute(reduced_.data());
  for (int other = 0; other < std::ssize(lines_); ++other) {
    if (other == line || lines_[other][column] == 0) continue;
    entries_[basic_[other]].value += lines_[other][column] * by;
    norms_[other] += substitute(lines_[other].data());
  }
  work_ += std::ssize(nonbasic_) + kCellsForALine * std::ssize(lines_);
  std::swap(leaving.line, entering.line);
  std::swap(leaving.column, entering.column);
  std::swap(basic_[line], nonbasic_[column]);
}

// With a line, the prices are those after a step along it, which need not end at a breakpoint.
void LinearProgram::SetPrices(int line, double step) {
  for (Entry& entry : entries_) {
    if (!entry.is_row) continue;
    double price = entry.line == line ? step : 0;
    if (entry.line < 0) price = reduced_[entry.column] - (line < 0 ? 0 : step * lines_[line][entry.column]);
    entry.price = std::max(price, 0.0);
  }
  work_ += 2 * std::ssize(entries_);
}

LinearProgram::Result LinearProgram::Solve(double too_much, int64_t steps) {
  for (int column = 0; column < std::ssize(nonbasic_); ++column) {
    const Entry& entry = entries_[nonbasic_[column]];
    const bool stays_up = entry.value == entry.upper && reduced_[column] <= kZero;
    Move(column,
         entry.upper < kInfinity && (stays_up || reduced_[column] < -kZero) ? entry.upper : entry.lower);
  }
  for (const int64_t deadline = work_ + steps * kCellsInAStep; work_ <= deadline;) {
    const int line = LineToLeave();
    if (line < 0 || cost_ > too_much) {
      SetPrices();
      return cost_ > too_much ? Result::kTooCostly : Result::kOptimal;
    }
    const Entry& leaving = entries_[basic_[line]];
    const double bound = std::clamp(leaving.value, leaving.lower, leaving.upper);
    const double sign = bound > leaving.value ? 1 : -1;
    FindBreakpoints(line, sign);

    // A column that cannot make up for all that is lacking goes to its other bound instead of entering.
    double lacking = std::abs(bound - leaving.value);
    auto enters = breakpoints_.begin();
    for (; enters != breakpoints_.end(); ++enters) {
      const Entry& entry = entries_[nonbasic_[enters->column]];
      const double most = enters->size * (entry.upper - entry.lower);
      if (most >= lacking - kLeeway) break;
      lacking -= most;
    }
    if (enters == breakpoints_.end()) {
      const double last = breakpoints_.empty() ? 0 : breakpoints_.back().step;
      SetPrices(line, sign * (last + (too_much - cost_) / lacking));
      return Result::kTooCostly;
    }
    for (auto passed = breakpoints_.begin(); passed != enters; ++passed) {
      const Entry& entry = entries_[nonbasic_[passed->column]];
      Move(passed->column, entry.value == entry.lower ? entry.upper : entry.lower);
    }
    Pivot(line, enters->column, bound);
  }
  return Result::kOutOfSteps;
}

double LinearProgram::PricedCost(int variable) const {
  double cost = entries_[variable].cost;
  for (const auto& [row, factor] : entries_[variable].rows) cost += factor * Price(row);
  return cost;
}

double LinearProgram::DualTerm(int id) const {
  const Entry& entry = entries_[id];
  if (entry.is_row) return -entry.price * entry.limit;
  const double cost = PricedCost(id);
  return cost * (cost < 0 ? entry.upper : entry.lower);
}

}  // namespace cardroom
