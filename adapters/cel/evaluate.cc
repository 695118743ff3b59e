#include "adapters/cel/evaluate.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "adapters/cel/functions.h"
#include "adapters/cel/text.h"

namespace cardroom::cel {
namespace {

bool IsFault(const Value& value) { return std::holds_alternative<Fault>(value); }

bool EndsEvaluation(const Value& value) {
  return IsFault(value) && std::get<Fault>(value).cause == Fault::kVersionInLiterals;
}

Fault WrongTypeAt(const Node& node) { return {Fault::kWrongType, node.offset}; }

// For a value that should have been a boolean.
Value AsFault(const Value& value, const Node& node) { return IsFault(value) ? value : WrongTypeAt(node); }

// A device has at most 32 attributes and capacities, so a scan beats a search.
template <typename Entry>
const Entry* FindEntry(const std::vector<Entry>& entries, std::string_view domain, std::string_view name) {
  const auto found = std::ranges::find_if(
      entries, [&](const Entry& entry) { return entry.name == name && entry.domain == domain; });
  return found == entries.end() ? nullptr : &*found;
}

template <typename Entry>
bool HasDomain(const std::vector<Entry>& entries, std::string_view domain) {
  return std::ranges::any_of(entries, [&](const Entry& entry) { return entry.domain == domain; });
}

Value ValueOf(const DeviceAttribute& attribute) {
  if (const auto* text = std::get_if<std::string>(&attribute.value)) return std::string_view(*text);
  if (const auto* number = std::get_if<int64_t>(&attribute.value)) return *number;
  if (const auto* flag = std::get_if<bool>(&attribute.value)) return *flag;
  return Version{std::get<DeviceVersion>(attribute.value).text};
}

class Evaluator {
 public:
  explicit Evaluator(const PublishedDevice& device) : device_(device) {}

  Value Run(const Node& root) {
    const Value result = Visit(root);
    return workspace_.exhausted() ? Fault{Fault::kTooManySteps, root.offset} : result;
  }

 private:
  struct Scope {
    Value value;
    const Scope* outer;
  };

  Value Visit(const Node& node) {
    if (node.operation == Operation::kConstant) return node.constant;
    return workspace_.Spend(1) ? Compute(node) : Fault{Fault::kTooManySteps, node.offset};
  }

  Value Compute(const Node& node) {
    switch (node.operation) {
      case Operation::kConstant:
        break;
      case Operation::kDriver:
        return std::string_view(device_.driver);
      case Operation::kShareable:
        return device_.shareable;
      case Operation::kLookUp:
      case Operation::kLookUpOptional:
        return LookUp(node);
      case Operation::kHasKey:
        return HasKey(node);
      case Operation::kList:
        return MakeList(node);
      case Operation::kAnd:
        return AnyIs(false, node);
      case Operation::kOr:
        return AnyIs(true, node);
      case Operation::kChoose:
        return Choose(node);
      case Operation::kOrValue:
        return OrValue(node);
      case Operation::kBind:
        return Bind(node);
      case Operation::kVariable:
        return Variable(node);
      case Operation::kCall:
        return Apply(node);
    }
    return node.constant;
  }

  // A domain that the device lacks is an empty map.
  Value LookUp(const Node& node) {
    const Value container = Visit(*node.operands[0]);
    if (!std::holds_alternative<Container>(container)) return container;
    const Value key = Visit(*node.operands[1]);
    const auto* name = std::get_if<std::string_view>(&key);
    if (!name) return LookUpOtherKey(key, node);
    const Type type = node.operands[0]->type;
    const std::string_view domain = std::get<Container>(container).domain;
    if (type == Type::kAttributes) {
      if (const auto* attribute = FindEntry(device_.attributes, domain, *name)) return ValueOf(*attribute);
    } else if (type == Type::kCapacities) {
      if (const auto* capacity = FindEntry(device_.capacity, domain, *name))
        return Placed(QuantityValue(capacity->text), node);
    } else {
      return Container{*name};
    }
    if (node.operation == Operation::kLookUpOptional) return Absent{};
    return Fault{type == Type::kAttributes ? Fault::kNoAttribute : Fault::kNoCapacity, node.offset, *name};
  }

  // An integer or a boolean is a key that no map has.
  static Value LookUpOtherKey(const Value& key, const Node& node) {
    if (std::holds_alternative<int64_t>(key) || std::holds_alternative<bool>(key)) {
      if (IsContainer(node.type)) return Container{};
      if (node.optional) return Absent{};
    }
    return AsFault(key, node);
  }

  Value HasKey(const Node& node) {
    const Value key = Visit(*node.operands[1]);
    if (IsFault(key)) return key;
    const Value container = Visit(*node.operands[0]);
    if (IsFault(container)) return container;
    const auto* map = std::get_if<Container>(&container);
    const auto* name = std::get_if<std::string_view>(&key);
    if (!map || !name) return false;
    switch (node.operands[0]->type) {
      case Type::kAttributeDomains:
        return HasDomain(device_.attributes, *name);
      case Type::kCapacityDomains:
        return HasDomain(device_.capacity, *name);
      case Type::kAttributes:
        return FindEntry(device_.attributes, map->domain, *name) != nullptr;
      default:
        return FindEntry(device_.capacity, map->domain, *name) != nullptr;
    }
  }

  Value MakeList(const Node& node) {
    Value* items = workspace_.Allocate<Value>(node.operands.size());
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (IsFault(*std::construct_at(items + i, Visit(*node.operands[i])))) return items[i];
    }
    return List{items, node.operands.size()};
  }

  // An operand that decides absorbs the errors of the others, on either side of it.
  Value AnyIs(bool deciding, const Node& node) {
    Value result = !deciding;
    for (const Node* operand : node.operands) {
      const Value value = Visit(*operand);
      if (const auto* flag = std::get_if<bool>(&value)) {
        if (*flag == deciding) return deciding;
      } else if (EndsEvaluation(value)) {
        return value;
      } else if (!IsFault(result)) {
        result = AsFault(value, *operand);
      }
    }
    return result;
  }

  Value Choose(const Node& node) {
    const Value condition = Visit(*node.operands[0]);
    const auto* flag = std::get_if<bool>(&condition);
    return flag ? Visit(*node.operands[*flag ? 1 : 2]) : AsFault(condition, node);
  }

  Value OrValue(const Node& node) {
    const Value value = Visit(*node.operands[0]);
    return std::holds_alternative<Absent>(value) ? Visit(*node.operands[1]) : value;
  }

  // An error in the variable's value counts only where the variable is used.
  Value Bind(const Node& node) {
    const Scope scope{Visit(*node.operands[0]), scope_};
    scope_ = &scope;
    const Value result = Visit(*node.operands[1]);
    scope_ = scope.outer;
    return result;
  }

  Value Variable(const Node& node) const {
    const Scope* scope = scope_;
    for (int i = 0; i < node.scopes_out; ++i) scope = scope->outer;
    return scope->value;
  }

  Value Apply(const Node& node) {
    Call call{.pattern = node.pattern, .workspace = workspace_};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const Value& argument = call.arguments[i] = Visit(*node.operands[i]);
      if (IsFault(argument)) return argument;
      if (node.function->notation == Notation::kOperator) continue;  // It counts what it compares.
      if (!workspace_.Spend(StepsToRead(argument))) return Fault{Fault::kTooManySteps, node.offset};
    }
    return Placed(node.function->apply(call), node);
  }

  static Value Placed(Value value, const Node& node) {
    if (auto* fault = std::get_if<Fault>(&value)) fault->offset = node.offset;
    return value;
  }

  const PublishedDevice& device_;
  const Scope* scope_ = nullptr;
  Workspace workspace_;
};

std::string Explain(const Fault& fault) {
  const std::string subject = Ticked(fault.subject);
  switch (fault.cause) {
    case Fault::kNoAttribute:
      return absl::StrCat("no such key: the device has no attribute ", subject);
    case Fault::kNoCapacity:
      return absl::StrCat("no such key: the device has no capacity ", subject);
    case Fault::kNoQuantity:
      return absl::StrCat(subject, " is not a quantity, or is out of range");
    case Fault::kNoVersion:
      return absl::StrCat(subject, " is not a version such as 1.2.3");
    case Fault::kNoInteger:
      return absl::StrCat(subject, " is not an integer of 64 bits");
    case Fault::kOutOfRange:
      return absl::StrCat("the substring does not lie within ", subject);
    case Fault::kWrongType:
      return "no such overload: an attribute has the wrong type for this operation";
    case Fault::kVersionInLiterals:
      return "a version cannot be sought in a list of other values; write each as semver('1.2.3')";
    case Fault::kTooManySteps:
      break;
  }
  return absl::StrCat("the expression takes more than ", kMaxSteps, " steps");
}

}  // namespace

absl::StatusOr<bool> Evaluate(const Program& program, std::string_view expression,
                              const PublishedDevice& device) {
  Evaluator evaluator(device);
  const Value result = evaluator.Run(*program.root);
  if (const auto* flag = std::get_if<bool>(&result)) return *flag;
  if (const auto* fault = std::get_if<Fault>(&result))
    return ErrorAt(expression, fault->offset, Explain(*fault));
  return ErrorAt(expression, program.root->offset, "the result is not a boolean");
}

}  // namespace cardroom::cel
