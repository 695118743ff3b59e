// Posts the events that tell tenants why their pods were evicted.
#pragma once

#include <chrono>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "server/journal/journal.h"
#include "server/live/executor/kube_calls.h"
#include "server/live/executor/work_queue.h"

namespace cardroom::server {

// Each victim gets an event. So does its controller, which outlives it, but only one for all of its pods that
// go for one preemptor in quick succession. The requests have threads of their own, so that no eviction waits
// for them. Thread-safe.
class Announcer {
 public:
  Announcer(const KubeCalls& calls, const Settings& settings) : calls_(calls), settings_(settings) {}

  void Start();
  // Gives the events that are due this long to be posted.
  void Flush(absl::Duration time);
  void Stop() { queue_.Stop(); }

  // For an event of the kind kEvicted. Returns at once.
  void Tell(const Event& eviction);

 private:
  using Time = std::chrono::steady_clock::time_point;
  // The namespace, the UIDs of the controller and the preemptor, and the grounds.
  using Key = std::tuple<std::string, std::string, std::string, Grounds>;
  struct Batch {
    std::vector<Event> evictions;
    Time first;
    Time last;
  };

  void Close(const Key& key, bool at_once);
  void Post(const KubeEvent& event, int failures = 0);

  const KubeCalls& calls_;
  const Settings& settings_;
  Mutex mutex_;
  std::condition_variable_any posted_;
  std::map<Key, Batch> batches_ ABSL_GUARDED_BY(mutex_);
  int unposted_ ABSL_GUARDED_BY(mutex_) = 0;  // Events, with one for each batch.
  WorkQueue queue_;
};

}  // namespace cardroom::server
