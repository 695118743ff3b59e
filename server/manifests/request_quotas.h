// The API server's refusal of a new pod that would exceed a ResourceQuota.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/cluster/store.h"

namespace cardroom::server {

class RequestQuotas {
 public:
  // It counts a namespace's pods when it is first asked about one there.
  RequestQuotas(const Store& store, absl::Time now, std::vector<std::string>& warnings)
      : store_(store), now_(now), warnings_(warnings) {}

  // Counts a pod that is not in the store yet. Or else it says why the pod is refused.
  std::string Charge(const Pod& pod);

 private:
  using Sums = std::map<std::string, int64_t, std::less<>>;

  Sums& UsedIn(const std::string& ns);

  const Store& store_;
  const absl::Time now_;
  std::vector<std::string>& warnings_;
  std::map<std::string, Sums> used_;
};

}  // namespace cardroom::server
