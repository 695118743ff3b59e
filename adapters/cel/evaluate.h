// Runs a compiled expression on one device.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "adapters/cel/tree.h"
#include "core/model/device_slice.h"

namespace cardroom::cel {

// `expression` is the text that `program` was made of, for the place of an error.
absl::StatusOr<bool> Evaluate(const Program& program, std::string_view expression,
                              const PublishedDevice& device);

}  // namespace cardroom::cel
