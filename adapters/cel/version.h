// Semantic versions, as semver.org 2.0.0 defines them.
#pragma once

#include <compare>
#include <string_view>

namespace cardroom::cel {

struct Version {
  std::string_view text;
};

// Each number must also fit 64 bits.
bool IsVersion(std::string_view text);

// By precedence, in which what follows a `+` has no part.
std::strong_ordering CompareVersions(Version a, Version b);

}  // namespace cardroom::cel
