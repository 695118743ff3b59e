// Slows down workloads that evict in vain.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/cluster/store.h"
#include "core/model/reservation.h"

namespace cardroom::server {

// A round of evictions was in vain if its reservation is dropped, or if a pod that it made room for fails
// soon after. One such round may be bad luck and costs nothing. After the second, the workload may not evict
// for a while, which doubles with each further one. A workload is a controller's pods, else a gang, else the
// pods of one name. Not thread-safe.
class Backoff {
 public:
  Backoff(absl::Duration first, absl::Duration longest) : first_(first), longest_(longest) {}

  // A victim of this reservation is being evicted.
  void Evicted(const Reservation& reservation);
  // The reservation is about to be dropped, and its room is not wasted.
  void Excuse(ReservationId id) { rounds_.erase(id); }
  void Ended(const ReservationEvent& event, absl::Time now);

  // Looks for pods that have failed, and forgets what is old.
  void Update(const Store& store, absl::Time now);

  // When the pod may evict again; in the past if it may now.
  absl::Time BarredUntil(const Pod& pod) const;

 private:
  struct Strikes {
    int count = 0;
    absl::Time last;
  };
  struct Trial {
    std::vector<PodPtr> pods;
    absl::Time ends;
  };

  void Strike(const std::vector<PodPtr>& pods, absl::Time now);

  absl::Duration first_;
  absl::Duration longest_;
  absl::flat_hash_map<ReservationId, std::vector<PodPtr>> rounds_;
  std::vector<Trial> trials_;
  absl::flat_hash_map<std::string, Strikes> strikes_;  // By workload.
};

}  // namespace cardroom::server
