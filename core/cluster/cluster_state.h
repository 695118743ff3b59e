// What Cluster is made of. For core's own files.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/base/id_pool.h"
#include "core/cluster/disruption_budgets.h"
#include "core/cluster/ledger.h"
#include "core/cluster/quota_accounts.h"
#include "core/cluster/store.h"
#include "core/cluster/team_accounts.h"
#include "core/cluster/victim_groups.h"
#include "core/packing/mix_learner.h"
#include "core/view/view.h"

namespace cardroom {

struct ClusterState {
  Settings settings;
  Store store;
  Ledger ledger;
  DisruptionBudgets budgets;
  VictimGroups groups;
  QuotaAccounts quotas;
  TeamAccounts teams;
  MixLearner mix_learner;

  absl::flat_hash_map<std::string, NodeId> node_ids;
  IdPool node_id_pool;
  // By UID: the nodes with a hold that awaits that pod from afar. Each review of a hold renews its entries.
  absl::flat_hash_map<std::string, std::set<std::string>> remote_waits;

  // By node. An entry goes when the node's slices or a taint rule change.
  absl::flat_hash_map<std::string, std::shared_ptr<const DeviceTable>> device_tables;
  // By the key of a claim: when a pod that it is reserved for was first missed.
  absl::flat_hash_map<std::string, absl::Time> orphaned_since;

  // What the next Publish must do.
  absl::flat_hash_set<std::string> stale_nodes;
  absl::flat_hash_set<std::string> stale_namespaces;  // Their budgets or quotas cover other pods now.
  bool stale_index = true;
  bool stale_network = true;
  std::set<ReservationId> unverified;  // Those that were restored or have become ready.
  bool changed = true;
  absl::Time next_deadline = absl::InfiniteFuture();
  std::set<std::pair<absl::Time, std::string>> timed_nodes;  // When a node's rest or remnant ends.
  absl::Time now;                                            // That of the latest Publish.

  bool any_parents = false;  // Some spec has had a parent.
  int64_t published_budgets = 0;
  std::vector<bool> in_flux;  // By NodeId.
  View next;                  // The view being built.
  ViewPtr published;
  std::vector<ReservationEvent> events;

  // Notes that whatever is summed up from this pod is out of date.
  void Touch(const Pod& pod);
  void Touch(const DeviceClaim& claim);
  void TouchAllNodes();
  // The pod's own PendingSpec, or a copy whose `claims_devices` is as the DeviceClasses say.
  std::shared_ptr<const PendingSpec> WithDeviceClasses(const Pod& pod) const;
  // Puts the node into `next`, or takes it out.
  void SetNode(NodeId id, std::shared_ptr<const NodeState> state);
  // Ends the reservation, but for holds that are binding.
  void Drop(ReservationId id, std::string reason);
  // Enters a reservation and claims its victims.
  ReservationPtr Enter(Reservation reservation, absl::Time now);
};

}  // namespace cardroom
