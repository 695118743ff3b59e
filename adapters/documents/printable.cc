#include "adapters/documents/printable.h"

#include <simdjson.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace cardroom::documents {
namespace {

// The length of the harmless character that starts `text`, or 0.
size_t HarmlessLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const std::string_view character = text.substr(0, lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2);
  if (!simdjson::validate_utf8(character.data(), character.size())) return 0;
  if (character.size() == 2) return character <= "\xc2\x9f" ? 0 : 2;
  if (character.size() == 4) return 4;
  const int point = (lead & 0x0f) << 12 | (character[1] & 0x3f) << 6 | (character[2] & 0x3f);
  const bool reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
  return reorders ? 0 : 3;
}

}  // namespace

std::string Printable(std::string_view text, size_t max_bytes) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string out;
  for (size_t at = 0; at < text.size();) {
    if (at >= max_bytes) return out + "...";
    if (const size_t length = HarmlessLength(text.substr(at))) {
      out += text.substr(at, length);
      at += length;
    } else {
      const auto byte = static_cast<unsigned char>(text[at++]);
      out += {'\\', 'x', kHex[byte >> 4], kHex[byte & 15]};
    }
  }
  return out;
}

std::string Quoted(std::string_view text) { return '"' + Printable(text, 80) + '"'; }

std::string JsonString(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
}

void AppendJsonString(std::string_view text, std::string& out) {
  int escapes = 0;  // Counted without a branch, which is quicker for short texts.
  for (const char c : text)
    escapes += int{static_cast<unsigned char>(c) < 0x20} | int{c == '"'} | int{c == '\\'};
  if (escapes > 0) {
    out += JsonString(text);
  } else {
    out += '"';
    out += text;
    out += '"';
  }
}

}  // namespace cardroom::documents
