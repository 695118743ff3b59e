// The functions and operators that need the values of all their operands.
#pragma once

#include <array>
#include <span>
#include <string_view>
#include <vector>

#include "adapters/cel/tree.h"

namespace cardroom::cel {

inline constexpr size_t kMaxArguments = 3;

struct Call {
  std::array<Value, kMaxArguments> arguments;  // The receiver is the first. None is a Fault.
  const RE2* pattern;
  Workspace& workspace;
};

enum class Notation { kOperator, kGlobal, kMethod };

// One overload. Those of one name, notation and length share `apply` and `result`.
struct Function {
  std::string_view name;
  Notation notation;
  std::vector<Type> parameters;
  Type result;
  Value (*apply)(const Call&);
};

std::span<const Function> AllFunctions();
// What `in` is where its list is a literal.
const Function& InLiteralsFunction();

}  // namespace cardroom::cel
