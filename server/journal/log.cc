#include "server/journal/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <cstdio>

#include "adapters/documents/printable.h"

namespace cardroom::server {
namespace {

std::shared_ptr<spdlog::logger>& Logger() {
  static std::shared_ptr<spdlog::logger> logger;
  return logger;
}

}  // namespace

void StartLog(const std::string& level) {
  Logger() = spdlog::stderr_color_mt("cardroom");
  Logger()->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
  Logger()->set_level(spdlog::level::from_str(level));
}

void Log(Severity severity, std::string_view message) {
  constexpr spdlog::level::level_enum kLevels[] = {spdlog::level::debug, spdlog::level::info,
                                                   spdlog::level::warn, spdlog::level::err};
  const spdlog::level::level_enum level = kLevels[static_cast<int>(severity)];
  if (!Logger() || !Logger()->should_log(level)) return;
  Logger()->log(level, spdlog::string_view_t(documents::Printable(message, 2000)));
}

void Audit(const std::string& line) {
  if (!Logger()) return;
  std::fputs((line + "\n").c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace cardroom::server
