// Which running pods can be moved by evicting them.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/cluster/cluster.h"

namespace cardroom {

// A pod is movable if a controller that is known to replace its pods owns it, and if the free room of some
// node would hold its replacement now, whatever the other pods' affinity and spread say.
class Movable {
 public:
  // `cluster` must be published, and be as it is now whenever Check is called.
  Movable(const Cluster& cluster, absl::Time now);

  // Empty unless the pod is known not to be movable. Quick enough to ask about every pod.
  std::string_view WhyNot(const Pod& pod) const;

  // The exact answer, which takes a pass over the nodes. From now on WhyNot knows it for all pods like this.
  bool Check(const PodPtr& pod);
  int64_t passes() const { return passes_; }

 private:
  // The most that is free on each of so many cards of one node.
  struct Roomiest {
    int64_t memory = -1;
    int64_t percent = -1;
    int64_t cores = -1;
  };
  struct Checked {
    PodPtr pod;
    std::vector<Immutable<DeviceClaimSpec>> claims;
    bool has_place = false;
  };

  void NoteRoom(const NodeState& node);
  bool MayFit(const GpuRequest& request) const;
  const Checked* FindLike(const Pod& pod) const;

  const Cluster& cluster_;
  const absl::Time now_;
  std::array<std::array<Roomiest, kMaxCardsPerNode + 1>, kMaxDialects> roomiest_ = {};
  int64_t most_whole_gpus_ = 0;
  bool any_devices_ = false;                                   // Some node has those of a DRA driver.
  absl::flat_hash_map<size_t, std::vector<Checked>> checked_;  // By a hash of the requests.
  int64_t passes_ = 0;
};

}  // namespace cardroom
