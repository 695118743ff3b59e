#include "core/fit/protection.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"

namespace cardroom {
namespace {

bool YoungerThan(absl::Duration age, const Resident& resident, absl::Time now) {
  return age > absl::ZeroDuration() && resident.pod->started.value_or(now) + age > now;
}

Shield OwnShield(const Resident& resident, const Request& request) {
  const Pod& pod = *resident.pod;
  if (pod.kind == PodKind::kDaemonSet) return Shield::kDaemonSet;
  if (pod.kind == PodKind::kMirror) return Shield::kMirror;
  if (pod.kind == PodKind::kPlaceholder) return Shield::kPlaceholder;
  if (pod.kind == PodKind::kCardHolder) return Shield::kCardHolder;
  if (pod.unreadable) return Shield::kUnreadable;
  if (resident.two_budgets) return Shield::kTwoBudgets;
  if (resident.slow && pod.grace_period > request.patience) return Shield::kSlow;
  if (pod.system && request.queue) return Shield::kSystem;
  const auto& honoured = request.rules.mark_namespaces;
  if (honoured && std::ranges::find(*honoured, pod.ns) == honoured->end()) return Shield::kNone;
  if (!pod.do_not_preempt.empty()) return Shield::kMarked;
  if (resident.job_marked) return Shield::kJobMarked;
  return YoungerThan(pod.cooldown, resident, request.now) ? Shield::kCooldown : Shield::kNone;
}

Shield RankShield(const Resident& resident, const Request& request) {
  if (!request.replaces_below) {
    return resident.priority > HighestVictimPriority(request) ? Shield::kPriority : Shield::kNone;
  }
  const Membership* gang = resident.pod->gang();
  if (gang == nullptr || gang->key != request.members.front().pod->gang()->key) return Shield::kOtherJob;
  return gang->task_priority.value_or(*request.replaces_below) < *request.replaces_below ? Shield::kNone
                                                                                         : Shield::kPriority;
}

}  // namespace

int64_t HighestVictimPriority(const Request& request) {
  const bool unranked = request.replaces_below || (request.any_priority && request.offered_victims);
  return unranked ? std::numeric_limits<int32_t>::max() : int64_t{request.priority} - 1;
}

bool HasPlainRules(const Request& request) {
  const PreemptionRules& rules = request.rules;
  return !request.replaces_below && !request.queue && !request.offered_victims && request.spared.empty() &&
         rules.min_victim_runtime <= absl::ZeroDuration() && !rules.same_namespace_only &&
         rules.protected_pods.empty() && rules.max_exit_time == absl::InfiniteDuration();
}

Shield ShieldOf(const Resident& resident, const Request& request) {
  if (resident.leaving) return Shield::kLeaving;
  if (const Shield shield = RankShield(resident, request); shield != Shield::kNone) return shield;
  if (const Shield shield = resident.guarded ? OwnShield(resident, request) : Shield::kNone;
      shield != Shield::kNone) {
    return shield;
  }
  const PreemptionRules& rules = request.rules;
  const Pod& pod = *resident.pod;
  if (request.queued_victims_only && !pod.by_volcano) return Shield::kOtherQueue;
  if (request.queue && resident.queue != *request.queue &&
      !(request.any_priority && request.offered_victims)) {
    return Shield::kOtherQueue;
  }
  if (YoungerThan(rules.min_victim_runtime, resident, request.now)) return Shield::kTooYoung;
  if (rules.same_namespace_only && pod.ns != request.members.front().pod->ns) return Shield::kOtherNamespace;
  if (std::ranges::any_of(rules.protected_pods, [&](const PodSelection& s) { return s.Matches(pod); })) {
    return Shield::kPolicy;
  }
  if (rules.max_exit_time != absl::InfiniteDuration() && pod.grace_period > rules.max_exit_time) {
    return Shield::kSlowExit;
  }
  return !request.spared.empty() && request.spared.contains(pod.uid) ? Shield::kSpared : Shield::kNone;
}

std::string Describe(Shield shield, const Resident& resident, const Request& request) {
  const Pod& pod = *resident.pod;
  switch (shield) {
    case Shield::kNone:
      return "it may be evicted";
    case Shield::kLeaving:
      return "it is terminating";
    case Shield::kPriority:
      if (request.replaces_below) return "its task priority is not lower";
      return absl::StrCat("its priority, ", resident.priority, ", is not below ", request.priority);
    case Shield::kOtherJob:
      return "a member above its gang's minimum may only replace members of that gang";
    case Shield::kDaemonSet:
      return "it belongs to a DaemonSet";
    case Shield::kMirror:
      return "it is a mirror pod";
    case Shield::kPlaceholder:
      return "it is room that another system has reserved";
    case Shield::kCardHolder:
      return "it holds a card for other pods";
    case Shield::kTwoBudgets:
      return "several disruption budgets select it, so the Eviction API refuses to evict it";
    case Shield::kSlow:
      return absl::StrCat("its grace period of ", absl::FormatDuration(pod.grace_period),
                          " is longer than preemption.maxWait");
    case Shield::kUnreadable:
      return "part of it could not be read";
    case Shield::kMarked:
      return absl::StrCat("it is marked not preemptible by ", pod.do_not_preempt);
    case Shield::kJobMarked:
      return "its group is marked not preemptible";
    case Shield::kSystem:
      return "Volcano does not preempt system pods";
    case Shield::kCooldown:
      return absl::StrCat("its cooldown of ", absl::FormatDuration(pod.cooldown), " has not passed");
    case Shield::kTooYoung:
      return absl::StrCat("it has run for less than ",
                          absl::FormatDuration(request.rules.min_victim_runtime));
    case Shield::kOtherQueue:
      return "it is in another queue";
    case Shield::kOtherNamespace:
      return "a PreemptionPolicy allows victims from the pod's own namespace only";
    case Shield::kPolicy:
      return "a PreemptionPolicy protects it";
    case Shield::kSlowExit:
      return absl::StrCat("its grace period of ", absl::FormatDuration(pod.grace_period),
                          " is longer than a PreemptionPolicy will wait");
    case Shield::kSpared:
      break;
  }
  return "the caller spares it";
}

}  // namespace cardroom
