// What would happen if nodes were drained, as by `kubectl drain --ignore-daemonsets --force`.
//
// The nodes are cordoned. Then, in rounds, every pod that its disruption budgets allow is evicted, and the
// pods that replace them are planned and start. A replacement that starts gives its budgets their eviction
// back. One that needs victims sends those round too. The drain is blocked once a round can evict nobody.
#pragma once

#include <string>
#include <vector>

#include "core/plan/backlog.h"

namespace cardroom {

// As in the API, which describes them.
enum class Fate : uint8_t { kMoves, kNoPlace, kNotRecreated, kBlocked, kStays };

struct DrainedPod {
  PodPtr pod;  // As it runs now.
  Fate fate = Fate::kBlocked;
  std::string node;    // Where it moves.
  PodPtr evicted_for;  // Null for a pod of a drained node.
  std::string reason;
  std::string broken_group;
};

struct BlockingBudget {
  std::string name;
  int32_t allowed = 0;  // Before the drain.
  std::vector<PodPtr> pods;
};

struct Drain {
  std::vector<BacklogEntry> entries;    // For the replacements, in order.
  std::vector<BacklogEntry> affected;   // See FindAffected.
  std::vector<DrainedPod> pods;         // By name.
  std::vector<BlockingBudget> budgets;  // By name.
};

struct DrainOptions {
  std::vector<std::string> nodes;          // All must exist.
  Selector pods;                           // Only these are evicted.
  std::function<void(Request&)> restrict;  // As in BacklogOptions.
};

// It changes `cluster`, whose pods must have their Pod::replacement.
Drain PlanDrain(Cluster& cluster, absl::Time now, const DrainOptions& options);

}  // namespace cardroom
