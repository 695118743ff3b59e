#include "adapters/kube/text.h"

#include <algorithm>
#include <charconv>

namespace cardroom::kube {

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    pieces.push_back(text.substr(0, end));
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string> CommaList(std::string_view text) {
  std::vector<std::string> items;
  if (text.empty()) return items;
  for (const std::string_view piece : Split(text, ',')) {
    if (const std::string_view item = Trim(piece); !item.empty()) items.emplace_back(item);
  }
  return items;
}

std::optional<bool> ParseBool(std::string_view text) {
  if (text == "1" || text == "t" || text == "T" || text == "true" || text == "True" || text == "TRUE")
    return true;
  if (text == "0" || text == "f" || text == "F" || text == "false" || text == "False" || text == "FALSE")
    return false;
  return std::nullopt;
}

std::optional<int32_t> ParseCount(std::string_view text) {
  int32_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 0) return std::nullopt;
  return count;
}

std::optional<absl::Time> ParseTime(std::string_view text) {
  // Abseil alone would take "infinite-future", and years of any length.
  if (text.size() < 20 || !ParseCount(text.substr(0, 4)).value_or(0) || text[4] != '-') return std::nullopt;
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, {text.data(), text.size()}, &time, nullptr)) return std::nullopt;
  return time;
}

std::string FormatTime(absl::Time time) {
  return absl::FormatTime("%E4Y-%m-%dT%H:%M:%SZ", time, absl::UTCTimeZone());
}

}  // namespace cardroom::kube
