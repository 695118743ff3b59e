// Shares the room of a dropped plan out by priority, and not by who asks first.
#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/cluster/store.h"
#include "core/view/request.h"

namespace cardroom::server {

// The victims of a dropped plan may have left, and their replacements are quick to ask. So a pod takes room
// on the plan's nodes only once each pod of a higher priority that was waiting has been planned for again.
//
// Not thread-safe.
class FirstPicks {
 public:
  // Opens the dropped plan's nodes, and then gives each waiting pod the first pick, with views from `version`
  // on.
  void Open(const Reservation& dropped, absl::Time now);
  void Add(const Pod& pod, const Store& store, int64_t version, absl::Time now);
  // The request has been planned for, whatever came of it.
  void Picked(const Request& request);

  // Why the plan must wait; nothing if it need not.
  std::optional<Reason> Refusal(const Request& request, const Decision& plan, const Store& store,
                                absl::Time now);

 private:
  struct Pick {
    int32_t priority = 0;
    int64_t version = 0;
    absl::Time until;
  };

  void Expire(absl::Time now);

  absl::flat_hash_map<std::string, absl::Time> nodes_;  // Until when.
  absl::flat_hash_map<std::string, Pick> picks_;        // By UID.
};

}  // namespace cardroom::server
