// The objects as they were given, with the look-ups that the rest of core needs.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/cluster/device_store.h"
#include "core/cluster/rule_store.h"
#include "core/model/objects.h"
#include "core/model/policy.h"

namespace cardroom {

// Copyable; copies share the immutable objects. Only Cluster changes one.
class Store {
 public:
  template <typename T>
  using ByName = std::map<std::string, T, std::less<>>;
  using PodSet = absl::flat_hash_set<PodPtr>;

  // Null if there is none.
  PodPtr FindPod(std::string_view ns, std::string_view name) const;
  PodPtr FindPodByUid(std::string_view uid) const;
  size_t pod_count() const { return pod_count_; }
  int64_t waiting_gpu_pod_count() const { return waiting_gpu_pods_; }  // Without those that are gated.

  // Whether some pending pod of that scheduler has PendingSpec::under_capacity.
  bool RunsCapacityScheduling(std::string_view scheduler) const {
    return under_capacity_.contains(scheduler);
  }

  // Sets come in no particular order.
  const PodSet& pending() const { return pending_; }  // Neither bound nor finished.
  const PodSet& PodsOn(std::string_view node) const;  // Bound and not finished.
  const PodSet& MembersOf(std::string_view group_key) const;
  const PodSet& UsersOf(std::string_view claim) const;  // By "namespace/name". Not those that have finished.
  // Those with this ResourceClaim, by "namespace/name", in Pod::granted. Not those that have finished.
  const PodSet& GranteesOf(std::string_view claim) const;
  std::vector<PodPtr> PodsIn(std::string_view ns) const;
  std::vector<std::string> NamespacesWithPods() const;

  // The spec of the group with this key: its object, else what its oldest member declares. May be null.
  const GangSpec* SpecOf(std::string_view group_key) const;
  // The group object of the pod's gang. May be null.
  const GangSpec* GangSpecOf(const Pod& pod) const;
  // The same, if the pod's own scheduler honours it.
  const GangSpec* HonouredSpecOf(const Pod& pod) const;
  // Keys of the groups that have members and take their spec from the object with this key, and that key.
  std::vector<std::string> GroupsUsing(const std::string& spec_key) const;
  // Keys of the specs whose parent is this one, in order.
  std::vector<std::string> ChildrenOf(std::string_view spec_key) const;

  // The priority that the pod ranks by: its job's, else its own.
  int32_t PriorityOf(const Pod& pod) const;
  bool NeverPreempts(const Pod& pod) const;
  std::string_view QueueOf(const Pod& pod) const;

  // The distinct terms of bound pods whose label selector matches the pod, and that may be for its namespace.
  std::vector<const PodTerm*> TermsAbout(const Pod& pod) const;

  void AddPod(const PodPtr& pod);  // Neither its name nor its UID may be in use.
  void RemovePod(const PodPtr& pod);

  ByName<std::shared_ptr<const Node>> nodes;
  ByName<std::shared_ptr<const Devices>> devices;  // By node.
  ByName<PriorityClass> priority_classes;
  ByName<GangSpec> gang_specs;
  ByName<PreemptionPolicy> policies;
  ByName<Queue> queues;
  ByName<ByName<Quota>> quotas;  // By namespace.
  ByName<ElasticQuota> elastic_quotas;
  RuleStore rules;
  DeviceStore dra;

 private:
  static constexpr size_t kShards = 64;
  static size_t ShardOf(std::string_view uid) { return std::hash<std::string_view>()(uid) % kShards; }
  const PriorityClass* ClassOf(std::string_view name) const;
  void CountTerms(const Pod& pod, int change);

  // The views point into the pods that are the values. One table of all UIDs would take 25 ms to grow.
  std::array<absl::flat_hash_map<std::string_view, PodPtr>, kShards> by_uid_;
  size_t pod_count_ = 0;
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string_view, PodPtr>> by_name_;
  absl::flat_hash_map<std::string, PodSet> by_node_;
  absl::flat_hash_map<std::string, PodSet> by_group_;
  ByName<std::set<std::string>> groups_by_spec_;
  PodSet pending_;
  int64_t waiting_gpu_pods_ = 0;
  ByName<int64_t> under_capacity_;  // How many of them there are for each scheduler.
  absl::flat_hash_map<std::string, PodSet> by_claim_;
  absl::flat_hash_map<std::string, PodSet> by_grant_;
  // How many bound pods have each term, by the one namespace that it is for, or else under "".
  absl::flat_hash_map<std::string, std::map<PodTerm, int>> terms_;
};

}  // namespace cardroom
