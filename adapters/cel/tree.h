// A compiled expression.
#pragma once

#include <re2/re2.h>

#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/cel/value.h"

namespace cardroom::cel {

// What is known of a value before there is a device.
enum class Type {
  kAny,  // An attribute's value. It is never a container, so each use of a container is plain to see.
  kBool,
  kInt,
  kString,
  kQuantity,
  kVersion,
  kList,
  // The containers.
  kDevice,
  kAttributeDomains,
  kCapacityDomains,
  kAttributes,
  kCapacities,
};

inline bool IsContainer(Type type) { return type >= Type::kDevice; }

enum class Operation {
  kConstant,
  kDriver,
  kShareable,
  kLookUp,          // A container and a key.
  kLookUpOptional,  // Likewise.
  kHasKey,          // Likewise.
  kList,
  kAnd,
  kOr,
  kChoose,
  kOrValue,
  kBind,  // The variable's value and the body.
  kVariable,
  kCall,
};

struct Function;

struct Node {
  Operation operation = Operation::kConstant;
  Type type = Type::kAny;
  bool optional = false;
  // A literal, a list of literals or `int` of one. Kubernetes gives `in` other rules for such a list.
  bool literal = false;
  int offset = 0;
  int height = 1;
  int scopes_out = 0;  // Of a kVariable: how many kBind lie between it and its own.
  std::vector<const Node*> operands;
  Value constant;
  const Function* function = nullptr;
  const RE2* pattern = nullptr;  // Of `matches`.
};

// Its parts point at each other, so it stays where it was built.
struct Program {
  std::deque<Node> nodes;
  std::deque<std::string> strings;
  std::deque<std::vector<Value>> lists;
  std::deque<RE2> patterns;
  const Node* root = nullptr;
  std::set<std::string_view> attributes_read;
  bool reads_any_attribute = false;
};

}  // namespace cardroom::cel
