// Counts characters, and words the messages that point into an expression.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace cardroom::cel {

inline bool StartsCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

// Users' text between backticks, printable and cut short.
std::string Ticked(std::string_view text);

// kInvalidArgument, with the column of the byte at `offset`, and its line unless that is the first.
absl::Status ErrorAt(std::string_view expression, size_t offset, std::string_view cause);

}  // namespace cardroom::cel
