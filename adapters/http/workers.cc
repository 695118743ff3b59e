#include "adapters/http/workers.h"

#include <system_error>
#include <utility>

namespace cardroom::http {

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (Worker* worker : idle_) worker->woken.notify_one();
  }
  all_.clear();
}

bool Workers::Run(std::function<void()> job) {
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    Worker& worker = *idle_.back();
    idle_.pop_back();
    worker.job = std::move(job);
    worker.woken.notify_one();
    return true;
  }
  all_.remove_if([](const Worker& worker) { return worker.ended; });
  Worker& worker = all_.emplace_back();
  worker.job = std::move(job);
  try {
    worker.thread = std::jthread([this, &worker] { Work(worker); });
  } catch (const std::system_error&) {
    all_.pop_back();
    return false;
  }
  return true;
}

void Workers::Work(Worker& worker) {
  constexpr auto kIdleTime = std::chrono::seconds(30);
  std::unique_lock lock(mutex_);
  while (worker.job) {
    lock.unlock();
    std::exchange(worker.job, nullptr)();
    lock.lock();
    idle_.push_back(&worker);
    worker.woken.wait_for(lock, kIdleTime, [&] { return worker.job || stopping_; });
  }
  std::erase(idle_, &worker);
  worker.ended = true;
}

}  // namespace cardroom::http
