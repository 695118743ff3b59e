// The cluster-wide cap on evictions per minute.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/cluster.h"

namespace cardroom::server {

// A victim counts from when it is claimed until a minute after it is seen to leave, or until it is spared. A
// plan is admitted only if all of its victims fit beside those, so no minute has more evictions than the cap
// and no plan is cut short by it. Plans that wait stand in line, by priority and then by arrival, and one is
// admitted only if that leaves room for those before it: small plans cannot starve a large one.
//
// Not thread-safe.
class EvictionCap {
 public:
  explicit EvictionCap(int per_minute = 0) : limit_(per_minute) {}  // Zero: no cap.

  // Call it after every change of the cluster.
  void Update(const Cluster& cluster, absl::Time now);
  // Counts so many evictions of an earlier leader as if they were made now.
  void Inherit(int64_t count, absl::Time now);

  // Why the plan can never be admitted; empty if it can.
  std::string TooLarge(const Decision& decision) const;
  // Why it is not admitted now; empty if it is. Then its place in the line is kept while it goes on asking.
  std::string Refusal(const Request& request, const Decision& decision, absl::Time now);
  // The request has got its room.
  void Served(const Request& request);

  int64_t limit() const { return limit_; }
  int64_t used() const { return inherited_ + std::ssize(victims_); }
  int64_t waiting() const { return std::ssize(line_); }

 private:
  struct Counted {
    bool sent = false;                          // Its eviction has been asked for.
    absl::Time until = absl::InfiniteFuture();  // Infinite while it is claimed.
  };
  struct Waiter {
    int32_t priority = 0;
    int64_t ticket = 0;
    int64_t victims = 0;
    absl::Time asked;
  };

  int64_t limit_;
  absl::flat_hash_map<std::string, Counted> victims_;  // By UID.
  absl::flat_hash_map<std::string, Waiter> line_;      // By SubjectOf.
  int64_t tickets_ = 0;
  int64_t inherited_ = 0;
  absl::Time inherited_until_;
};

}  // namespace cardroom::server
