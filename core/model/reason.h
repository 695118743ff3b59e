// Why a decision is what it is, kept as data until it is shown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace cardroom {

struct Reason {
  std::string_view code;  // A stable word for programs. docs/api.md lists them all.
  // Each {} stands for the next value, and each {noun} for the next as a count of that noun.
  std::string_view wording;
  std::vector<std::variant<int64_t, std::string>> values;

  std::string InWords() const;
  bool operator==(const Reason&) const = default;
};
using Reasons = std::vector<Reason>;

// Joined by semicolons, except where a wording begins or ends with a space.
std::string InWords(const Reasons& reasons);

// With every number set to 0, since counts change all the time.
Reasons WithoutNumbers(Reasons reasons);
// Without those of a plan that change as its victims age.
Reasons WithoutAges(Reasons reasons);

}  // namespace cardroom
