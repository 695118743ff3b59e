// A mutex that times each hold, and that a long job can hand to those who wait.
#pragma once

#include <chrono>
#include <functional>
#include <mutex>

#include "absl/time/time.h"

namespace cardroom::server {

class TimedMutex {
 public:
  // `on_held` is called after each hold, without the lock.
  explicit TimedMutex(std::function<void(absl::Duration)> on_held) : on_held_(std::move(on_held)) {}

  void lock() {
    // Whoever waits holds the turnstile, so a thread that lets go cannot come back before it.
    const std::lock_guard fair(turnstile_);
    mutex_.lock();
    since_ = std::chrono::steady_clock::now();
  }
  void unlock() {
    const absl::Duration time = held();
    mutex_.unlock();
    on_held_(time);
  }
  absl::Duration held() const { return absl::FromChrono(std::chrono::steady_clock::now() - since_); }

 private:
  const std::function<void(absl::Duration)> on_held_;
  std::mutex turnstile_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace cardroom::server
