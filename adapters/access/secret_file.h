// Reads a file of the kind that a mounted Secret holds.
#pragma once

#include <chrono>
#include <string>

#include "absl/status/statusor.h"

namespace cardroom::access {

// The least time between two looks at such a file.
inline constexpr auto kRereadPeriod = std::chrono::seconds(1);

// InvalidArgument names the file, and says why it cannot be read.
absl::StatusOr<std::string> ReadSecretFile(const std::string& path);

}  // namespace cardroom::access
