// Lenient reading of an object's fields, with warnings that name them.
#pragma once

#include <simdjson.h>

#include <cstdint>
#include <forward_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "adapters/kube/quantity.h"

namespace cardroom::kube {

inline constexpr size_t kMaxEntries = 50'000;

class FieldReader;

// A place in an object, which may hold nothing. Cheap to copy; valid as long as its FieldReader.
//
// An absent or null field reads as empty, silently. A field of the wrong type reads as empty too,
// and warns. Where the meaning is clear, the type is not wrong: 8 is a string and "8" a number.
class Field {
 public:
  bool present() const { return present_; }
  bool is_mapping() const { return present_ && value_.is_object(); }

  // `key` must outlive the result.
  Field operator[](std::string_view key) const;
  // The first member that has one of the keys, in one pass.
  Field FirstOf(std::span<const std::string_view> keys) const;

  // A field that holds nothing, for a search that found nothing.
  Field Absent() const { return {reader_, step_, std::nullopt}; }

  // The entries of a sequence, or the values of a mapping, in order. Once one object has given
  // kMaxEntries of them, the rest are unreadable.
  std::vector<Field> Items() const;
  std::vector<Field> Members() const;

  // The key under which its mapping holds this field.
  std::string_view key() const;

  // Valid as long as the FieldReader.
  std::string_view Text() const;
  std::string String() const { return std::string(Text()); }
  std::vector<std::string> Strings() const;

  std::optional<bool> Bool() const;
  std::optional<int64_t> Integer(int64_t min, int64_t max) const;
  std::optional<int32_t> Int32() const;
  std::optional<Quantity> Amount() const;  // A quantity that is not negative.
  // Likewise, but in thousandths, rounded up, and cut to `most`, which may be up to kMostThousandths.
  std::optional<int64_t> Thousandths(int64_t most) const;
  std::optional<int64_t> Int64() const;    // Exact over the whole range, and no quantity.
  std::optional<absl::Time> Time() const;  // RFC 3339, or a bare date.

  // The value that goes with the field's text. Warns if there is none, even for an absent field.
  template <typename T>
  std::optional<T> OneOf(std::initializer_list<std::pair<std::string_view, T>> choices) const {
    const std::string_view text = Text();
    for (const auto& [name, value] : choices) {
      if (name == text) return value;
    }
    std::string names;
    for (const auto& choice : choices) names.append(names.empty() ? "one of " : ", ").append(choice.first);
    WarnExpected(names);
    return std::nullopt;
  }

  // Parses a string that holds JSON, as many annotations do, and calls `read` with its root. Returns
  // the syntax error or the first warning that `read` gave, without adding it to this reader's.
  std::optional<std::string> ReadJson(absl::FunctionRef<void(const Field&)> read) const;
  // Likewise, but that becomes a warning of this field. False if there was one.
  bool ReadJsonOrWarn(absl::FunctionRef<void(const Field&)> read) const;

  // Such as `spec.containers[0].resources.limits[nvidia.com/gpu]`. Safe to print.
  std::string Path() const;

  // "path: problem". The problem must be safe to print already.
  std::string Describe(std::string_view problem) const;

  // Adds Describe(problem) to the reader's warnings.
  void Warn(std::string_view problem) const;

  // Warns that the field holds something else than `expected`, such as "a quantity".
  void WarnExpected(std::string_view expected) const;

  FieldReader& reader() const { return *reader_; }

 private:
  friend class FieldReader;
  Field(FieldReader* reader, size_t step, std::optional<simdjson::dom::element> value);

  std::optional<std::string_view> Scalar() const;
  bool MayVisit(size_t entries) const;

  FieldReader* reader_;
  size_t step_;
  simdjson::dom::element value_;
  bool present_;
};

// The state of reading one object. Not thread-safe.
class FieldReader {
 public:
  // How a field is reached from its parent: by `index` if that is not negative, else by `key`.
  struct Step {
    size_t parent = 0;
    std::string_view key;
    int64_t index = -1;
    bool listed = false;  // By Items or Members, and not by its name.
    bool present = false;
    bool read = false;     // Its value, and not only whether it is there.
    bool as_text = false;  // So a number stands for its digits.
  };

  // `object` must outlive the reader.
  explicit FieldReader(simdjson::dom::element object);
  FieldReader(const FieldReader&) = delete;
  FieldReader& operator=(const FieldReader&) = delete;

  Field root() { return {this, 0, object_}; }

  // Every step so far, each after its parent. The first is the root.
  const std::vector<Step>& steps() const { return steps_; }

  // The first few distinct warnings.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // Runs `read`, and returns the first warning that it gave, if any.
  template <typename Read>
  std::optional<std::string> FirstWarningOf(Read read) {
    std::optional<std::string> outer = std::exchange(first_warning_, std::nullopt);
    read();
    std::optional<std::string> inner = first_warning_;
    if (outer) first_warning_ = std::move(outer);
    return inner;
  }

 private:
  friend class Field;

  Step& AddStep(size_t parent) {
    Step& step = steps_.emplace_back();
    step.parent = parent;
    return step;
  }
  // For the step that was added last.
  Field Reached(simdjson::dom::element value);

  simdjson::dom::element object_;
  std::vector<Step> steps_;
  size_t entries_visited_ = 0;
  std::forward_list<std::string> number_texts_;
  std::vector<std::string> warnings_;
  std::optional<std::string> first_warning_;
};

}  // namespace cardroom::kube
