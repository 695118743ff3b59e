#include "adapters/kube/field.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {

using simdjson::dom::element;

FieldReader::FieldReader(element object) : object_(object) {
  steps_.reserve(256);
  steps_.emplace_back();
}

Field FieldReader::Reached(element value) {
  steps_.back().present = !value.is_null();
  return {this, steps_.size() - 1, value};
}

Field::Field(FieldReader* reader, size_t step, std::optional<element> value)
    : reader_(reader), step_(step), value_(value.value_or(element())), present_(value && !value->is_null()) {}

Field Field::operator[](std::string_view key) const {
  if (present_ && !is_mapping()) WarnExpected("a mapping");
  reader_->AddStep(step_).key = key;
  if (element member; is_mapping() && !value_[key].get(member)) return reader_->Reached(member);
  return {reader_, reader_->steps_.size() - 1, std::nullopt};
}

Field Field::FirstOf(std::span<const std::string_view> keys) const {
  if (!is_mapping()) return Absent();
  for (const auto [key, member] : simdjson::dom::object(value_)) {
    if (std::ranges::find(keys, key) != keys.end() && !member.is_null()) return (*this)[key];
  }
  return Absent();
}

bool Field::MayVisit(size_t entries) const {
  if (reader_->entries_visited_ + entries > kMaxEntries) {
    Warn("the object has more than the limit of " + std::to_string(kMaxEntries) + " entries");
    return false;
  }
  reader_->entries_visited_ += entries;
  return true;
}

std::vector<Field> Field::Items() const {
  std::vector<Field> items;
  if (simdjson::dom::array array; present_ && !value_.get(array)) {
    if (!MayVisit(array.size())) return items;
    items.reserve(array.size());
    for (const element item : array) {
      FieldReader::Step& step = reader_->AddStep(step_);
      step.index = std::ssize(items);
      step.listed = true;
      items.push_back(reader_->Reached(item));
    }
  } else if (present_) {
    WarnExpected("a list");
  }
  return items;
}

std::vector<Field> Field::Members() const {
  std::vector<Field> members;
  if (simdjson::dom::object object; present_ && !value_.get(object)) {
    if (!MayVisit(object.size())) return members;
    members.reserve(object.size());
    for (const auto [name, member] : object) {
      FieldReader::Step& step = reader_->AddStep(step_);
      step.key = name;
      step.listed = true;
      members.push_back(reader_->Reached(member));
    }
  } else if (present_) {
    WarnExpected("a mapping");
  }
  return members;
}

std::string_view Field::key() const { return reader_->steps_[step_].key; }

std::optional<std::string_view> Field::Scalar() const {
  if (!present_ || value_.is_object() || value_.is_array()) return std::nullopt;
  reader_->steps_[step_].read = true;
  if (std::string_view text; !value_.get(text)) return text;
  if (!value_.is_double() || value_.is_int64() || value_.is_uint64()) {
    return reader_->number_texts_.emplace_front(simdjson::minify(value_));
  }
  // The shortest text that reads back as this number: 0.1 must not become 0.10000000000000001.
  std::array<char, 32> text{};
  char* end = std::to_chars(text.data(), text.data() + text.size(), value_.get_double().value_unsafe()).ptr;
  return reader_->number_texts_.emplace_front(text.data(), end);
}

std::string_view Field::Text() const {
  const std::optional<std::string_view> text = Scalar();
  if (text) reader_->steps_[step_].as_text = true;
  if (present_ && !text) WarnExpected("a string");
  return text.value_or("");
}

std::vector<std::string> Field::Strings() const {
  std::vector<std::string> strings;
  for (const Field& item : Items()) strings.push_back(item.String());
  return strings;
}

std::optional<bool> Field::Bool() const {
  if (!present_) return std::nullopt;
  const std::string_view text = Scalar().value_or("");
  // kubectl reads YAML 1.1, in which these words are booleans too.
  if (text == "yes" || text == "on") return true;
  if (text == "no" || text == "off") return false;
  const std::optional<bool> value = ParseBool(text);
  if (!value) WarnExpected("true or false");
  return value;
}

std::optional<int64_t> Field::Integer(int64_t min, int64_t max) const {
  if (!present_) return std::nullopt;
  const std::optional<Quantity> number = ParseQuantity(Scalar().value_or(""));
  if (number && number->whole && number->value >= min && number->value <= max) return number->value;
  WarnExpected("a whole number from " + std::to_string(min) + " to " + std::to_string(max));
  return std::nullopt;
}

std::optional<int32_t> Field::Int32() const {
  return Integer(std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max());
}

std::optional<Quantity> Field::Amount() const {
  if (!present_) return std::nullopt;
  const std::optional<Quantity> quantity = ParseQuantity(Trim(Scalar().value_or("")));
  if (quantity && quantity->value >= 0) return quantity;
  WarnExpected(quantity ? "a quantity that is not negative" : "a quantity");
  return std::nullopt;
}

std::optional<int64_t> Field::Thousandths(int64_t most) const {
  if (!Amount()) return std::nullopt;
  return ParseQuantity(Trim(Scalar().value_or("")), most).value_or(Quantity{}).milli;
}

std::optional<int64_t> Field::Int64() const {
  if (!present_) return std::nullopt;
  const std::string_view text = Scalar().value_or("");
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size()) return number;
  WarnExpected("a whole number of 64 bits");
  return std::nullopt;
}

std::optional<absl::Time> Field::Time() const {
  if (!present_) return std::nullopt;
  std::string text(Scalar().value_or(""));
  // YAML writers put a space for the T, and may leave out the time or the zone.
  if (text.size() == 10) text += "T00:00:00";
  if (text.size() == 19) text += 'Z';
  if (text.size() > 10 && text[10] == ' ') text[10] = 'T';
  const std::optional<absl::Time> time = ParseTime(text);
  if (!time) WarnExpected("a time such as 2026-03-09T14:05:07Z");
  return time;
}

std::optional<std::string> Field::ReadJson(absl::FunctionRef<void(const Field&)> read) const {
  const std::string_view text = Text();
  simdjson::dom::parser parser;
  element root;
  if (parser.parse(text.data(), text.size()).get(root)) return "invalid JSON";
  FieldReader reader(root);
  return reader.FirstWarningOf([&] { read(reader.root()); });
}

bool Field::ReadJsonOrWarn(absl::FunctionRef<void(const Field&)> read) const {
  const std::optional<std::string> problem = ReadJson(read);
  if (problem) Warn(*problem);
  return !problem;
}

std::string Field::Path() const {
  std::string path;
  for (size_t at = step_; at != 0; at = reader_->steps_[at].parent) {
    const FieldReader::Step& step = reader_->steps_[at];
    const std::string name = step.index >= 0 ? std::to_string(step.index) : documents::Printable(step.key);
    const bool bracketed = step.index >= 0 || name.find_first_of("./") != std::string::npos;
    path.insert(0, bracketed ? '[' + name + ']' : '.' + name);
  }
  return path.starts_with('.') ? path.substr(1) : path;
}

std::string Field::Describe(std::string_view problem) const {
  return (step_ == 0 ? "" : Path() + ": ") + std::string(problem);
}

void Field::Warn(std::string_view problem) const {
  constexpr size_t kMaxWarnings = 8;
  std::vector<std::string>& warnings = reader_->warnings_;
  if (reader_->first_warning_ && warnings.size() >= kMaxWarnings) return;
  std::string warning = Describe(problem);
  if (!reader_->first_warning_) reader_->first_warning_ = warning;
  if (warnings.size() < kMaxWarnings &&
      std::find(warnings.begin(), warnings.end(), warning) == warnings.end()) {
    warnings.push_back(std::move(warning));
  }
}

void Field::WarnExpected(std::string_view expected) const {
  const std::optional<std::string_view> text = Scalar();
  const std::string found = text           ? documents::Quoted(*text)
                            : !present_    ? "nothing"
                            : is_mapping() ? "a mapping"
                                           : "a list";
  Warn("expected " + std::string(expected) + ", found " + found);
}

}  // namespace cardroom::kube
