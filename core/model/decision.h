// What a search answers.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "core/model/cost.h"
#include "core/model/objects.h"
#include "core/model/quota.h"
#include "core/model/reason.h"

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
  kTopologyLabel,
  kVolumeNode,
  kDomain,
  kNoGpu,
  kGpusUnusable,
  kWholeGpusOnly,  // A plain node, and a fractional request.
  kOtherDialect,
  kTooFewCards,
  kCardsUnsupported,
  kCardsUnhealthy,  // Or cordoned.
  kCardFilter,
  kOneReplica,  // Its plugin gives a container only one of the counted devices.
  kNoProfile,   // No instance of its cards is large enough.
  kClaimNode,   // One of its claims is allocated elsewhere.
  kNoDevices,   // Too few of the node's devices can serve a claim, even with nobody on them.
  kAffinity,
  kKept,          // For a starved job.
  kAntiAffinity,  // From here on, an eviction may help.
  kVolumeInUse,
  kSpread,
  kAttachLimit,
  kHostPort,
  kRequiredVictim,
  kCardMemory,
  kCardCores,
  kCardSlots,   // Or the pod needs a card to itself.
  kCardSlices,  // No instance that is large enough is free.
  kCardLayout,  // Each container would fit, but not all together, on one NUMA node or on a partition.
  kDevices,     // The devices that can serve its claims are in use.
  kWholeGpus,   // Or other counted devices.
  kCpu,
  kMemory,
  kStorage,
  kPodCount,
  kExtended,
  kAllocatable,  // The cards have room, but the kubelet's sum of a GPU resource has none.
  kQuota,
};

// Where one pod goes.
struct Placement {
  PodPtr pod;
  std::string node;
  DialectId dialect = &kNoGpus;           // kNoGpus needs no record.
  std::vector<CardUse> cards;             // By container position, then card index; with id and index.
  int64_t whole_gpus = 0;                 // For kPlainGpus.
  std::vector<PodPtr> awaited;            // Victims and terminating pods that must leave this node first.
  std::vector<PodPtr> awaited_elsewhere;  // Those, on any node, that hold its quota or break its rules.
  std::vector<ClaimGrant> claims;         // One for each claim of the pod, whatever its driver.

  // The distinct cards, in order of first use, and then the distinct devices of its claims.
  std::vector<std::string> CardIds() const;
  const GpuRequest* request() const {
    return RequestIn(*pod, dialect);
  }  // The pod's, in `dialect`. Null for kNoGpus.
  bool counted() const { return request() != nullptr && !request()->counted.empty(); }
};

// The pod as its cluster would show it once it is bound.
Pod AsBound(const Placement& placement, absl::Time now);

struct Victim {
  PodPtr pod;
  int32_t priority = 0;  // As ranked: its job's, where that applies.
  int64_t share = 0;
  std::vector<std::string> cards;
  std::string group;   // The gang or job that goes whole with it, if any.
  std::string budget;  // "namespace/name" of a budget that this plan exceeds with it, if any.
  int64_t minutes_at_risk = 0;
  std::string reclaimed_from;  // Its team, if it had borrowed what Plan::reclaims_for takes back.

  double gpu_hours_at_risk() const { return GpuHours(share * minutes_at_risk); }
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
  // The plan stands while a team's tally is within these.
  struct Team {
    int32_t account = 0;  // A position in View::team_use.
    int64_t least_running = 0;
    int64_t most_kept = std::numeric_limits<int64_t>::max();
  };
  std::vector<Quota> quotas;
  std::vector<Team> teams;
  std::vector<Version> nodes;
  std::vector<Version> groups;
  std::vector<Version> budgets;
};

// Where pods go and who must leave. A Decision is one, and a Reservation keeps the one that it came from.
struct Plan {
  Outcome outcome = Outcome::kUnschedulable;
  Reasons reasons;  // Those of kUnschedulable name no node, so a scheduler can count equal ones.
  // One for a pod; for a gang, one for each member that makes up its minimum, by name. Else empty.
  std::vector<Placement> placements;
  std::vector<Victim> victims;  // By name.
  Cost cost;
  Cost lower_bound;  // No plan costs less. Equal to `cost.Provable()` if proven.
  // No plan is cheaper; for kUnschedulable, that no plan exists. False if the steps ran out.
  bool proven_optimal = false;
  std::string reclaims_for;  // The team that gets its guarantee back, if a victim is reclaimed.

  bool has_plan() const { return !placements.empty(); }
  std::string reason() const { return InWords(reasons); }
  const Placement* Find(std::string_view uid) const;
};

// A search's plan, with what it takes to commit it.
struct Decision : Plan {
  Reasons obstacles;  // If there is no plan, those of `reasons` that say why eviction is no way out.
  bool needs_approval = false;  // A person must approve the victims. Commit does not look at this.
  bool follows = false;         // It needs what a plan that awaits approval frees, so it cannot be committed.
  // When the pod may evict, if only a policy's waiting time keeps it from doing so.
  absl::Time retry_at = absl::InfiniteFuture();
  std::vector<ReservationId> displaced;  // Reservations of lower priority that it takes over.
  int64_t steps = 0;
  absl::Time priced_at;  // The time by which its victims were chosen. See Request::shown.
  Basis basis;
};
using DecisionPtr = std::shared_ptr<const Decision>;

// Works out anew what the plan's victims lose. Its budget violations stay.
void Reprice(const CostScale& scale, Plan& plan);

// Stands for the plan's pods with exactly its victims, in any process.
std::string PlanId(const Plan& plan);

// The answer to a question that needs no search.
Decision Refusal(Reason reason, Outcome outcome = Outcome::kUnschedulable);

}  // namespace cardroom
