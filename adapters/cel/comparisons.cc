#include "adapters/cel/comparisons.h"

#include <set>

#include "adapters/cel/functions.h"

namespace cardroom::cel {
namespace {

// Null unless the node is the value of an attribute with a constant name.
const std::string_view* AttributeNameOf(const Node& node) {
  const bool looks_up = node.operation == Operation::kLookUp || node.operation == Operation::kLookUpOptional;
  if (!looks_up || node.operands[0]->type != Type::kAttributes) return nullptr;
  return std::get_if<std::string_view>(&node.operands[1]->constant);
}

// Returns whether `user` only compares its operand at `position` with texts.
bool AddComparedTexts(const Node& user, size_t position, std::set<std::string_view>& texts) {
  if (user.operation != Operation::kCall) return false;
  const std::string_view name = user.function->name;
  if (name != "==" && name != "!=" && (name != "in" || position != 0)) return false;
  const Value& other = user.operands[1 - position]->constant;
  const auto* list = name == "in" ? std::get_if<List>(&other) : nullptr;
  for (const Value& item : list != nullptr ? ItemsOf(*list) : std::span(&other, 1)) {
    const auto* text = std::get_if<std::string_view>(&item);
    // With a long text, the value's length could decide whether the steps run out.
    if (text == nullptr || text->size() >= kComparedBytesPerStep) return false;
    texts.insert(*text);
  }
  return true;
}

}  // namespace

ComparedTexts FindComparedTexts(const Program& program) {
  if (program.reads_any_attribute) return {};
  std::map<std::string_view, std::set<std::string_view>> texts;
  for (const std::string_view name : program.attributes_read) texts.try_emplace(name);
  std::set<std::string_view> used_otherwise;
  if (const std::string_view* name = AttributeNameOf(*program.root)) used_otherwise.insert(*name);
  for (const Node& user : program.nodes) {
    for (size_t i = 0; i < user.operands.size(); ++i) {
      const std::string_view* name = AttributeNameOf(*user.operands[i]);
      if (name != nullptr && !AddComparedTexts(user, i, texts[*name])) used_otherwise.insert(*name);
    }
  }
  ComparedTexts compared;
  for (const auto& [name, own] : texts) {
    if (!used_otherwise.contains(name)) compared.try_emplace(name, own.begin(), own.end());
  }
  return compared;
}

}  // namespace cardroom::cel
