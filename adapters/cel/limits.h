// What one expression may cost. docs/selectors.md states these.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cardroom::cel {

inline constexpr size_t kMaxExpressionBytes = 10 * 1024;  // The API server's limit.
inline constexpr int kMaxDepth = 100;
inline constexpr size_t kMaxPatterns = 64;
inline constexpr int kMaxPatternInstructions = 10'000;  // Of RE2, in all patterns together.
// For one device. A step is an operation, a list item, or a byte of a string that a function reads.
inline constexpr int64_t kMaxSteps = 1'000'000;
// Comparing two strings takes one step, and one more for each so many bytes of the shorter.
inline constexpr size_t kComparedBytesPerStep = 128;

}  // namespace cardroom::cel
