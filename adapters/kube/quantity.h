// Kubernetes' resource quantities: `6k`, `1.5Gi`, `1e3`, `100m`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/model/objects.h"

namespace cardroom::kube {

// More than any node offers.
inline constexpr int64_t kTooMuch = kMaxAmount + 1;

// The highest `most` that ParseQuantity takes.
inline constexpr int64_t kMostThousandths = int64_t{1} << 59;

// Both forms are rounded away from zero, as Kubernetes does.
struct Quantity {
  int64_t value = 0;
  int64_t milli = 0;  // In thousandths.
  bool whole = true;  // Whether `value` needed no rounding.
};

// nullopt if `text` is not a quantity. Both forms saturate at +-`most`.
std::optional<Quantity> ParseQuantity(std::string_view text, int64_t most = kTooMuch);

}  // namespace cardroom::kube
