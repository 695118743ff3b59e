// What applying a workload does to the pods that it has already.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/manifests/admitted_set.h"

namespace cardroom::server {

struct Change {
  struct Slot {
    size_t set = 0;
    int64_t index = 0;
  };
  std::vector<Slot> created;
  std::vector<PodPtr> removed;
  PodPtr sibling;    // A pod that stays, whose owner and revision the new ones share.
  std::string note;  // Follows the workload's title. Empty for a workload that is new.
};

class ExistingPods {
 public:
  // It reads each namespace once, so ask about every workload before the store changes.
  explicit ExistingPods(const Store& store) : store_(store) {}

  // How many replicas it has now, going by its pods. Its sets must not have moved yet.
  int64_t ReplicasOf(const manifests::Workload& workload);

  Change ChangeFor(const manifests::Workload& workload, const std::vector<AdmittedSet>& sets);

 private:
  using ByOwner = std::map<std::pair<std::string, std::string>, std::vector<PodPtr>>;  // By mark and name.

  std::vector<PodPtr> PodsOf(const manifests::Workload& workload);

  const Store& store_;
  std::map<std::string, ByOwner> by_namespace_;
};

}  // namespace cardroom::server
