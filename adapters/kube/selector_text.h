// Label selectors as kubectl's -l takes them.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/model/labels.h"

namespace cardroom::kube {

// Requirements, separated by commas: `a=b`, `a==b`, `a!=b`, `a in (b,c)`, `a notin (b,c)`, `a>1`, `a<1`,
// `a` and `!a`. An empty text selects everything. InvalidArgument is safe to print.
absl::StatusOr<Selector> ParseSelector(std::string_view text);

}  // namespace cardroom::kube
