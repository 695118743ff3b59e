// Small helpers for strings.
#pragma once

#include <cmath>
#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"

namespace cardroom {

// Debian 12's Abseil has a string_view of its own, which is not the standard one.
inline absl::string_view Absl(std::string_view text) { return {text.data(), text.size()}; }

// "1 pod", "2 pods".
inline std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", Absl(noun), count == 1 ? "" : "s");
}

// "0.25 GPU-hours", "11.7 GPU-hours".
inline std::string FormatGpuHours(double hours) {
  const double places = hours < 0.1 ? 1000 : hours < 10 ? 100 : 10;
  const double rounded = std::round(hours * places) / places;
  return absl::StrCat(rounded, rounded == 1 ? " GPU-hour" : " GPU-hours");
}

}  // namespace cardroom
