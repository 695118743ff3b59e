// What a search answers.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "core/model/objects.h"
#include "core/model/quota.h"

namespace cardroom {

enum class Outcome : uint8_t {
  kPlace,          // It fits now.
  kWait,           // It fits once terminating pods are gone.
  kPreempt,        // It fits once the victims are gone too.
  kUnschedulable,  // Nothing that is allowed makes it fit.
  kInvalid,        // The request is malformed.
};

// "PLACE", "WAIT", "PREEMPT", "UNSCHEDULABLE" or "INVALID".
std::string_view Name(Outcome outcome);

// Why a pod does not fit a node: the first check that fails, in this order.
enum class Cause : uint8_t {
  kFits,
  kNotCandidate,  // Outside Member::only_nodes, or ruled out.
  kNodeUnusable,
  kCordoned,
  kTaint,
  kNodeSelector,  // Or required node affinity.
  kNoGpu,
  kGpusUnusable,
  kWholeGpusOnly,  // A plain node, and a fractional request.
  kOtherDialect,
  kTooFewCards,
  kCardsUnsupported,
  kCardsUnhealthy,  // Or cordoned.
  kCardFilter,
  kAntiAffinity,
  kHostPort,
  kRequiredVictim,
  kCardMemory,
  kCardCores,
  kCardSlots,   // Or the pod needs a card to itself.
  kCardLayout,  // Each container would fit, but not all together, on one NUMA node or on a partition.
  kWholeGpus,
  kCpu,
  kMemory,
  kStorage,
  kPodCount,
  kExtended,
  kAllocatable,  // The cards have room, but the kubelet's sum of a GPU resource has none.
  kQuota,
};

// What a set of evictions costs. Plans are compared field by field in this order, except that
// Settings::fewest_victims_first swaps `share` and `victims`.
struct Cost {
  int64_t budget_violations = 0;  // The fewest victims without which every disruption budget would hold.
  int32_t highest_priority = 0;   // 0 without victims.
  int64_t share = 0;              // Thousandths of a card.
  int64_t victims = 0;
  int64_t priority_sum = 0;
  absl::Duration lost_time;  // Only breaks ties.

  bool operator==(const Cost&) const = default;
};

// Where one pod goes.
struct Placement {
  PodPtr pod;
  std::string node;
  DialectId dialect = DialectId::kNone;   // kNone for a pod that wants no GPU: write no record.
  std::vector<CardUse> cards;             // By container position, then card index; with id and index.
  int64_t whole_gpus = 0;                 // On a plain node.
  std::vector<PodPtr> awaited;            // Victims and terminating pods that must leave this node first.
  std::vector<PodPtr> awaited_for_quota;  // Those, on any node, whose quota the plan needs.

  // The distinct cards, in order of first use.
  std::vector<std::string> CardIds() const;
};

struct Victim {
  PodPtr pod;
  int32_t priority = 0;  // As ranked: its job's, where that applies.
  int64_t share = 0;
  std::vector<std::string> cards;
  std::string group;   // The gang or job that goes whole with it, if any.
  std::string budget;  // "namespace/name" of a budget that this plan exceeds with it, if any.
};

using NodeId = int32_t;
using GroupId = int32_t;
using BudgetId = int32_t;
using ReservationId = int64_t;

// What a plan relied on. Cluster::Commit refuses the plan if any of it has changed.
struct Basis {
  struct Version {
    int32_t id = 0;
    int64_t version = 0;
  };
  struct Quota {
    QuotaLimit limit;
    int64_t least = 0;  // The plan stands while this much is left.
    int64_t taken = 0;  // What it takes, beyond what its victims give back.
  };
  std::vector<Quota> quotas;
  std::vector<Version> nodes;
  std::vector<Version> groups;
  std::vector<Version> budgets;
};

struct Decision {
  Outcome outcome = Outcome::kUnschedulable;
  // For people. It names no node where the outcome is kUnschedulable, so a scheduler can count equal ones.
  std::string reason;
  // If a search found no plan, the part of `reason` that says why eviction is no way out.
  std::string obstacle;
  // One for a pod; for a gang, one for each member that makes up its minimum, by name. Else empty.
  std::vector<Placement> placements;
  std::vector<Victim> victims;  // By name.
  Cost cost;
  // No plan is cheaper; for kUnschedulable, that no plan exists. False if the step limit ran out.
  bool proven_optimal = false;
  Cost lower_bound;  // No plan costs less. Equal to `cost`, but for `lost_time`, if proven.
  // A policy wants a person to approve the victims. Commit does not look at this.
  bool needs_approval = false;
  // When the pod may evict, if only a policy's waiting time keeps it from doing so.
  absl::Time retry_at = absl::InfiniteFuture();
  std::vector<ReservationId> displaced;  // Reservations of lower priority that it takes over.
  int64_t steps = 0;
  Basis basis;

  bool has_plan() const { return !placements.empty(); }
  const Placement* Find(std::string_view uid) const;
};

// The answer to a question that needs no search.
inline Decision Refusal(std::string reason, Outcome outcome = Outcome::kUnschedulable) {
  return {.outcome = outcome, .reason = std::move(reason), .proven_optimal = true};
}

}  // namespace cardroom
