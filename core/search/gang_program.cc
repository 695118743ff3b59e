#include "core/search/gang_program.h"

#include <algorithm>

#include "core/search/bounds.h"

namespace cardroom {
namespace {

constexpr double kNearlyWhole = 1e-4;
constexpr double kLikely = 0.3;  // A choice that is this much of a yes is tried as one first.
// Of one node: with more than the first it is packed (node_packer.h), and with more than the second only
// that.
constexpr size_t kFewFillings = 32;
constexpr size_t kMostFillings = 256;

bool IsOpen(double part) { return part > kNearlyWhole && part < 1 - kNearlyWhole; }

}  // namespace

bool GangProgram::Choice::AnswerOf(ClassSpan classes, absl::Span<const int32_t> picks) const {
  if (kind == Kind::kPicks) return std::ranges::count(picks, what) > 0;
  return std::ranges::count(classes, what, &MemberClass::id) >= count;
}

GangProgram::GangProgram(SearchContext& search, VictimSet& victims, const ProgramGoal& goal)
    : search_(search), goal_(goal), ties_(search, victims, goal, program_) {
  for (const int32_t need : search.request().needs) minimums_.push_back(program_.AddRow(-need));
  ClassList classes;
  for (const MemberClass& member_class : search.classes()) {
    classes.push_back(&member_class);
    LinearProgram::Terms placed = {{class_rows_.emplace_back(program_.AddRow(0))}};
    for (const int32_t need : member_class.needs) placed.push_back({minimums_[need], -1});
    minimums_.push_back(program_.AddVariable(0, member_class.most, std::move(placed)));
  }
  const int64_t doubts = search.doubts();
  const int64_t kept = search.left() * 3 / 4;  // Listing must not use these steps.
  ForEachNode(search.view(), search.nodes(), [&](NodeId id) {
    if (search.left() < kept && classes.size() > 1) all_listed_ = false;
    if (search.left() > 0) AddHost(id, classes);
  });
  all_listed_ = all_listed_ && search.doubts() == doubts && search.left() > 0;
}

void GangProgram::AddHost(NodeId id, ClassSpan classes) {
  const NodeState& node = search_.node(id);
  Room room;
  const Room& standing = search_.RoomAt(node, goal_.horizon, room);
  if (std::ranges::none_of(classes, [&](const MemberClass* member_class) {
        return member_class->Admit(id, node) == Cause::kFits &&
               QuickCeiling(node, *member_class, standing, goal_.ceiling);
      }))
    return;
  room = standing;
  for (int32_t i = 0; i < std::ssize(node.residents); ++i) {
    if (ties_.MayGo({id, i})) node.Free(i, room);
  }
  search_.Spend(2 + std::ssize(node.residents) / 4);
  Host host{{id, std::move(room)}};
  std::ranges::copy_if(classes, std::back_inserter(host.classes), [&](const MemberClass* member_class) {
    return member_class->Admit(id, node) == Cause::kFits &&
           !search_.ObstaclesOn(node, {&member_class, 1}, goal_.horizon).fixed &&
           search_.RulesMayAllow(id, {&member_class, 1}, goal_.horizon, goal_.ceiling);
  });
  // Where one node has too many, the others are not worth the try.
  all_listed_ = all_listed_ && host.priced.ListFillings(search_, goal_.horizon, host.classes, kMostFillings);
  if (all_listed_ && host.priced.fillings().empty()) return;
  host.packs = !all_listed_ || host.priced.fillings().size() > kFewFillings;
  for (int32_t i = 0; i < std::ssize(node.residents); ++i)
    host.pods.push_back(ties_.MayGo({id, i}) ? ties_.Enlist({id, i}) : -1);
  hosts_.push_back(std::move(host));
}

void GangProgram::ApplyChoices(Host& host) {
  for (const Column& column : host.columns) {
    const bool counts = std::ranges::all_of(host.choices, [&](const Choice& choice) {
      return choice.AnswerOf(column.node_plan.classes, column.picks) == choice.yes;
    });
    program_.SetBounds(column.variable, 0, counts ? 1 : 0);
  }
  program_.SetBounds(host.row, 0, std::ranges::any_of(host.choices, &Choice::yes) ? 0 : 1);
}

void GangProgram::Restrict(const std::vector<Choice>& choices) {
  for (const Choice& choice : choices_) {
    if (choice.kind == Choice::Kind::kBreaks) {
      program_.SetBounds(choice.what, 0, 1);
    } else {
      hosts_[choice.host].choices.clear();
      ApplyChoices(hosts_[choice.host]);
    }
  }
  for (const Choice& choice : choices_ = choices) {
    if (choice.kind == Choice::Kind::kBreaks) {
      program_.SetBounds(choice.what, choice.yes ? 1 : 0, choice.yes ? 1 : 0);
    } else {
      hosts_[choice.host].choices.push_back(choice);
      ApplyChoices(hosts_[choice.host]);
    }
  }
  search_.Spend(1 + std::ssize(choices) / 4);
}

std::optional<double> GangProgram::Solve(double cutoff) {
  const LinearProgram::Result result = program_.Solve(1.25 * cutoff + 1, search_.left());
  search_.Spend(program_.TakeSteps());
  if (result == LinearProgram::Result::kOutOfSteps) return std::nullopt;
  return result == LinearProgram::Result::kOptimal ? program_.cost() : LinearProgram::kInfinity;
}

// Those of that kind to which the column says yes.
std::vector<GangProgram::Choice> GangProgram::ChoicesOf(const Column& column, Choice::Kind kind) {
  std::vector<Choice> choices;
  if (kind == Choice::Kind::kPicks) {
    for (const int32_t pick : column.picks) choices.push_back({kind, column.host, pick});
    return choices;
  }
  for (const MemberClass* member_class : column.node_plan.classes) {
    const bool again = !choices.empty() && choices.back().what == member_class->id;
    choices.push_back({kind, column.host, member_class->id, again ? choices.back().count + 1 : 1});
  }
  return choices;
}

// How much of a yes the solution gives, to a choice about a host.
double GangProgram::PartOfYes(const Choice& choice) const {
  double part = 0;
  for (const Column& column : hosts_[choice.host].columns) {
    if (choice.AnswerOf(column.node_plan.classes, column.picks)) part += program_.Value(column.variable);
  }
  return part;
}

// Groups settle the most, so they come first, the costly and undecided before the others.
std::optional<GangProgram::Choice> GangProgram::OpenChoice() const {
  search_.Spend(1 + std::ssize(used_hosts_) / 16);
  std::optional<Choice> best;
  double best_score = 0;
  const auto consider = [&](Choice choice, double part, double weight) {
    if (!IsOpen(part) || weight * std::min(part, 1 - part) <= best_score) return;
    choice.yes = part > kLikely;
    best = choice;
    best_score = weight * std::min(part, 1 - part);
  };
  for (const int variable : ties_.breaks())
    consider({.what = variable}, program_.Value(variable), program_.CostOf(variable) + 0.1);
  if (best) return best;

  std::vector<const Column*> open;
  for (const int host : used_hosts_) {
    for (const Column& column : hosts_[host].columns) {
      if (IsOpen(program_.Value(column.variable))) open.push_back(&column);
    }
  }
  for (const Choice::Kind kind : {Choice::Kind::kTakes, Choice::Kind::kPicks}) {
    for (const Column* column : open) {
      for (const Choice& choice : ChoicesOf(*column, kind)) consider(choice, PartOfYes(choice), 1);
    }
    if (best) break;
  }
  return best;
}

std::optional<GangProgram::Choice> GangProgram::TiedPick() const {
  for (const Column* column : Chosen()) {
    for (const int32_t pick : column->picks) {
      const Resident& resident = search_.node(column->node_plan.node).residents[pick];
      const auto asked = [&](const Choice& choice) {
        return choice.kind == Choice::Kind::kPicks && choice.what == pick;
      };
      if ((!resident.group_refs.empty() || !resident.budgets.empty()) &&
          std::ranges::none_of(hosts_[column->host].choices, asked))
        return Choice{Choice::Kind::kPicks, column->host, pick};
    }
  }
  return std::nullopt;
}

std::vector<const GangProgram::Column*> GangProgram::Chosen() const {
  std::vector<const Column*> chosen;
  for (const Host& host : hosts_) {
    if (host.columns.empty() || program_.Value(host.row) > 0.5) continue;
    chosen.push_back(&*std::ranges::max_element(host.columns, {},
                                                [&](const Column& c) { return program_.Value(c.variable); }));
  }
  return chosen;
}

}  // namespace cardroom
