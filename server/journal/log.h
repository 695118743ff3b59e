// The server's log, on standard error. Silent until StartLog, so that an embedded server prints nothing.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/threads/mutex.h"

namespace cardroom::server {

enum class Severity : uint8_t { kDebug, kInfo, kWarning, kError };

// `level` is "debug", "info", "warning" or "error". Call it before starting threads.
void StartLog(const std::string& level);

// Writes one line, with control characters escaped.
void Log(Severity severity, std::string_view message) CARDROOM_UNLOCKED;

// Writes one line as it is to standard output, whatever the level.
void Audit(const std::string& line) CARDROOM_UNLOCKED;

}  // namespace cardroom::server
