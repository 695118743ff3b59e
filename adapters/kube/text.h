// The small text formats that labels and annotations use.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"

namespace cardroom::kube {

std::string_view Trim(std::string_view text);

// Every piece, empty ones too. The pieces point into `text`.
std::vector<std::string_view> Split(std::string_view text, char separator);

// The trimmed items of a comma list, without the empty ones.
std::vector<std::string> CommaList(std::string_view text);

// As Go's strconv.ParseBool: 1, t, T, true, True, TRUE, and their opposites.
std::optional<bool> ParseBool(std::string_view text);

// A plain decimal from 0 to 2^31 - 1.
std::optional<int32_t> ParseCount(std::string_view text);

// RFC 3339, with a year from 1 to 9999.
std::optional<absl::Time> ParseTime(std::string_view text);

// RFC 3339 in UTC, to the second.
std::string FormatTime(absl::Time time);

}  // namespace cardroom::kube
