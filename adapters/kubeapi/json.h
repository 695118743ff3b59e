// Lenient reading of JSON fields.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>

namespace cardroom::kubeapi {

using MaybeElement = simdjson::simdjson_result<simdjson::dom::element>;

// The API server stores objects that nest 10,000 deep. One of them must not make a list unreadable.
inline simdjson::dom::parser NewObjectParser() {
  constexpr size_t kMaxDepth = 10'016;
  simdjson::dom::parser parser;
  // If this fails for lack of memory, so does parsing.
  [[maybe_unused]] const auto error = parser.allocate(simdjson::dom::MINIMAL_DOCUMENT_CAPACITY, kMaxDepth);
  return parser;
}

// Empty if the field is missing or no string.
inline std::string Text(const MaybeElement& field) {
  std::string_view text;
  return field.get(text) == simdjson::SUCCESS ? std::string(text) : std::string();
}

}  // namespace cardroom::kubeapi
