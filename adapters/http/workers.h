// Threads for work that may block. There are as many as there are jobs, and they end when they are idle.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace cardroom::http {

// Thread-safe.
class Workers {
 public:
  ~Workers();  // Waits for the jobs.

  // Starts the job at once. False if the system gives no thread for it.
  bool Run(std::function<void()> job);

 private:
  struct Worker {
    std::function<void()> job;
    std::condition_variable woken;
    bool ended = false;
    std::jthread thread;
  };

  void Work(Worker& worker);

  std::mutex mutex_;  // Guards the rest.
  bool stopping_ = false;
  std::vector<Worker*> idle_;  // The last one goes first: its caches are warm, and the others get to end.
  std::list<Worker> all_;
};

}  // namespace cardroom::http
