// One question: where can this pod, or this gang, go? Cluster::RequestFor builds it; the caller may then
// restrict it. It is a value that shares nothing mutable, so it is answered without a lock.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "core/model/policy.h"
#include "core/view/member_rules.h"
#include "core/view/view.h"
#include "core/view/wanted_claim.h"

namespace cardroom {

// A pod that needs room.
struct Member {
  PodPtr pod;
  MemberRules rules;
  WantedDevices devices;
  std::vector<int32_t> gatherings;  // Positions in Request::gatherings.
  // The constraints that apply to it and are not modelled, or rest on an object that cannot be read.
  // If there are any, a caller that speaks for a scheduler must set `only_nodes` to the nodes that the
  // scheduler has passed. Left unset, every node counts and the reason says what was not checked.
  std::vector<std::string> unmodelled;
  // If set, only these nodes count, for room as for eviction. Unknown names are ignored. Members that
  // share one list should share the pointer.
  std::shared_ptr<const std::vector<std::string>> only_nodes;
  std::vector<std::string> ruled_out;  // Nodes that do not count.
  std::vector<int32_t> needs;          // Positions in Request::needs that placing it helps to meet.
  bool stored = false;                 // The cluster knew the pod.
  QuotaUse quota_use;                  // Without cards.
  QuotaAmounts quota_need;             // Set with Request::shortfall: what it takes on any of its nodes.
};

// How far a search may go. Each level includes those before it.
enum class Reach : uint8_t {
  kFreeRoom,
  kWaiting,   // For terminating pods.
  kEviction,  // And, before that, taking over holds of lower priority.
};

// What a search does about room that is kept for other jobs.
enum class KeptRule : uint8_t {
  kHeed,     // It stays off, and takes no plan that costs more for that.
  kStayOff,  // Whatever that costs.
  kPass,
};

// A plan that people have been shown, to approve or reject.
struct ShownPlan {
  std::string id;        // Its PlanId.
  absl::Time priced_at;  // As in Decision.

  bool operator==(const ShownPlan&) const = default;
};

struct Request {
  ViewPtr view;
  Settings settings;
  absl::Time now;

  // If set, no search is needed: the pod is invalid, gated, or its gang is not complete.
  std::optional<Decision> refusal;

  // One pod, or the members of a gang that have no room yet, in the order in which they are preferred.
  std::vector<Member> members;
  // How many of the members must be placed: in all, then for each role, for each linked gang in turn.
  std::vector<int32_t> needs;
  std::string gang;            // "namespace/name"; empty for a single pod and for a member above the minimum.
  bool above_minimum = false;  // A member of a gang that has its minimum.
  int32_t have = 0;            // For a gang: members that count toward its minimum already.
  // The gang is a job that declares none. Its scheduler knows nothing of it, and may start any part.
  bool undeclared = false;
  bool may_start_in_part = false;  // If there is no plan for all of it, some may take free room.
  std::vector<Gathering> gatherings;
  std::vector<GroupId> own_groups;
  absl::Time complete_since;  // When the pod, or the newest member that its gang needs, was created.

  int32_t priority = 0;
  Reach reach = Reach::kEviction;
  KeptRule kept = KeptRule::kHeed;
  // If set, nobody is evicted, for this reason; holds may still be taken over.
  std::optional<Reason> no_eviction;
  absl::Time retry_at = absl::InfiniteFuture();  // When `no_eviction` lapses by itself.
  PreemptionRules rules;                         // Of every policy that selects a member.
  std::optional<int32_t> queue;                  // If set, victims are of this queue and no system pods.
  // If set, the pod may only replace members of its own gang whose task priority is below this.
  std::optional<int32_t> replaces_below;
  std::vector<QuotaLimit> quotas;        // Every limit on a member.
  std::optional<TeamStanding> standing;  // Unset where no team has a say.

  // For the planner to set.
  absl::Duration patience = absl::InfiniteDuration();  // It does without slower pods; see patience.h.
  bool hopeful = false;    // But it waits for any that has been terminating for less than that.
  QuotaAmounts shortfall;  // What victims must give back of `quotas`. Empty if nothing.

  std::optional<absl::Time> priced_at;  // Victims count as being as old as they were then.

  // Set by Suppose: stands for the plans that `view` takes as carried out.
  size_t supposed = 0;
  bool takes_over = true;  // For callers to clear: holds of lower priority stand.
  // If set, this plan stays the answer where only the passing of time has made another one cheaper.
  std::optional<ShownPlan> shown;
  // If set, it is asked now and then. Once it says true, the search ends soon and its answer means nothing.
  std::function<bool()> abandoned;

  // For callers to set. All hold UIDs.
  // If set, victims come from these alone, but for the rest of a group that goes whole.
  std::optional<absl::flat_hash_set<std::string>> allowed_victims;
  bool any_priority = false;         // Allowed victims need not be of lower priority or of `queue`: reclaim.
  bool queued_victims_only = false;  // With `queue`: pods that Volcano does not schedule are in none.
  absl::flat_hash_set<std::string> spared;  // Never victims.
  std::function<bool(const Pod&)> spares;   // If set, nor are the pods of which it says true.
  // A node that runs some of these counts only if they go. A scheduler that passes a node in a preemption
  // call does so on that condition, which matters where a constraint is not modelled.
  absl::flat_hash_set<std::string> required_victims;

  CostScale scale() const { return {settings, now, priced_at.value_or(now)}; }
  bool may_evict() const { return reach == Reach::kEviction && !no_eviction; }
  // Keeps the first reason, and when that lapses.
  void ForbidEviction(Reason reason, absl::Time until = absl::InfiniteFuture()) {
    if (no_eviction) return;
    no_eviction = std::move(reason);
    retry_at = until;
  }
  void AllowEviction() {
    no_eviction.reset();
    retry_at = absl::InfiniteFuture();
  }
};

// The request's gang, or else the UID of its pod.
inline std::string SubjectOf(const Request& request) {
  if (!request.gang.empty()) return "gang " + request.gang;
  return request.members.empty() ? "" : request.members.front().pod->uid;
}

}  // namespace cardroom
