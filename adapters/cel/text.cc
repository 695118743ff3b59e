#include "adapters/cel/text.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "core/base/text.h"

namespace cardroom::cel {

std::string Ticked(std::string_view text) { return absl::StrCat("`", documents::Printable(text, 64), "`"); }

absl::Status ErrorAt(std::string_view expression, size_t offset, std::string_view cause) {
  std::string_view before = expression.substr(0, offset);
  std::string line;
  if (const size_t line_end = before.rfind('\n'); line_end != std::string_view::npos) {
    line = absl::StrCat("line ", std::ranges::count(before, '\n') + 1, ", ");
    before.remove_prefix(line_end + 1);
  }
  const auto column = std::ranges::count_if(before, StartsCharacter) + 1;
  return absl::InvalidArgumentError(absl::StrCat(Absl(cause), ", at ", line, "column ", column));
}

}  // namespace cardroom::cel
