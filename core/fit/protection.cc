#include "core/fit/protection.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "core/fit/guarantees.h"

namespace cardroom {
namespace {

bool YoungerThan(absl::Duration age, const Resident& resident, absl::Time now) {
  return age > absl::ZeroDuration() && resident.pod->started.value_or(now) + age > now;
}

Protection OwnProtection(const Resident& resident, const Request& request) {
  const Pod& pod = *resident.pod;
  if (pod.kind == PodKind::kDaemonSet) return Protection::kDaemonSet;
  if (pod.kind == PodKind::kMirror) return Protection::kMirror;
  if (pod.kind == PodKind::kPlaceholder) return Protection::kPlaceholder;
  if (pod.kind == PodKind::kCardHolder) return Protection::kCardHolder;
  if (pod.unreadable) return Protection::kUnreadable;
  if (resident.two_budgets) return Protection::kTwoBudgets;
  if (resident.slow && pod.grace_period > request.patience) return Protection::kSlow;
  if (pod.system && request.queue) return Protection::kSystem;
  const auto& honoured = request.rules.mark_namespaces;
  if (honoured && std::ranges::find(*honoured, pod.ns) == honoured->end()) return Protection::kNone;
  if (!pod.do_not_preempt.empty()) return Protection::kMarked;
  if (resident.job_marked) return Protection::kJobMarked;
  return YoungerThan(pod.cooldown, resident, request.now) ? Protection::kCooldown : Protection::kNone;
}

// A pod without cards is reclaimed only as part of a job, which may have to go whole.
Protection TeamProtection(const Resident& resident, const Request& request) {
  const TeamUse& use = resident.quota_use.team;
  if (TeamThatKeeps(use, request) != kNoTeam) return Protection::kGuarantee;
  if (resident.priority < request.priority || !request.standing->reclaims()) return Protection::kNone;
  return IsBorrower(use, request) && (use.cards > 0 || !resident.group_refs.empty())
             ? Protection::kNone
             : Protection::kNotBorrowed;
}

std::string DescribeNotBorrowed(const Resident& resident, const Request& request) {
  const TeamUse& use = resident.quota_use.team;
  const std::string start = absl::StrCat("its priority, ", resident.priority, ", is not lower, and ");
  if (use.team == kNoTeam) return start + "it is in no team, so it has borrowed nothing";
  if (use.team == request.standing->team) return start + "it is in the same team";
  if (use.cards == 0 || use.vendor != request.standing->vendor) return start + "it has none of those cards";
  return absl::StrCat(start, "team ", request.view->teams->teams[request.standing->team].name,
                      " may not reclaim from team ", request.view->teams->teams[use.team].name);
}

std::string DescribeGuarantee(const TeamUse& use, const Request& request) {
  const Team& team = request.view->teams->teams[TeamThatKeeps(use, request)];
  if (!team.problem.empty())
    return absl::StrCat("the quota of team ", team.name, " is broken: ", team.problem);
  return absl::StrCat("without it, team ", team.name, " would be below its guarantee of ",
                      FormatTeamAmount(team.min[use.vendor]));
}

Protection RankProtection(const Resident& resident, const Request& request) {
  if (!request.replaces_below) {
    if (resident.priority > HighestVictimPriority(request)) return Protection::kPriority;
    return request.standing ? TeamProtection(resident, request) : Protection::kNone;
  }
  const Membership* gang = resident.pod->gang();
  if (gang == nullptr || gang->key != request.members.front().pod->gang()->key) return Protection::kOtherJob;
  return gang->task_priority.value_or(*request.replaces_below) < *request.replaces_below
             ? Protection::kNone
             : Protection::kPriority;
}

}  // namespace

int64_t HighestVictimPriority(const Request& request) {
  const bool unranked = request.replaces_below || (request.any_priority && request.allowed_victims);
  if (unranked) return std::numeric_limits<int32_t>::max();
  return int64_t{request.priority} - (request.standing && request.standing->reclaims() ? 0 : 1);
}

bool HasPlainRules(const Request& request) { return !request.standing && HasPlainRulesButTeams(request); }

bool HasPlainRulesButTeams(const Request& request) {
  const PreemptionRules& rules = request.rules;
  return !request.replaces_below && !request.queue && !request.allowed_victims && request.spared.empty() &&
         !request.spares && rules.min_victim_runtime <= absl::ZeroDuration() && !rules.same_namespace_only &&
         rules.protected_pods.empty() && rules.max_exit_time == absl::InfiniteDuration();
}

Protection ProtectionOf(const Resident& resident, const Request& request) {
  if (resident.leaving) return Protection::kLeaving;
  if (const Protection protection = RankProtection(resident, request); protection != Protection::kNone)
    return protection;
  if (const Protection protection = resident.guarded ? OwnProtection(resident, request) : Protection::kNone;
      protection != Protection::kNone) {
    return protection;
  }
  const PreemptionRules& rules = request.rules;
  const Pod& pod = *resident.pod;
  if (request.queued_victims_only && !pod.by_volcano) return Protection::kOtherQueue;
  if (request.queue && resident.queue != *request.queue &&
      !(request.any_priority && request.allowed_victims)) {
    return Protection::kOtherQueue;
  }
  if (YoungerThan(rules.min_victim_runtime, resident, request.now)) return Protection::kTooYoung;
  if (rules.same_namespace_only && pod.ns != request.members.front().pod->ns)
    return Protection::kOtherNamespace;
  if (std::ranges::any_of(rules.protected_pods, [&](const PodSelection& s) { return s.Matches(pod); })) {
    return Protection::kPolicy;
  }
  if (rules.max_exit_time != absl::InfiniteDuration() && pod.grace_period > rules.max_exit_time) {
    return Protection::kSlowExit;
  }
  const bool spared = (!request.spared.empty() && request.spared.contains(pod.uid)) ||
                      (request.spares && request.spares(pod));
  return spared ? Protection::kSpared : Protection::kNone;
}

std::string Describe(Protection protection, const Resident& resident, const Request& request) {
  const Pod& pod = *resident.pod;
  switch (protection) {
    case Protection::kNone:
      return "it may be evicted";
    case Protection::kLeaving:
      return "it is terminating";
    case Protection::kPriority:
      if (request.replaces_below) return "its task priority is not lower";
      return absl::StrCat("its priority, ", resident.priority, ", is not below ", request.priority);
    case Protection::kNotBorrowed:
      return DescribeNotBorrowed(resident, request);
    case Protection::kGuarantee:
      return DescribeGuarantee(resident.quota_use.team, request);
    case Protection::kOtherJob:
      return "a member above its gang's minimum may only replace members of that gang";
    case Protection::kDaemonSet:
      return "it belongs to a DaemonSet";
    case Protection::kMirror:
      return "it is a mirror pod";
    case Protection::kPlaceholder:
      return "it is room that another system has reserved";
    case Protection::kCardHolder:
      return "it holds a card for other pods";
    case Protection::kTwoBudgets:
      return "several disruption budgets select it, so the Eviction API refuses to evict it";
    case Protection::kSlow:
      return absl::StrCat("its grace period of ", absl::FormatDuration(pod.grace_period),
                          " is longer than preemption.maxWait");
    case Protection::kUnreadable:
      return "part of it could not be read";
    case Protection::kMarked:
      return absl::StrCat("it is marked not preemptible by ", pod.do_not_preempt);
    case Protection::kJobMarked:
      return "its group is marked not preemptible";
    case Protection::kSystem:
      return "Volcano does not preempt system pods";
    case Protection::kCooldown:
      return absl::StrCat("its cooldown of ", absl::FormatDuration(pod.cooldown), " has not passed");
    case Protection::kTooYoung:
      return absl::StrCat("it has run for less than ",
                          absl::FormatDuration(request.rules.min_victim_runtime));
    case Protection::kOtherQueue:
      return "it is in another queue";
    case Protection::kOtherNamespace:
      return "a PreemptionPolicy allows victims from the pod's own namespace only";
    case Protection::kPolicy:
      return "a PreemptionPolicy protects it";
    case Protection::kSlowExit:
      return absl::StrCat("its grace period of ", absl::FormatDuration(pod.grace_period),
                          " is longer than a PreemptionPolicy will wait");
    case Protection::kSpared:
      break;
  }
  return "the caller spares it";
}

}  // namespace cardroom
