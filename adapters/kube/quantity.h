// Kubernetes' resource quantities: `6k`, `1.5Gi`, `1e3`, `100m`.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/model/objects.h"

namespace cardroom::kube {

// More than any node offers.
inline constexpr int64_t kTooMuch = kMaxAmount + 1;

// Both forms are rounded away from zero, as Kubernetes does, and saturate at +-kTooMuch.
struct Quantity {
  int64_t value = 0;
  int64_t milli = 0;  // In thousandths.
  bool whole = true;  // Whether `value` needed no rounding.
};

// nullopt if `text` is not a quantity.
std::optional<Quantity> ParseQuantity(std::string_view text);

}  // namespace cardroom::kube
