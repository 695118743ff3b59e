#include "adapters/kube/selector_text.h"

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "adapters/documents/printable.h"

namespace cardroom::kube {
namespace {

// Takes one requirement off the front of `text`.
std::optional<Requirement> ConsumeRequirement(re2::StringPiece& text) {
  using Op = Requirement::Op;
  static const RE2 equal(R"(\s*([\w./-]+)\s*(==|=|!=)\s*([\w.-]*)\s*)");
  static const RE2 ordered(R"(\s*([\w./-]+)\s*(<|>)\s*(\d{1,18})\s*)");
  static const RE2 listed(R"(\s*([\w./-]+)\s+(in|notin)\s*\(((?:\s*[\w.-]*\s*,)*\s*[\w.-]*\s*)\)\s*)");
  static const RE2 present(R"(\s*(!?)\s*([\w./-]+)\s*)");
  Requirement requirement;
  std::string op;
  std::string values;
  for (const RE2* form : {&equal, &ordered, &listed}) {
    if (!RE2::Consume(&text, *form, &requirement.key, &op, &values)) continue;
    if (op == "!=" || op == "notin") requirement.op = Op::kNotIn;
    if (op == "<" || op == ">") requirement.op = op == "<" ? Op::kLt : Op::kGt;
    for (const absl::string_view value : absl::StrSplit(values, ','))
      requirement.values.emplace_back(absl::StripAsciiWhitespace(value));
    return requirement;
  }
  if (!RE2::Consume(&text, present, &op, &requirement.key)) return std::nullopt;
  requirement.op = op.empty() ? Op::kExists : Op::kDoesNotExist;
  return requirement;
}

}  // namespace

absl::StatusOr<Selector> ParseSelector(std::string_view text) {
  constexpr size_t kMaxBytes = 16 << 10;
  if (text.size() > kMaxBytes) return absl::InvalidArgumentError("a selector may have at most 16 KiB");
  Selector selector;
  re2::StringPiece rest(text.data(), text.size());
  if (rest.empty()) return selector;
  while (std::optional<Requirement> requirement = ConsumeRequirement(rest)) {
    selector.requirements.push_back(*std::move(requirement));
    if (rest.empty()) return selector;
    if (rest[0] != ',') break;
    rest.remove_prefix(1);
  }
  return absl::InvalidArgumentError("expected a selector such as pool=a100,zone!=b,team in (x,y), found " +
                                    documents::Quoted(text));
}

}  // namespace cardroom::kube
