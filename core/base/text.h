// Small helpers for strings.
#pragma once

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

}  // namespace cardroom
