// Internal: lenient reading of JSON fields.
#pragma once

#include <simdjson.h>

#include <string>
#include <string_view>

namespace cardroom::kubeapi {

using MaybeElement = simdjson::simdjson_result<simdjson::dom::element>;

// Empty if the field is missing or no string.
inline std::string Text(const MaybeElement& field) {
  std::string_view text;
  return field.get(text) == simdjson::SUCCESS ? std::string(text) : std::string();
}

}  // namespace cardroom::kubeapi
