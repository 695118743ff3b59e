// The other objects that decisions are made from, as plain values. Adapters fill them in.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/pod.h"
#include "core/model/team.h"

namespace cardroom {

// A PodDisruptionBudget.
struct Budget {
  std::string ns;
  std::string name;
  Selector selector;
  // status.disruptionsAllowed; 0 where the status is missing or older than the spec.
  int32_t allowed = 0;
  int32_t healthy = 0;                      // status.currentHealthy.
  bool frees_unready = false;               // The Eviction API lets unready pods go without charging it.
  std::vector<std::string> disrupted_pods;  // Names in status.disruptedPods, which `allowed` reflects.

  bool operator==(const Budget&) const = default;
};

struct PriorityClass {
  std::string name;
  int32_t value = 0;
  bool global_default = false;
  bool never_preempts = false;

  bool operator==(const PriorityClass&) const = default;
};

// Limits on the sums over the cards of one family.
struct CardQuota {
  std::string family;
  std::optional<int64_t> memory;  // Bytes.
  std::optional<int64_t> cores;

  bool operator==(const CardQuota&) const = default;
};

// A ResourceQuota. Of several in a namespace the lowest limit holds.
struct Quota {
  std::string ns;
  std::string name;
  std::vector<CardQuota> cards;
  // What the API server itself enforces when a pod is created, so only for pods that do not exist yet: the
  // limits on the sums of requests, by resource, with CPU in thousandths and "pods" for their number.
  std::vector<NamedAmount> requests;
  bool limits_more = false;  // It may refuse a pod for what `requests` leaves out.

  bool operator==(const Quota&) const = default;
};

// One of Koordinator's. Limits are on the sums of its pods' requests, with CPU in thousandths.
struct ElasticQuota {
  std::string ns;
  std::string name;                     // Unique in the cluster.
  std::vector<std::string> namespaces;  // Whose pods are in it unless they name another.
  std::vector<NamedAmount> max;
  std::vector<NamedAmount> min;  // The limit of its guaranteed pods.
  // Its fair share, as its scheduler last published it. That follows what its pods ask for, so it may not
  // allow for a pod that is newer than kRuntimeLag.
  std::vector<NamedAmount> runtime;
  std::optional<TeamQuota> team;  // Set where teams are read.

  static constexpr absl::Duration kRuntimeLag = absl::Seconds(12);

  bool operator==(const ElasticQuota&) const = default;
};

// A Volcano queue. One that does not exist is open and unlimited.
struct Queue {
  std::string name;
  std::string refusal;  // If set it starts no pod, for this reason: "is Closed".
  // The most that its pods may ask for together, with CPU in thousandths. Other resources have no limit.
  std::vector<NamedAmount> capability;
  bool reclaimable = true;  // Other queues may take back what it has beyond its share.

  bool operator==(const Queue&) const = default;
};

}  // namespace cardroom
