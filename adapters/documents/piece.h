// Internal: a piece of JSON text cut from the input, and its parsing.
#pragma once

#include <simdjson.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace cardroom::documents {

// Stands for YAML's `<<`, which a quoted "<<" is not.
inline constexpr std::string_view kMergeKey = "\x7f<<";

struct Piece {
  std::string json;
  int64_t line = 1;
  int64_t skipped_lines = 0;  // Those of the items that were cut out of it.
};

struct ParsedPiece {
  simdjson::dom::element root;
  std::string repeated_key;  // The path of the first one, if any. Its last value was kept.
};

// Parses `piece` into `tree` and resolves its merge keys and repeated keys. May rewrite the piece.
absl::StatusOr<ParsedPiece> ParsePiece(Piece& piece, simdjson::dom::parser& parser,
                                       simdjson::dom::document& tree);

// For a piece whose end was not found: the syntax error that hid it, or else `otherwise`.
absl::Status FirstFault(const Piece& piece, const absl::Status& otherwise);

// Whether `text` is a JSON number that simdjson can hold.
bool IsOrdinaryNumber(std::string_view text);

}  // namespace cardroom::documents
