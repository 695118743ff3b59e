#include "adapters/shim/json_memory.h"

namespace cardroom::shim {
namespace {

// Each token has an entry of 4 bytes in the index. The tape has 8 for a bracket or a text, 16 for a number.
constexpr size_t kSeparatorBytes = 4;
constexpr size_t kBracketBytes = 12;
constexpr size_t kValueBytes = 20;

// Up to this size, assuming the worst costs less than counting.
constexpr size_t kUncountedBytes = size_t{256} << 10;
constexpr size_t kWorstPerByte = (kValueBytes + kSeparatorBytes) / 2;

}  // namespace

size_t DomBytes(std::string_view json) {
  if (json.size() <= kUncountedBytes) return kWorstPerByte * json.size();
  size_t bytes = 0;
  bool in_text = false;
  bool in_word = false;
  bool escaped = false;
  for (const char letter : json) {
    const bool quote = letter == '"' && !escaped;
    escaped = letter == '\\' && !escaped;
    if (in_text) {
      in_text = !quote;
      continue;
    }
    const bool follows_word = in_word;
    in_word = false;
    if (quote) {
      in_text = true;
      bytes += kValueBytes;
    } else if (letter == ',' || letter == ':') {
      bytes += kSeparatorBytes;
    } else if (letter == '{' || letter == '}' || letter == '[' || letter == ']') {
      bytes += kBracketBytes;
    } else if (letter != ' ' && letter != '\n' && letter != '\t' && letter != '\r') {
      in_word = letter > ' ';  // simdjson takes some control characters for separators.
      if (!follows_word || !in_word) bytes += kValueBytes;
    }
  }
  return bytes;
}

}  // namespace cardroom::shim
