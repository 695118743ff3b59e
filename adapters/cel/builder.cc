#include "adapters/cel/builder.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "adapters/cel/text.h"
#include "core/base/status.h"

namespace cardroom::cel {
namespace {

std::string TypeName(const Node& node) {
  if (node.optional) return "an optional value";
  switch (node.type) {
    case Type::kAny:
      return "an attribute";
    case Type::kBool:
      return "a boolean";
    case Type::kInt:
      return "an integer";
    case Type::kString:
      return "a string";
    case Type::kQuantity:
      return "a quantity";
    case Type::kVersion:
      return "a version";
    case Type::kList:
      return "a list";
    case Type::kDevice:
      return "the device";
    default:
      return "a map";
  }
}

bool IsMap(Type type) { return IsContainer(type) && type != Type::kDevice; }
bool IsMapOfDomains(Type type) { return type == Type::kAttributeDomains || type == Type::kCapacityDomains; }

// Whether `node` may be given where a `wanted` is needed.
bool Serves(const Node* node, Type wanted) {
  if (node->optional || IsContainer(node->type)) return false;
  return node->type == wanted || node->type == Type::kAny || wanted == Type::kAny;
}

// The type of a value that is one or the other.
std::optional<Type> CommonType(Type a, Type b) {
  if (a == b) return a;
  if (IsContainer(a) || IsContainer(b) || (a != Type::kAny && b != Type::kAny)) return std::nullopt;
  return Type::kAny;
}

Type EntryType(Type map) {
  if (map == Type::kAttributeDomains) return Type::kAttributes;
  if (map == Type::kCapacityDomains) return Type::kCapacities;
  return map == Type::kCapacities ? Type::kQuantity : Type::kAny;
}

template <typename T>
const T* ConstantOf(const Node& node) {
  return node.operation == Operation::kConstant ? std::get_if<T>(&node.constant) : nullptr;
}

// It has the same value for every device, and that is no error.
bool IsFixed(const Node* node) { return node->operation == Operation::kConstant; }

}  // namespace

absl::Status Builder::Refuse(const Token& at, std::string_view cause) const {
  return ErrorAt(expression_, at.offset, cause);
}

absl::Status Builder::RefuseDepth(const Token& at) const {
  return Refuse(at, absl::StrCat("the expression is nested more than ", kMaxDepth, " deep"));
}

absl::Status Builder::RefuseOperands(const Token& name, const Nodes& operands) const {
  std::string types = operands.empty() ? "nothing" : TypeName(*operands[0]);
  for (size_t i = 1; i < std::min(operands.size(), kMaxArguments + 1); ++i)
    absl::StrAppend(&types, " and ", TypeName(*operands[i]));
  return Refuse(name, absl::StrCat(Ticked(name.text), " is not supported on ", types));
}

NodeOr Builder::Add(const Token& at, Node node) {
  node.offset = at.offset;
  for (const Node* operand : node.operands) node.height = std::max(node.height, operand->height + 1);
  if (node.height > kMaxDepth) return RefuseDepth(at);
  return &program_.nodes.emplace_back(std::move(node));
}

const Node* Builder::Constant(const Token& at, Type type, Value value) {
  return &program_.nodes.emplace_back(Node{.type = type, .offset = at.offset, .constant = value});
}

const Node* Builder::Literal(const Token& at, Type type, Value value) {
  return &program_.nodes.emplace_back(
      Node{.type = type, .literal = true, .offset = at.offset, .constant = value});
}

const Node* Builder::String(const Token& at, std::string_view text) {
  return Literal(at, Type::kString, std::string_view(program_.strings.emplace_back(text)));
}

NodeOr Builder::MakeList(const Token& at, const Nodes& items) {
  for (const Node* item : items) {
    if (!Serves(item, Type::kAny) || item->type == Type::kList)
      return Refuse(at, absl::StrCat("a list that holds ", TypeName(*item), " is not supported"));
  }
  if (!std::ranges::all_of(items, IsFixed))
    return Add(at, {.operation = Operation::kList, .type = Type::kList, .operands = items});
  std::vector<Value>& values = program_.lists.emplace_back();
  for (const Node* item : items) values.push_back(item->constant);
  const List list{values.data(), values.size()};
  return std::ranges::all_of(items, &Node::literal) ? Literal(at, Type::kList, list)
                                                    : Constant(at, Type::kList, list);
}

NodeOr Builder::DeviceField(const Token& name, const Node* device, bool optional) {
  if (!IsFixed(device) || optional)
    return Refuse(name, "only `device.NAME` is supported for the device's fields");
  if (name.text == "driver") return Add(name, {.operation = Operation::kDriver, .type = Type::kString});
  if (name.text == "allowMultipleAllocations")
    return Add(name, {.operation = Operation::kShareable, .type = Type::kBool});
  if (name.text == "attributes") return Constant(name, Type::kAttributeDomains, Container{});
  if (name.text == "capacity") return Constant(name, Type::kCapacityDomains, Container{});
  return Refuse(name, absl::StrCat("the device has no field ", Ticked(name.text)));
}

NodeOr Builder::Select(const Token& name, const Node* target, bool optional) {
  if (target->type == Type::kDevice) return DeviceField(name, target, optional);
  if (!IsMap(target->type))
    return Refuse(name, absl::StrCat(TypeName(*target), " has no field ", Ticked(name.text)));
  return Index(name, target, String(name, name.text), optional);
}

void Builder::NoteRead(const Node& map, const Node& key) {
  if (map.type != Type::kAttributes) return;
  if (const auto* name = ConstantOf<std::string_view>(key)) {
    program_.attributes_read.insert(*name);
  } else {
    program_.reads_any_attribute = true;
  }
}

NodeOr Builder::Index(const Token& at, const Node* target, const Node* key, bool optional) {
  if (!IsMap(target->type))
    return Refuse(at, absl::StrCat("indexing ", TypeName(*target), " is not supported"));
  if (!Serves(key, Type::kString)) return Refuse(at, absl::StrCat("a key is a string, not ", TypeName(*key)));
  optional |= target->optional;
  const auto* name = ConstantOf<std::string_view>(*key);
  if (IsMapOfDomains(target->type) && IsFixed(target) && name && !optional)
    return Constant(at, EntryType(target->type), Container{*name});
  NoteRead(*target, *key);
  return Add(at, {.operation = optional ? Operation::kLookUpOptional : Operation::kLookUp,
                  .type = EntryType(target->type),
                  .optional = optional,
                  .operands = {target, key}});
}

NodeOr Builder::HasKey(const Token& at, const Node* map, const Node* key) {
  NoteRead(*map, *key);
  return Add(at, {.operation = Operation::kHasKey, .type = Type::kBool, .operands = {map, key}});
}

NodeOr Builder::Has(const Token& name, const Node* target) {
  if (target->type == Type::kAttributes || target->type == Type::kCapacities)
    return HasKey(name, target, String(name, name.text));
  // The device has all its fields, and every domain exists.
  CARDROOM_RETURN_IF_ERROR(Select(name, target, false).status());
  if (!IsFixed(target)) return Refuse(name, "`has` is not supported on a computed map of domains");
  return Constant(name, Type::kBool, true);
}

NodeOr Builder::Logic(const Token& symbol, Nodes operands) {
  for (const Node* operand : operands) {
    if (!Serves(operand, Type::kBool)) return RefuseOperands(symbol, {operand});
  }
  return Add(symbol, {.operation = symbol.text == "&&" ? Operation::kAnd : Operation::kOr,
                      .type = Type::kBool,
                      .operands = std::move(operands)});
}

NodeOr Builder::Choose(const Token& at, const Node* condition, const Node* chosen, const Node* otherwise) {
  const Nodes operands = {condition, chosen, otherwise};
  const std::optional<Type> type = CommonType(chosen->type, otherwise->type);
  if (!Serves(condition, Type::kBool) || !type || chosen->optional != otherwise->optional)
    return RefuseOperands(at, operands);
  return Add(
      at,
      {.operation = Operation::kChoose, .type = *type, .optional = chosen->optional, .operands = operands});
}

NodeOr Builder::OrValue(const Token& at, Nodes operands) {
  if (operands.size() != 2 || !operands[0]->optional || operands[1]->optional)
    return RefuseOperands(at, operands);
  const std::optional<Type> type = CommonType(operands[0]->type, operands[1]->type);
  if (!type) return RefuseOperands(at, operands);
  return Add(at, {.operation = Operation::kOrValue, .type = *type, .operands = std::move(operands)});
}

NodeOr Builder::Bind(const Token& at, const Node* value, const Node* body) {
  return Add(at, {.operation = Operation::kBind,
                  .type = body->type,
                  .optional = body->optional,
                  .operands = {value, body}});
}

NodeOr Builder::Variable(const Token& at, const Node* value, int scopes_out) {
  if (IsFixed(value)) return Constant(at, value->type, value->constant);
  return Add(at, {.operation = Operation::kVariable,
                  .type = value->type,
                  .optional = value->optional,
                  .scopes_out = scopes_out});
}

absl::StatusOr<const RE2*> Builder::Pattern(const Token& at, const Node& text) {
  const auto* pattern = ConstantOf<std::string_view>(text);
  if (!pattern) return Refuse(at, "`matches` is supported only with a constant pattern");
  if (program_.patterns.size() == kMaxPatterns)
    return Refuse(at, absl::StrCat("the expression has more than ", kMaxPatterns, " patterns"));
  RE2::Options options(RE2::Quiet);
  options.set_max_mem(256 << 10);
  options.set_never_capture(true);
  const RE2& compiled = program_.patterns.emplace_back(*pattern, options);
  if (!compiled.ok() && compiled.error_code() != RE2::ErrorPatternTooLarge)
    return Refuse(at, absl::StrCat("the pattern is not valid: ", Ticked(compiled.error())));
  pattern_instructions_ += compiled.ProgramSize();
  if (!compiled.ok() || pattern_instructions_ > kMaxPatternInstructions)
    return Refuse(at, absl::StrCat("the patterns take more than ", kMaxPatternInstructions, " instructions"));
  return &compiled;
}

absl::Status Builder::CheckKnown(const Token& name, Notation notation) const {
  const auto named = [&](const Function& f) { return f.name == name.text && f.notation == notation; };
  if (std::ranges::any_of(AllFunctions(), named) || (notation == Notation::kMethod && name.text == "orValue"))
    return absl::OkStatus();
  return Refuse(name, absl::StrCat("the function ", Ticked(name.text), " is not supported"));
}

NodeOr Builder::Apply(const Token& name, Notation notation, Nodes operands) {
  if (name.text == "orValue") return OrValue(name, std::move(operands));
  if (name.text == "in" && IsMap(operands[1]->type) && !operands[1]->optional &&
      Serves(operands[0], Type::kString))
    return HasKey(name, operands[1], operands[0]);
  const std::span<const Function> all = AllFunctions();
  const auto function = std::ranges::find_if(all, [&](const Function& f) {
    return f.name == name.text && f.notation == notation &&
           std::ranges::equal(operands, f.parameters, Serves);
  });
  if (function == all.end()) return RefuseOperands(name, operands);
  Node node{
      .operation = Operation::kCall, .type = function->result, .operands = operands, .function = &*function};
  if (name.text == "matches") {
    CARDROOM_ASSIGN(pattern, Pattern(name, *operands[1]));
    node.pattern = pattern;
  } else if (name.text == "in" && operands[1]->literal) {
    // Kubernetes does not evaluate what it would seek in `[]`.
    if (std::get<List>(operands[1]->constant).size == 0) return Literal(name, Type::kBool, false);
    node.function = &InLiteralsFunction();
  } else if (notation == Notation::kGlobal && IsFixed(operands[0])) {
    // These are the conversions, whose results do not point into the workspace.
    Workspace unused;
    const Value converted = function->apply({.arguments = {operands[0]->constant}, .workspace = unused});
    if (std::holds_alternative<int64_t>(converted) && operands[0]->literal)
      return Literal(name, Type::kInt, converted);
    if (!std::holds_alternative<Fault>(converted)) return Constant(name, function->result, converted);
  }
  return Add(name, std::move(node));
}

absl::Status Builder::SetRoot(const Node* root) {
  if (!Serves(root, Type::kBool))
    return ErrorAt(expression_, root->offset,
                   absl::StrCat("the result is ", TypeName(*root), ", not a boolean"));
  program_.root = root;
  return absl::OkStatus();
}

}  // namespace cardroom::cel
