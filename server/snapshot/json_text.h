// Internal: reads a simdjson tree leniently, and writes JSON straight into a string.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>
#include <vector>

#include "adapters/documents/printable.h"

namespace cardroom::snapshot {

// Empty if it is missing or no string.
template <typename Element>
std::string_view TextOf(const Element& value) {
  std::string_view text;
  return value.get(text) ? std::string_view() : text;
}

// Empty if it is missing or no list.
inline std::vector<simdjson::dom::element> ItemsOf(
    const simdjson::simdjson_result<simdjson::dom::element>& value) {
  std::vector<simdjson::dom::element> items;
  if (simdjson::dom::array list; !value.get(list)) {
    items.reserve(list.size());
    for (const simdjson::dom::element item : list) items.push_back(item);
  }
  return items;
}

// What the converter takes a scalar to say.
std::string ScalarText(simdjson::dom::element value);

// Unless the mapping or the list has just begun.
inline void AppendComma(std::string& out) {
  if (out.back() != '{' && out.back() != '[') out += ',';
}

inline void AppendKey(std::string_view key, std::string& out) {
  AppendComma(out);
  documents::AppendJsonString(key, out);
  out += ':';
}

inline void AppendMember(std::string_view key, std::string_view text, std::string& out) {
  AppendKey(key, out);
  documents::AppendJsonString(text, out);
}

inline void AppendScalar(simdjson::dom::element value, std::string& out) {
  if (value.is_string()) return documents::AppendJsonString(TextOf(value), out);
  out += value.is_null() ? "null" : ScalarText(value);
}

}  // namespace cardroom::snapshot
