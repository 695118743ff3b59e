// Internal: waits that a stop request ends, on a clock that is never set back.
#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace cardroom::kubeapi {

using Clock = std::chrono::steady_clock;

// Takes an infinite duration too.
inline Clock::time_point After(absl::Duration duration) {
  return Clock::now() + absl::ToChronoNanoseconds(std::min(duration, absl::Hours(24 * 365)));
}

// How long to sleep in poll() on the way to `deadline`.
inline int PollMilliseconds(Clock::time_point deadline, std::chrono::milliseconds longest) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp(left, std::chrono::milliseconds(0), longest).count());
}

// False if `stop` was requested.
inline bool Sleep(absl::Duration duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, After(duration), [] { return false; });
  return !stop.stop_requested();
}

inline absl::Status Stopped() { return absl::CancelledError("the call to the API server was cancelled"); }

}  // namespace cardroom::kubeapi
