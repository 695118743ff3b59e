// Which quota accounts a pod counts in, and what is used of them. A cluster without quotas pays nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/cluster/store.h"
#include "core/view/request.h"

namespace cardroom {

class QuotaAccounts {
 public:
  // Ids are equal for equal names, as in Request::queue. IdOf is for a name that has been added.
  int32_t AddName(std::string_view name);
  int32_t IdOf(std::string_view name) const { return ids_.at(Absl(name)); }

  // Call these when the stored objects of that name have changed.
  void ReadNamespace(const std::string& ns, const Store& store);
  void ReadQueue(const std::string& name, const Store& store);
  void ReadElasticQuota(const std::string& name, const Store& store);
  // Call it when the ElasticQuotas or their namespaces have changed.
  void MapNamespaces(const Store& store);
  // For scheduler-plugins' quotas. Both return whether the pods of its namespace now count otherwise.
  bool ApplyCapacity(const TeamQuota& quota);
  bool RemoveCapacity(const TeamQuota& quota);
  // They limit nothing until this is called, which is for when a scheduler turns out to enforce them.
  void CountCapacity();

  // Both are without the cards. The second leaves out the accounts that the pod's scheduler does not enforce.
  QuotaUse UseOf(const Pod& pod, const Store& store) const;
  QuotaUse UseOfPending(const Pod& pod, const Store& store) const;

  // Call it for each node that enters the view, with 1, or leaves it, with -1. `node` may be null.
  void Count(const NodeState* node, int sign);
  // Brings View::accounts up to date.
  void Publish(View& view);

 private:
  void SetLimits(QuotaKind kind, const std::string& owner, const std::vector<QuotaEntry>& limits);
  void ReadCapacity(const std::string& ns);
  void ReadPool();
  void CountInPool(const Pod& pod, const QuotaUse& use, int sign);

  absl::flat_hash_map<std::string, int32_t> ids_ = {{"default", 0}, {"/", 1}};
  absl::flat_hash_map<std::string, std::string> elastic_quotas_;  // By namespace.
  absl::flat_hash_map<int32_t, QuotaAccount> accounts_;           // By AccountSlot.
  // By namespace, and then by object. CapacityScheduling reads one for each namespace.
  absl::flat_hash_map<std::string, Store::ByName<TeamQuota>> capacities_;
  bool counts_capacity_ = false;
  bool pool_stale_ = false;
  absl::flat_hash_set<int32_t> changed_;
  bool recount_ = false;  // There is a new limit, so the whole view must be summed up again.
};

struct RequestLimits {
  std::vector<QuotaLimit> limits;
  std::string lagging;    // An ElasticQuota whose fair share may not allow for the members yet, if any.
  std::string overdrawn;  // A resource for which CapacityScheduling refuses them although they ask for none.
};
// The limits on the request's members as they stand in `view`.
RequestLimits LimitsOn(const Request& request, const View& view);

}  // namespace cardroom
