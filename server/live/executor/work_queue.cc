#include "server/live/executor/work_queue.h"

#include <algorithm>

namespace cardroom::server {

absl::Duration RetryDelay(int failures) {
  if (failures == 0) return absl::ZeroDuration();
  return std::min(absl::Milliseconds(50) * (1 << std::min(failures, 10)), absl::Seconds(5));
}

void WorkQueue::Start(int threads) {
  for (int i = 0; i < threads; ++i)
    threads_.emplace_back([this](const std::stop_token& stop) { Work(stop); });
}

void WorkQueue::Add(std::function<void()> task, absl::Duration delay) {
  const MutexLock lock(mutex_);
  tasks_.emplace(std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(delay), std::move(task));
  added_.notify_all();
}

void WorkQueue::Persist(std::function<bool()> attempt, int failures) {
  Add(
      [this, attempt = std::move(attempt), failures] {
        if (!attempt()) Persist(attempt, failures + 1);
      },
      RetryDelay(failures));
}

void WorkQueue::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

void WorkQueue::Work(const std::stop_token& stop) {
  const MutexLock lock(mutex_);
  while (added_.wait(mutex_, stop, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return !tasks_.empty(); }) &&
         !stop.stop_requested()) {
    const Time due = tasks_.begin()->first;
    if (due > std::chrono::steady_clock::now()) {
      added_.wait_until(mutex_, stop, due, [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
        return tasks_.empty() || tasks_.begin()->first != due;
      });
      continue;
    }
    {
      const auto task = tasks_.extract(tasks_.begin());
      mutex_.unlock();
      task.mapped()();
    }
    mutex_.lock();
  }
}

}  // namespace cardroom::server
