// What the operator allows: the settings of the engine, and preemption policies.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "core/model/objects.h"

namespace cardroom {

// A terminating pod that is this far past its deadline is no longer waited for.
inline constexpr absl::Duration kOverdueAfter = absl::Seconds(60);

struct Settings {
  NodePolicy node_policy = NodePolicy::kTight;
  CardPolicy card_policy = CardPolicy::kTight;
  bool fewest_victims_first = false;  // Compare the number of victims before the lost work.
  bool hard_budgets = false;          // Never evict beyond a disruption budget.
  bool teams = false;                 // ElasticQuotas guarantee and limit the cards of teams.
  // What a victim loses beside its work at risk, and the most that counts as at risk. Both in whole minutes.
  absl::Duration restart_cost = absl::Minutes(15);
  absl::Duration max_work_at_risk = absl::Hours(24);
  absl::Duration min_victim_runtime;
  // A pod with a longer grace period is evicted, and one that has been terminating for this long is waited
  // for, only if there is no other plan.
  absl::Duration max_wait = absl::Minutes(10);
  // How long room is held after the last awaited pod's deadline, or after it was free to take.
  absl::Duration hold_time = absl::Seconds(120);
  // Room is kept for a job that younger pods have passed for this long. Zero turns that off.
  absl::Duration starved_after;
  absl::Duration max_kept_time = absl::Hours(12);
  int32_t max_kept_percent = 25;  // Of all cards, on the nodes that are kept.
  // The work that one search may do. A step is roughly one look at a few pods or cards.
  int64_t pod_steps = 150'000;
  int64_t gang_steps_per_member = 2000;  // A gang gets this for each member, and at least `pod_steps`.
  int64_t solver_steps = 1'500'000;      // And these, if it then has no proof: see gang_solver.h.
};

// Ordered from the most lenient to the strictest.
enum class PreemptionMode : uint8_t { kAutomatic, kOnApproval, kNever };

// Limits on the evictions that one pod or gang may cause.
struct PreemptionRules {
  PreemptionMode mode = PreemptionMode::kAutomatic;
  absl::Duration min_wait;  // Since the pod, or the gang's newest needed member, was created.
  std::optional<int32_t> max_victims;
  absl::Duration min_victim_runtime;
  bool same_namespace_only = false;
  std::vector<PodSelection> protected_pods;
  // The namespaces in which a pod's own "do not preempt" mark counts. Unset: all.
  std::optional<std::vector<std::string>> mark_namespaces;
  // Neither evict nor wait for a pod that may take longer than this to exit.
  absl::Duration max_exit_time = absl::InfiniteDuration();

  // Makes each limit the stricter of the two: the one that evicts less.
  void Tighten(const PreemptionRules& other);
  bool operator==(const PreemptionRules&) const = default;
};

struct PreemptionPolicy {
  std::string name;
  PodSelection preemptors;
  PreemptionRules rules;
  // If set the policy is broken, and what it selects evicts nobody. Where the selection itself is
  // unreadable, leave out the unreadable part, so that it selects more.
  std::string problem;

  bool operator==(const PreemptionPolicy&) const = default;
};

}  // namespace cardroom
