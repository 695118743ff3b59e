// Splits an expression into tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace cardroom::cel {

struct Token {
  enum Kind { kEnd, kName, kInteger, kString, kSymbol };

  Kind kind = kEnd;
  int offset = 0;
  std::string_view text;  // As written.
  std::string decoded;    // Of a string.
};

// The last token is a kEnd. Literals and operators outside the subset are refused here.
absl::StatusOr<std::vector<Token>> Tokenize(std::string_view expression);

}  // namespace cardroom::cel
