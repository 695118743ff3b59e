// Compiles the CEL expressions that select devices. docs/selectors.md lists the subset and its limits.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/model/device_slice.h"

namespace cardroom::cel {

// Any thread may call this. Equal expressions share one object while any is in use.
//
// An expression that is malformed, outside the subset or over a limit gives kInvalidArgument. The message is
// short and printable, and names the cause and its place: "the function `split` is not supported, at column
// 15".
absl::StatusOr<DeviceSelectorPtr> Compile(std::string_view expression);

}  // namespace cardroom::cel
