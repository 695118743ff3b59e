// Makes the nodes of a program: checks their types, folds constants, and notes which attributes are read.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "adapters/cel/functions.h"
#include "adapters/cel/lexer.h"
#include "adapters/cel/tree.h"

namespace cardroom::cel {

using NodeOr = absl::StatusOr<const Node*>;
using Nodes = std::vector<const Node*>;

// Each method takes the token that messages point at.
class Builder {
 public:
  Builder(std::string_view expression, Program& program) : expression_(expression), program_(program) {}

  const Node* Constant(const Token& at, Type type, Value value);
  const Node* Literal(const Token& at, Type type, Value value);
  const Node* String(const Token& at, std::string_view text);
  NodeOr MakeList(const Token& at, const Nodes& items);
  // `target.name` and `target.?name`.
  NodeOr Select(const Token& name, const Node* target, bool optional);
  // `target[key]` and `target[?key]`.
  NodeOr Index(const Token& at, const Node* target, const Node* key, bool optional);
  // `has(target.name)`.
  NodeOr Has(const Token& name, const Node* target);
  NodeOr Logic(const Token& symbol, Nodes operands);
  NodeOr Choose(const Token& at, const Node* condition, const Node* chosen, const Node* otherwise);
  NodeOr Bind(const Token& at, const Node* value, const Node* body);
  NodeOr Variable(const Token& at, const Node* value, int scopes_out);

  // Asked before the arguments are parsed, so that `exists(x, x > 1)` is refused for `exists` and not for
  // `x`.
  absl::Status CheckKnown(const Token& name, Notation notation) const;
  NodeOr Apply(const Token& name, Notation notation, Nodes operands);

  absl::Status SetRoot(const Node* root);

  absl::Status Refuse(const Token& at, std::string_view cause) const;
  absl::Status RefuseDepth(const Token& at) const;

 private:
  NodeOr Add(const Token& at, Node node);
  NodeOr DeviceField(const Token& name, const Node* device, bool optional);
  NodeOr HasKey(const Token& at, const Node* map, const Node* key);
  NodeOr OrValue(const Token& at, Nodes operands);
  absl::StatusOr<const RE2*> Pattern(const Token& at, const Node& text);
  absl::Status RefuseOperands(const Token& name, const Nodes& operands) const;
  void NoteRead(const Node& map, const Node& key);

  const std::string_view expression_;
  Program& program_;
  int pattern_instructions_ = 0;
};

}  // namespace cardroom::cel
