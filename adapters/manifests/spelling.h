// Tells a mistyped word from another word.
#pragma once

#include <string_view>

namespace cardroom::manifests {

// Whether the two differ only in case, '-' and '_', and by one letter that is added, lost, changed or swapped
// with the next. A long word may have two such slips.
bool IsNearMiss(std::string_view written, std::string_view word);

}  // namespace cardroom::manifests
