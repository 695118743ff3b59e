// Which quota accounts a pod counts in, and what is left of them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/cluster/store.h"
#include "core/view/request.h"

namespace cardroom {

// An account is summed up over the view when it is first asked about, and is kept up to date from then on. So
// a cluster without quotas pays nothing.
class QuotaAccounts {
 public:
  // Equal for equal names, as in Request::queue.
  int32_t IdOf(std::string_view name);

  // Call it when the ElasticQuotas or their namespaces have changed.
  void MapNamespaces(const Store& store);

  // Without the cards.
  QuotaUse UseOf(const Pod& pod, const Store& store);

  // Call it for each node that enters the view, with 1, or leaves it, with -1. `node` may be null.
  void Count(const NodeState* node, int sign);

  struct Limits {
    std::vector<QuotaLimit> limits;
    std::string lagging;  // An ElasticQuota whose share may not allow for the members yet, if any.
  };
  // The limits on the request's members as they stand in `view`, which must be the latest.
  Limits LimitsOn(const Request& request, const Store& store, const View& view);

 private:
  // Wrapping keeps absurd requests from overflowing, and undoes itself when they go.
  struct Sum {
    QuotaLimit limit;
    uint64_t used = 0;
  };

  const ElasticQuota* ElasticQuotaOf(const Pod& pod, const Store& store) const;
  int64_t UsedOf(const QuotaLimit& limit, const View& view);
  void AddLimit(QuotaLimit limit, int64_t most, const View& view, Limits& found);
  void AddElastic(const ElasticQuota& quota, const Request& request, const View& view, Limits& found);

  absl::flat_hash_map<std::string, int32_t> ids_;
  absl::flat_hash_map<std::string, std::string> elastic_quotas_;  // By namespace.
  absl::flat_hash_map<std::pair<QuotaKind, int32_t>, std::vector<Sum>> sums_;
};

}  // namespace cardroom
