// JSON, written as the YAML that `kubectl -o yaml` would print.
#pragma once

#include <simdjson.h>

#include <string>

namespace cardroom::documents {

// Appends `value` as one document, with a final line break. The text is ASCII, and reads the same in YAML 1.1
// and 1.2.
void AppendYaml(simdjson::dom::element value, std::string& out);

}  // namespace cardroom::documents
