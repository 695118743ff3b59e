#include "adapters/cel/functions.h"

#include <algorithm>
#include <charconv>
#include <compare>
#include <optional>

#include "absl/strings/ascii.h"
#include "adapters/cel/text.h"

namespace cardroom::cel {
namespace {

constexpr Fault kMismatch{Fault::kWrongType};

template <typename T>
const T* Argument(const Call& call, size_t index) {
  return std::get_if<T>(&call.arguments[index]);
}

// Of two quantities or two versions.
std::optional<std::strong_ordering> RankOrder(const Value& a, const Value& b) {
  if (a.index() != b.index()) return std::nullopt;
  if (const auto* version = std::get_if<Version>(&a)) return CompareVersions(*version, std::get<Version>(b));
  if (!std::holds_alternative<Quantity>(a)) return std::nullopt;
  const absl::int128 difference = std::get<Quantity>(a).billionths - std::get<Quantity>(b).billionths;
  return int{difference > 0} <=> int{difference < 0};
}

// Of two booleans, integers or strings.
std::optional<std::strong_ordering> PlainOrder(const Value& a, const Value& b) {
  if (a.index() != b.index()) return std::nullopt;
  if (const auto* text = std::get_if<std::string_view>(&a)) return *text <=> std::get<std::string_view>(b);
  if (const auto* number = std::get_if<int64_t>(&a)) return *number <=> std::get<int64_t>(b);
  if (const auto* flag = std::get_if<bool>(&a)) return *flag <=> std::get<bool>(b);
  return std::nullopt;
}

// FindComparedTexts relies on this: a comparison with a short text costs the same for every value.
size_t StepsToCompare(const Value& a, const Value& b) {
  if (a.index() != b.index()) return 1;
  const auto* text = std::get_if<std::string_view>(&a);
  if (!text) return std::max(StepsToRead(a), StepsToRead(b));
  return 1 + std::min(text->size(), std::get<std::string_view>(b).size()) / kComparedBytesPerStep;
}

// The left operand decides what a difference in type means: a quantity or a version cannot tell, all else is
// unequal.
std::optional<bool> AreEqual(const Value& a, const Value& b, Workspace& workspace) {
  if (!workspace.Spend(StepsToCompare(a, b))) return false;
  if (const auto order = PlainOrder(a, b)) return std::is_eq(*order);
  if (const auto order = RankOrder(a, b)) return std::is_eq(*order);
  if (std::holds_alternative<Quantity>(a) || std::holds_alternative<Version>(a)) return std::nullopt;
  const auto* left = std::get_if<List>(&a);
  const auto* right = std::get_if<List>(&b);
  return left && right &&
         std::ranges::equal(ItemsOf(*left), ItemsOf(*right), [&](const Value& x, const Value& y) {
           return AreEqual(x, y, workspace).value_or(true);
         });
}

bool IsListed(const Value& value, List list, Workspace& workspace) {
  for (const Value& item : ItemsOf(list)) {
    if (workspace.exhausted()) break;
    if (AreEqual(value, item, workspace) == true) return true;
  }
  return false;
}

Value Equals(const Call& call) {
  const std::optional<bool> equal = AreEqual(call.arguments[0], call.arguments[1], call.workspace);
  return equal ? Value(*equal) : kMismatch;
}

Value Differs(const Call& call) {
  return AreEqual(call.arguments[0], call.arguments[1], call.workspace) != true;
}

Value In(const Call& call) {
  const auto* list = Argument<List>(call, 1);
  return list ? Value(IsListed(call.arguments[0], *list, call.workspace)) : kMismatch;
}

// Kubernetes makes a hash set of the list, and cannot hash a version.
Value InLiterals(const Call& call) {
  return Argument<Version>(call, 0) ? Fault{Fault::kVersionInLiterals} : In(call);
}

// A single value counts as a list of one.
Value Includes(const Call& call) {
  const auto* list = Argument<List>(call, 0);
  return IsListed(call.arguments[1], list ? *list : List{call.arguments.data(), 1}, call.workspace);
}

Value Not(const Call& call) {
  const auto* flag = Argument<bool>(call, 0);
  return flag ? Value(!*flag) : kMismatch;
}

template <auto kOrder, bool (*kHolds)(std::partial_ordering)>
Value Ordered(const Call& call) {
  if (!call.workspace.Spend(StepsToCompare(call.arguments[0], call.arguments[1]))) return false;
  const auto order = kOrder(call.arguments[0], call.arguments[1]);
  return order ? Value(kHolds(*order)) : kMismatch;
}

Value CompareTo(const Call& call) {
  const auto order = RankOrder(call.arguments[0], call.arguments[1]);
  return order ? Value(int64_t{std::is_gt(*order)} - int64_t{std::is_lt(*order)}) : kMismatch;
}

Value ToInt(const Call& call) {
  if (Argument<int64_t>(call, 0)) return call.arguments[0];
  const auto* text = Argument<std::string_view>(call, 0);
  if (!text) return kMismatch;
  const std::string_view digits = text->substr(text->starts_with('+') && !text->starts_with("+-") ? 1 : 0);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size())
    return Fault{.cause = Fault::kNoInteger, .subject = *text};
  return number;
}

Value ToQuantity(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  return text ? QuantityValue(*text) : kMismatch;
}

Value ToVersion(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  if (!text) return kMismatch;
  return IsVersion(*text) ? Value(Version{*text}) : Fault{.cause = Fault::kNoVersion, .subject = *text};
}

Value LowerAscii(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  if (!text) return kMismatch;
  char* lower = call.workspace.Allocate<char>(text->size());
  std::ranges::transform(*text, lower, absl::ascii_tolower);
  return std::string_view(lower, text->size());
}

Value StartsWith(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  const auto* part = Argument<std::string_view>(call, 1);
  return text && part ? Value(text->starts_with(*part)) : kMismatch;
}

Value EndsWith(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  const auto* part = Argument<std::string_view>(call, 1);
  return text && part ? Value(text->ends_with(*part)) : kMismatch;
}

// A search may compare each byte with the whole of what it seeks, but does so quickly.
bool SpendOnSearch(const Call& call, std::string_view text, size_t sought) {
  return call.workspace.Spend(text.size() * sought / 16);
}

Value Contains(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  const auto* part = Argument<std::string_view>(call, 1);
  if (!text || !part) return kMismatch;
  return SpendOnSearch(call, *text, part->size()) && text->find(*part) != std::string_view::npos;
}

Value MatchesPattern(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  if (!text) return kMismatch;
  return SpendOnSearch(call, *text, call.pattern->ProgramSize()) && RE2::PartialMatch(*text, *call.pattern);
}

// Where the character with this index starts. The end of the text counts as one.
std::optional<size_t> ByteOfCharacter(std::string_view text, int64_t index) {
  if (index < 0) return std::nullopt;
  for (size_t byte = 0; byte <= text.size(); ++byte) {
    if ((byte == text.size() || StartsCharacter(text[byte])) && index-- == 0) return byte;
  }
  return std::nullopt;
}

Value Substring(const Call& call) {
  const auto* text = Argument<std::string_view>(call, 0);
  const auto* first = Argument<int64_t>(call, 1);
  const auto* last = Argument<int64_t>(call, 2);
  if (!text || !first || (!last && !Argument<Absent>(call, 2))) return kMismatch;
  const std::optional<size_t> begin = ByteOfCharacter(*text, *first);
  const std::optional<size_t> end = last ? ByteOfCharacter(*text, *last) : text->size();
  if (!begin || !end || *begin > *end) return Fault{.cause = Fault::kOutOfRange, .subject = *text};
  return text->substr(*begin, *end - *begin);
}

std::vector<Function> ListFunctions() {
  using enum Notation;
  using enum Type;
  std::vector<Function> all = {
      {"!", kOperator, {kBool}, kBool, Not},
      {"in", kOperator, {kAny, kList}, kBool, In},
      {"int", kGlobal, {kInt}, kInt, ToInt},
      {"int", kGlobal, {kString}, kInt, ToInt},
      {"quantity", kGlobal, {kString}, kQuantity, ToQuantity},
      {"semver", kGlobal, {kString}, kVersion, ToVersion},
      {"matches", kGlobal, {kString, kString}, kBool, MatchesPattern},
      {"matches", kMethod, {kString, kString}, kBool, MatchesPattern},
      {"startsWith", kMethod, {kString, kString}, kBool, StartsWith},
      {"endsWith", kMethod, {kString, kString}, kBool, EndsWith},
      {"contains", kMethod, {kString, kString}, kBool, Contains},
      {"lowerAscii", kMethod, {kString}, kString, LowerAscii},
      {"substring", kMethod, {kString, kInt}, kString, Substring},
      {"substring", kMethod, {kString, kInt, kInt}, kString, Substring},
      {"includes", kMethod, {kAny, kAny}, kBool, Includes},
  };
  for (const Type type : {kBool, kInt, kString, kQuantity, kVersion, kList}) {
    all.push_back({"==", kOperator, {type, type}, kBool, Equals});
    all.push_back({"!=", kOperator, {type, type}, kBool, Differs});
  }
  for (const Type type : {kBool, kInt, kString}) {
    all.push_back({"<", kOperator, {type, type}, kBool, Ordered<PlainOrder, std::is_lt>});
    all.push_back({"<=", kOperator, {type, type}, kBool, Ordered<PlainOrder, std::is_lteq>});
    all.push_back({">", kOperator, {type, type}, kBool, Ordered<PlainOrder, std::is_gt>});
    all.push_back({">=", kOperator, {type, type}, kBool, Ordered<PlainOrder, std::is_gteq>});
  }
  for (const Type type : {kQuantity, kVersion}) {
    all.push_back({"compareTo", kMethod, {type, type}, kInt, CompareTo});
    all.push_back({"isLessThan", kMethod, {type, type}, kBool, Ordered<RankOrder, std::is_lt>});
    all.push_back({"isGreaterThan", kMethod, {type, type}, kBool, Ordered<RankOrder, std::is_gt>});
  }
  return all;
}

}  // namespace

std::span<const Function> AllFunctions() {
  static const auto* const kAll = new std::vector<Function>(ListFunctions());
  return *kAll;
}

const Function& InLiteralsFunction() {
  static const auto* const kFunction =
      new Function{"in", Notation::kOperator, {Type::kAny, Type::kList}, Type::kBool, InLiterals};
  return *kFunction;
}

}  // namespace cardroom::cel
