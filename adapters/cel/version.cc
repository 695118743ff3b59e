#include "adapters/cel/version.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"

namespace cardroom::cel {
namespace {

using Identifiers = std::optional<std::string_view>;  // Joined by dots. Unset if there is none.

// Cuts `text` at the first `separator`, and returns what followed.
Identifiers CutAt(char separator, std::string_view& text) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

struct VersionParts {
  explicit VersionParts(std::string_view text) {
    build = CutAt('+', text);
    prerelease = CutAt('-', text);
    numbers = text;
  }

  Identifiers numbers;
  Identifiers prerelease;
  Identifiers build;
};

std::string_view TakeIdentifier(Identifiers& identifiers) {
  std::string_view first = *identifiers;
  identifiers = CutAt('.', first);
  return first;
}

bool AllIdentifiers(Identifiers identifiers, bool (*valid)(std::string_view)) {
  while (identifiers) {
    if (!valid(TakeIdentifier(identifiers))) return false;
  }
  return true;
}

bool IsNumeric(std::string_view identifier) { return std::ranges::all_of(identifier, absl::ascii_isdigit); }

std::strong_ordering CompareIdentifier(std::string_view a, std::string_view b) {
  const bool numeric = IsNumeric(a);
  if (numeric != IsNumeric(b)) return numeric ? std::strong_ordering::less : std::strong_ordering::greater;
  return numeric && a.size() != b.size() ? a.size() <=> b.size() : a <=> b;
}

std::strong_ordering CompareIdentifiers(Identifiers a, Identifiers b) {
  while (a && b) {
    const std::strong_ordering order = CompareIdentifier(TakeIdentifier(a), TakeIdentifier(b));
    if (std::is_neq(order)) return order;
  }
  return a.has_value() <=> b.has_value();
}

bool IsVersionNumber(std::string_view identifier) {
  return !identifier.empty() && (identifier == "0" || identifier.front() != '0') &&
         std::is_lteq(CompareIdentifier(identifier, "18446744073709551615"));
}

bool IsBuildIdentifier(std::string_view identifier) {
  return !identifier.empty() &&
         std::ranges::all_of(identifier, [](char c) { return absl::ascii_isalnum(c) || c == '-'; });
}

bool IsPrereleaseIdentifier(std::string_view identifier) {
  return IsNumeric(identifier) ? IsVersionNumber(identifier) : IsBuildIdentifier(identifier);
}

}  // namespace

bool IsVersion(std::string_view text) {
  const VersionParts parts(text);
  return std::ranges::count(*parts.numbers, '.') == 2 && AllIdentifiers(parts.numbers, IsVersionNumber) &&
         AllIdentifiers(parts.prerelease, IsPrereleaseIdentifier) &&
         AllIdentifiers(parts.build, IsBuildIdentifier);
}

std::strong_ordering CompareVersions(Version a, Version b) {
  const VersionParts left(a.text);
  const VersionParts right(b.text);
  if (const auto order = CompareIdentifiers(left.numbers, right.numbers); std::is_neq(order)) return order;
  if (left.prerelease && right.prerelease) return CompareIdentifiers(left.prerelease, right.prerelease);
  return right.prerelease.has_value() <=> left.prerelease.has_value();
}

}  // namespace cardroom::cel
