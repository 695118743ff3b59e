// Remembers recent searches, because schedulers repeat their questions many times a second.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/state/question.h"
#include "server/threads/mutex.h"

namespace cardroom::server {

// Thread-safe. An answer is reused while the view and the request are the same, for a few seconds at most,
// as the passing of time can make a pod old enough to be a victim. It keeps no view alive.
class DecisionCache {
 public:
  // As cardroom::Decide.
  DecisionPtr Decide(const Request& request) CARDROOM_UNLOCKED;

  // Forgets the answers that are too old.
  void Prune(absl::Time now);

  int64_t search_count() const { return searches_; }

 private:
  struct Entry {
    int64_t version = 0;
    Request request;  // Without its view.
    DecisionPtr decision;
    absl::Time until;
  };

  Mutex mutex_;
  absl::flat_hash_map<std::string, std::vector<Entry>> entries_ ABSL_GUARDED_BY(mutex_);  // By SubjectOf.
  std::atomic<int64_t> searches_ = 0;
};

}  // namespace cardroom::server
