// Reads CEL's grammar.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "adapters/cel/tree.h"

namespace cardroom::cel {

// Fills an empty `program`, which does not point into `expression`.
absl::Status Parse(std::string_view expression, Program& program);

}  // namespace cardroom::cel
