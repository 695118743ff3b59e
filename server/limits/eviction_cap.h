// The cluster-wide cap on evictions per minute.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/cluster/cluster.h"

namespace cardroom::server {

// A pod that is not in the cluster is remembered for this long after it was last asked about.
inline constexpr absl::Duration kStrangerMemory = absl::Minutes(10);

// A victim counts from when it is claimed until a minute after it is seen to leave, or until it is spared. A
// plan is admitted only if all of its victims fit beside those, so no minute has more evictions than the cap
// and no plan is cut short by it. Plans that wait stand in line, by priority and then by arrival, and one is
// admitted only if that leaves room for those before it: small plans cannot starve a large one.
//
// A plan keeps its place however seldom its caller asks. If it lets its turn pass, others may go ahead until
// it asks again, and its next turn lasts twice as long.
//
// Not thread-safe.
class EvictionCap {
 public:
  explicit EvictionCap(int per_minute = 0) : limit_(per_minute) {}  // Zero: no cap.

  // Call it after every change of the cluster.
  void Update(const Cluster& cluster, absl::Time now);
  // Counts so many evictions of an earlier leader as if they were made now.
  void Inherit(int64_t count, absl::Time now);

  // Why the plan can never be admitted; nothing if it can.
  std::optional<Reason> TooLarge(const Decision& decision) const;
  // Why it is not admitted now; nothing if it is. Otherwise it has a place in the line.
  std::optional<Reason> Refusal(const Request& request, const Decision& decision, absl::Time now);
  // The request has no plan to admit for now. Others may go ahead until it has one again.
  void StandAside(const Request& request);
  // The request has got its room.
  void Served(const Request& request);

  int64_t used() const { return inherited_ + std::ssize(victims_); }
  int64_t waiting() const;

 private:
  struct Counted {
    bool sent = false;                          // Its eviction has been asked for.
    absl::Time until = absl::InfiniteFuture();  // Infinite while it is claimed.
  };
  struct Waiter {
    int32_t priority = 0;
    int64_t ticket = 0;
    int64_t victims = 0;  // Zero while it stands aside.
    absl::Time asked;
    std::string uid;      // Of one of its pods,
    bool stored = false;  // which the cluster had.
    absl::Duration turn_time = absl::Minutes(1);
    absl::Time turn_ends = absl::InfiniteFuture();
  };

  void ReviewLine(const Store& store, absl::Time now);

  int64_t limit_;
  absl::flat_hash_map<std::string, Counted> victims_;  // By UID.
  absl::flat_hash_map<std::string, Waiter> line_;      // By SubjectOf.
  int64_t tickets_ = 0;
  absl::Time reviewed_ = absl::InfinitePast();
  int64_t inherited_ = 0;
  absl::Time inherited_until_;
};

}  // namespace cardroom::server
