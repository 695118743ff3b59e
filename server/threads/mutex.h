// Locks that clang's thread-safety analysis can follow, which scripts/lint runs. Debian's absl::Mutex is
// built with its slow deadlock detector, and cannot wait with a stop token.
#pragma once

#include <condition_variable>
#include <mutex>
#include <stop_token>

#include "absl/base/thread_annotations.h"
#include "absl/time/time.h"

namespace cardroom::server {

class ABSL_LOCKABLE Mutex : private std::mutex {
 public:
  void lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { std::mutex::lock(); }
  void unlock() ABSL_UNLOCK_FUNCTION() ABSL_NO_THREAD_SAFETY_ANALYSIS { std::mutex::unlock(); }
};

class ABSL_SCOPED_LOCKABLE MutexLock : private std::lock_guard<Mutex> {
 public:
  explicit MutexLock(Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) ABSL_NO_THREAD_SAFETY_ANALYSIS
      : lock_guard(mutex) {}
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;
};

// Stands for the lock of GuardedState in annotations, so that they need no path to that object.
inline struct ABSL_LOCKABLE StateLockRole {
} state_lock;
#define CARDROOM_LOCKED ABSL_EXCLUSIVE_LOCKS_REQUIRED(state_lock)
#define CARDROOM_UNLOCKED ABSL_LOCKS_EXCLUDED(state_lock)

// Sleeps. False if a stop was requested.
inline bool Pause(absl::Duration time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, absl::ToChronoNanoseconds(time), [] { return false; });
  return !stop.stop_requested();
}

}  // namespace cardroom::server
