// Counts what pods have, or ask for, through ResourceClaims.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/usage/device_units.h"
#include "core/usage/usage.h"

namespace cardroom {

// The users of one node's claimable cards.
class ClaimUsers {
 public:
  explicit ClaimUsers(const NodeState& node);

  // `user`, with what the pod has of those cards.
  GpuUser With(const Pod& pod, GpuUser user) const;
  // One for each claim and card that no pod on the node has.
  const std::vector<GpuUser>& without_pods() const { return without_pods_; }

 private:
  std::map<const Pod*, GpuUser> by_pod_;
  std::vector<GpuUser> without_pods_;
};

// Measures the claims of waiting pods by the first node that has devices for each request.
class ClaimGauge {
 public:
  ClaimGauge(const View& view, const std::vector<WaitingPod>& waiting);

  // `user`, with what the pod's claims ask for. It counts as no pod if it asks only for devices that are no
  // cards.
  GpuUser With(const WaitingPod& pod, GpuUser user);

 private:
  // What one alternative of a request would take.
  struct Need {
    bool of_cards = false;
    int64_t devices = 0;  // That serve it on that node.
    int64_t memory_part = 0;
    UnitAmount each;
  };
  using Key = std::pair<std::vector<DeviceSelectorPtr>, std::vector<std::pair<std::string, int64_t>>>;

  static std::optional<Need> NeedOn(const DeviceTable& table, const DeviceAlternative& wanted);
  const std::optional<Need>& NeedOf(const DeviceAlternative& wanted);
  // False if the request is known to be for no card.
  bool Add(const DeviceRequest& request, int64_t pods, GpuUser& user);

  std::vector<const DeviceTable*> tables_;
  std::set<std::string_view> other_drivers_;  // Those whose devices are no cards.
  std::map<std::string, int64_t> pods_of_;    // By the UID of a claim.
  std::map<Key, std::optional<Need>> needs_;
};

}  // namespace cardroom
