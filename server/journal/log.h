// The server's log, on standard error. Silent until StartLog, so that an embedded server prints nothing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace cardroom::server {

enum class Severity : uint8_t { kDebug, kInfo, kWarning, kError };

// `level` is "debug", "info", "warning" or "error". Call it before starting threads.
void StartLog(const std::string& level);

// Writes one line, with control characters escaped. Never call it under Guardedthe state's lock.
void Log(Severity severity, std::string_view message);

// Writes one line as it is to standard output, whatever the level. Never call it under Guardedthe state's
// lock.
void Audit(const std::string& line);

}  // namespace cardroom::server
