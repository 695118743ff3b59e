// Quantities as selectors compare them: exact to a billionth, and far beyond the amounts that the core
// counts.
#pragma once

#include <optional>
#include <string_view>

#include "absl/numeric/int128.h"

namespace cardroom::cel {

struct Quantity {
  absl::int128 billionths;
};

// Rounds away from zero. nullopt if `text` is malformed, above 1e27, or has too many digits to be held
// exactly.
std::optional<Quantity> ReadQuantity(std::string_view text);

}  // namespace cardroom::cel
