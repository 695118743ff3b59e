#include "adapters/kube/selectors.h"

namespace cardroom::kube {
namespace {

using Op = Requirement::Op;

Requirement ReadExpression(const Field& expression) {
  Requirement requirement{.key = expression["key"].String(), .values = expression["values"].Strings()};
  if (requirement.key.empty()) expression["key"].WarnExpected("a key");
  requirement.op = expression["operator"]
                       .OneOf<Op>({{"In", Op::kIn},
                                   {"NotIn", Op::kNotIn},
                                   {"Exists", Op::kExists},
                                   {"DoesNotExist", Op::kDoesNotExist},
                                   {"Gt", Op::kGt},
                                   {"Lt", Op::kLt}})
                       .value_or(Op::kIn);
  return requirement;
}

void AddLabels(const Field& map, Selector& selector) {
  for (const Field& label : map.Members()) {
    selector.requirements.push_back({.key = std::string(label.key()), .values = {label.String()}});
  }
}

void AddExpressions(const Field& list, Selector& selector) {
  for (const Field& expression : list.Items()) selector.requirements.push_back(ReadExpression(expression));
}

Selector ReadWhole(const Field& field, absl::FunctionRef<void(Selector&)> read) {
  Selector selector;
  if (field.reader().FirstWarningOf([&] { read(selector); })) return {.matches_nothing = true};
  return selector;
}

}  // namespace

Labels ReadLabels(const Field& labels) {
  std::vector<Labels::Pair> pairs;
  for (const Field& label : labels.Members()) pairs.emplace_back(label.key(), label.Text());
  return Labels(std::move(pairs));
}

Selector ReadLabelMap(const Field& map) {
  return ReadWhole(map, [&](Selector& selector) { AddLabels(map, selector); });
}

Selector ReadLabelSelector(const Field& field) {
  return ReadWhole(field, [&](Selector& selector) {
    selector.matches_nothing = !field.present();
    AddLabels(field["matchLabels"], selector);
    AddExpressions(field["matchExpressions"], selector);
  });
}

Selector ReadNodeSelectorTerm(const Field& term) {
  return ReadWhole(term, [&](Selector& selector) {
    AddExpressions(term["matchExpressions"], selector);
    for (const Field& expression : term["matchFields"].Items()) {
      if (expression["key"].Text() != "metadata.name") expression["key"].WarnExpected("metadata.name");
      selector.requirements.push_back(ReadExpression(expression));
      selector.requirements.back().key = kNodeNameField;
    }
    selector.matches_nothing = selector.requirements.empty();
  });
}

NodeTerms ReadNodeTerms(const Field& selector) {
  NodeTerms terms;
  for (const Field& term : selector["nodeSelectorTerms"].Items()) terms.push_back(ReadNodeSelectorTerm(term));
  if (selector.present() && terms.empty()) terms.push_back({.matches_nothing = true});
  return terms;
}

}  // namespace cardroom::kube
