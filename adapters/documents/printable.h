// Makes users' text safe to put in a message for a terminal or a log, or in JSON.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace cardroom::documents {

// `text` on one line, with control characters, bidirectional overrides and invalid UTF-8 written as
// \xNN. Text beyond `max_bytes` is replaced with "...".
std::string Printable(std::string_view text, size_t max_bytes = 320);

// Printable, cut shorter and in double quotes: for showing a value that was refused.
std::string Quoted(std::string_view text);

// `text`, which is UTF-8, as a JSON string.
std::string JsonString(std::string_view text);
void AppendJsonString(std::string_view text, std::string& out);

}  // namespace cardroom::documents
