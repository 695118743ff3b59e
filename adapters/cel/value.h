// The values of a running expression. They own nothing: they point into the program, the device or a
// Workspace.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>
#include <variant>

#include "adapters/cel/limits.h"
#include "adapters/cel/quantity.h"
#include "adapters/cel/version.h"

namespace cardroom::cel {

// An error is a value, because `&&` and `||` may absorb it.
struct Fault {
  enum Cause {
    kNoAttribute,
    kNoCapacity,
    kNoQuantity,
    kNoVersion,
    kNoInteger,
    kOutOfRange,
    kWrongType,
    kVersionInLiterals,  // Nothing absorbs it: in Kubernetes it ends the evaluation.
    kTooManySteps,
  };

  Cause cause;
  int offset = -1;  // In the expression. The evaluator sets it.
  std::string_view subject;
};

// An optional without a value. One that has a value is that value; the node's type tells them apart.
struct Absent {};

// The device, or one of its maps. The node's type says which.
struct Container {
  std::string_view domain;
};

struct List;
using Value =
    std::variant<Absent, Fault, bool, int64_t, std::string_view, Quantity, Version, List, Container>;

struct List {
  const Value* items;
  size_t size;
};

inline std::span<const Value> ItemsOf(List list) { return {list.items, list.size}; }

inline Value QuantityValue(std::string_view text) {
  const std::optional<Quantity> quantity = ReadQuantity(text);
  return quantity ? Value(*quantity) : Fault{.cause = Fault::kNoQuantity, .subject = text};
}

// Without a list's items, which count as they are reached.
inline size_t StepsToRead(const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) return 1 + text->size();
  if (const auto* version = std::get_if<Version>(&value)) return 1 + version->text.size();
  return 1;
}

// The memory and the steps of one evaluation.
class Workspace {
 public:
  // False once the steps have run out.
  bool Spend(size_t steps) {
    steps_ += static_cast<int64_t>(steps);
    return !exhausted();
  }
  bool exhausted() const { return steps_ > kMaxSteps; }

  template <typename T>
  T* Allocate(size_t count) {
    return std::pmr::polymorphic_allocator<T>(&memory_).allocate(count);
  }

 private:
  int64_t steps_ = 0;
  std::array<std::byte, 1024> buffer_;
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
};

}  // namespace cardroom::cel
