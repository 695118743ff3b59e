// A few threads for the writes that no caller waits for.
#pragma once

#include <functional>
#include <map>
#include <thread>
#include <vector>

#include "absl/time/time.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// How long to wait after so many failures in a row: from 100 ms, doubling up to 5 s.
absl::Duration RetryDelay(int failures);

// Thread-safe. Tasks start in the order in which they are due.
class WorkQueue {
 public:
  void Start(int threads);

  void Add(std::function<void()> task, absl::Duration delay = absl::ZeroDuration());
  // Runs `attempt` until it returns true.
  void Persist(std::function<bool()> attempt, int failures = 0);

  // Waits for the tasks that have started. No other ever will.
  void Stop();

 private:
  using Time = std::chrono::steady_clock::time_point;

  void Work(const std::stop_token& stop);

  Mutex mutex_;
  std::condition_variable_any added_;
  std::multimap<Time, std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> threads_;
};

}  // namespace cardroom::server
