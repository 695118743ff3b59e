// Turns a pod into a question: finds its gang, its priority, its policies and its quota.
#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/cluster/cluster.h"
#include "core/cluster/cluster_state.h"
#include "core/cluster/device_lookup.h"
#include "core/cluster/gang_family.h"
#include "core/cluster/gatherings.h"
#include "core/cluster/jobs.h"
#include "core/cluster/suppose.h"

namespace cardroom {
namespace {

std::optional<Decision> RefusalOf(const Pod& pod) {
  if (!pod.node.empty() || pod.pending == nullptr)
    return Refusal({"BOUND", "it is bound to node {}", {pod.node}});
  if (pod.phase != PodPhase::kActive) return Refusal({"FINISHED", "it has finished"});
  if (pod.deadline) return Refusal({"DELETED", "it is being deleted"});
  if (!pod.pending->invalid.empty())
    return Refusal({"INVALID", "{}", {pod.pending->invalid}}, Outcome::kInvalid);
  if (!pod.pending->unsupported.empty()) return Refusal({"UNSUPPORTED", "{}", {pod.pending->unsupported}});
  if (const std::vector<std::string>& gates = pod.pending->gates; !gates.empty()) {
    return Refusal({"GATED",
                    gates.size() == 1 ? "no scheduler looks at it until its scheduling gate {} is removed"
                                      : "no scheduler looks at it until its scheduling gates {} are removed",
                    {absl::StrJoin(gates, ", ")}});
  }
  return std::nullopt;
}

Member MemberFor(const PodPtr& pod, std::vector<int32_t> needs, const ClusterState& cluster) {
  const Store& store = cluster.store;
  Member member{.pod = pod, .needs = std::move(needs), .stored = store.FindPodByUid(pod->uid) != nullptr};
  if (pod->pending == nullptr) return member;
  member.quota_use = cluster.quotas.UseOfPending(*pod, store);
  member.unmodelled = pod->pending->unmodelled;
  return member;
}

// A gang may be able to do without a member that no node will take.
void BarOrRefuse(const std::vector<std::pair<size_t, Reason>>& refusals, Request& request) {
  std::vector<int32_t> left(request.needs.size());
  const auto count = [&](const Member& member, int change) {
    for (const int32_t need : member.needs) left[need] += change;
  };
  for (const Member& member : request.members) count(member, 1);
  for (const auto& [position, reason] : refusals) {
    Member& member = request.members[position];
    if (!member.devices.refused) member.rules.volume_nodes = {{{.matches_nothing = true}}};
    count(member, -1);
    if (!request.refusal && !std::ranges::equal(left, request.needs, std::greater_equal()))
      request.refusal = Refusal(reason);
  }
}

void ApplyRules(const ClusterState& cluster, Request& request) {
  RuleLookup lookup = LookUpRules(absl::MakeSpan(request.members), cluster.store, cluster.ledger);
  for (auto& refusal :
       LookUpDevices(absl::MakeSpan(request.members), cluster.store, cluster.ledger).refusals) {
    if (std::ranges::count(lookup.refusals, refusal.first, &std::pair<size_t, Reason>::first) == 0)
      lookup.refusals.push_back(std::move(refusal));
  }
  BarOrRefuse(lookup.refusals, request);
  GatherSharers(request);
  const RuleFindings domains = FindGatherings(cluster.store, cluster.ledger, request);
  if (domains.refusal && !request.refusal) request.refusal = Refusal(*domains.refusal);
  if (const std::optional<Reason>& doubt = lookup.doubt ? lookup.doubt : domains.doubt)
    request.ForbidEviction(*doubt);
}

// `why` is GangSpec::no_eviction.
void ForbidForGang(const std::string& why, Request& request) {
  if (!why.empty()) request.ForbidEviction({"GANG_NEVER_PREEMPTS", "{}", {why}});
}

void ApplyPolicies(const Store& store, Request& request) {
  bool first = true;
  std::string longest_wait;
  for (const auto& [name, policy] : store.policies) {
    const PodSelection& preemptors = policy.preemptors;
    if (std::ranges::none_of(request.members, [&](const Member& m) { return preemptors.Matches(*m.pod); }))
      continue;
    if (!policy.problem.empty()) {
      request.ForbidEviction({"POLICY_BROKEN", "PreemptionPolicy {} is broken: {}", {name, policy.problem}});
    } else if (policy.rules.mode == PreemptionMode::kNever) {
      request.ForbidEviction({"POLICY_NEVER", "PreemptionPolicy {} has the mode Never", {name}});
    }
    if (policy.rules.min_wait > request.rules.min_wait) longest_wait = name;
    if (std::exchange(first, false)) {
      request.rules = policy.rules;
    } else {
      request.rules.Tighten(policy.rules);
    }
  }
  const absl::Time until = request.complete_since + request.rules.min_wait;
  if (longest_wait.empty() || until <= request.now) return;
  request.ForbidEviction({"POLICY_WAIT",
                          "PreemptionPolicy {} makes it wait {} before it may evict",
                          {longest_wait, absl::FormatDuration(request.rules.min_wait)}},
                         until);
}

void ApplyQueue(std::string_view name, const ClusterState& cluster, Request& request) {
  request.queue = cluster.quotas.IdOf(name);
  const auto found = cluster.store.queues.find(name);
  if (found == cluster.store.queues.end()) return;
  const Queue& queue = found->second;
  if (!queue.refusal.empty() && !request.refusal) {
    request.refusal = Refusal({"QUEUE_CLOSED", "queue {} {}", {queue.name, queue.refusal}});
  }
}

void ApplyQuotas(Request& request) {
  RequestLimits found = LimitsOn(request, *request.view);
  request.quotas = std::move(found.limits);
  if (!found.overdrawn.empty() && !request.refusal) {
    request.refusal = Refusal({"QUOTA_FULL",
                               "CapacityScheduling refuses it because the ElasticQuotas allow too little {}",
                               {found.overdrawn}});
  }
  if (found.lagging.empty()) return;
  request.ForbidEviction({"QUOTA_SHARE_LAGS",
                          "its scheduler has not shown yet that ElasticQuota {} may have that much",
                          {found.lagging}},
                         request.complete_since + ElasticQuota::kRuntimeLag);
}

// Fills in what follows from the members. `since` is when the pod, or the gang, became complete.
void Complete(const Pod& asking, absl::Time since, const ClusterState& cluster, Request& request) {
  request.complete_since = since;
  for (const Member& member : request.members) {
    if (cluster.store.NeverPreempts(*member.pod))
      request.ForbidEviction({"NEVER_PREEMPTS", "its preemptionPolicy is Never"});
    if (member.pod->pending != nullptr) ForbidForGang(member.pod->pending->no_eviction, request);
  }
  ApplyRules(cluster, request);
  if (asking.pending != nullptr && asking.pending->within_queue) {
    ApplyQueue(cluster.store.QueueOf(asking), cluster, request);
  }
  ApplyPolicies(cluster.store, request);
  JoinTeams(request);
  ApplyQuotas(request);
  request.rules.min_victim_runtime =
      std::max(request.rules.min_victim_runtime, cluster.settings.min_victim_runtime);
}

Request OnePod(const PodPtr& pod, absl::Time now, const ClusterState& cluster) {
  Request request{.view = cluster.published,
                  .settings = cluster.settings,
                  .now = now,
                  .refusal = RefusalOf(*pod),
                  .members = {MemberFor(pod, {0}, cluster)},
                  .needs = {1},
                  .priority = cluster.store.PriorityOf(*pod)};
  if (const GangSpec* job = cluster.store.GangSpecOf(*pod)) ForbidForGang(job->no_eviction, request);
  Complete(*pod, pod->created, cluster, request);
  return request;
}

// Such a member takes free room only, unless its task ranks above a running one of its own job.
void PutAboveMinimum(const Pod& pod, const ClusterState& cluster, Request& request) {
  const Membership& gang = *pod.gang();
  request.above_minimum = true;
  if (request.standing) request.standing->may_reclaim = false;
  request.reach = Reach::kFreeRoom;
  const std::optional<GroupId> own = cluster.groups.Find(gang.key);
  if (!gang.task_priority || !own) return;
  for (const PodPtr& other : cluster.store.MembersOf(gang.key)) {
    if (other->node.empty() || other->phase != PodPhase::kActive || other->gang() == nullptr) continue;
    if (other->gang()->task_priority.value_or(*gang.task_priority) >= *gang.task_priority) continue;
    request.reach = Reach::kEviction;
    request.replaces_below = gang.task_priority;
    request.own_groups = {*own};
    return;
  }
}

// `name` is that of the gang or the job.
Request FamilyRequest(const Request& one, const GangFamily& family, const std::string& name,
                      const ClusterState& cluster) {
  Request request{.view = one.view,
                  .settings = one.settings,
                  .now = one.now,
                  .needs = family.needs,
                  .gang = name,
                  .have = family.have,
                  .priority = family.priority};
  if (family.problem) {
    request.refusal = Refusal(*family.problem);
    request.members = one.members;
    return request;
  }
  for (const auto& [member, needs] : family.candidates) {
    request.members.push_back(MemberFor(member, needs, cluster));
  }
  for (const std::string& key : family.keys) {
    if (const std::optional<GroupId> id = cluster.groups.Find(key)) request.own_groups.push_back(*id);
  }
  ForbidForGang(family.no_eviction, request);
  Complete(*one.members.front().pod, family.complete_since, cluster, request);
  return request;
}

// The first of its pods to start would choose a domain for them all.
bool KeepsTogether(const Request& request) {
  const auto to_its_own = [](const Member& member) {
    return !member.rules.affinity.empty() && member.rules.affinity.front().pods.Matches(*member.pod);
  };
  return std::ranges::any_of(request.gatherings, &Gathering::required) ||
         std::ranges::any_of(request.members, to_its_own);
}

Request JobRequest(Request one, const Job& job, const ClusterState& cluster) {
  const GangFamily& family = job.family;
  const Membership& own = *one.members.front().pod->job();
  if (family.problem) {
    if (KeepsTogether(one)) one.refusal = Refusal(*family.problem);
    one.ForbidEviction(*family.problem);
    return one;
  }
  Request request = family.candidates.size() > 1 ? FamilyRequest(one, family, own.name, cluster) : one;
  if (const absl::Time settled = family.complete_since + kJobSettleTime; !job.size_known && settled > one.now)
    request.ForbidEviction({"JOB_IS_NEW", "more pods of job {} may be on their way", {own.name}}, settled);
  if (request.gang.empty()) return request;
  request.undeclared = true;
  const auto comes_first = [&](const PodPtr& other) {
    return other->job()->key != own.key && cluster.store.PriorityOf(*other) >= request.priority;
  };
  const auto is_own = [&](const PodPtr& other) { return other->job()->key == own.key; };
  const std::vector<PodPtr> begun = BegunJobs(cluster.store, cluster.ledger);
  request.may_start_in_part = !KeepsTogether(request) && (std::ranges::any_of(begun, is_own) ||
                                                          std::ranges::none_of(begun, comes_first));
  return request;
}

Request WholeRequest(const PodPtr& pod, absl::Time now, absl::Span<const PodPtr> siblings,
                     const ClusterState& cluster) {
  Request one = OnePod(pod, now, cluster);
  if (one.refusal) return one;
  if (const std::optional<Job> job = FindJob(pod, siblings, cluster.store, cluster.ledger))
    return JobRequest(std::move(one), *job, cluster);
  if (const PodPtr head = AwaitedBySpare(*pod, cluster.store, cluster.ledger))
    one.ForbidEviction({"JOB_INCOMPLETE", "{} of job {} has no room yet", {head->Key(), pod->job()->name}});
  if (pod->gang() == nullptr) return one;
  const std::optional<GangFamily> family = FindFamily(pod, siblings, cluster.store, cluster.ledger);
  if (!family) return one;
  if (family->problem || !family->needs.empty())
    return FamilyRequest(one, *family, pod->gang()->name, cluster);
  PutAboveMinimum(*pod, cluster, one);
  return one;
}

}  // namespace

Request Cluster::BuildRequest(const PodPtr& pod, absl::Time now, absl::Span<const PodPtr> siblings) const {
  Request request = WholeRequest(pod, now, siblings, *state_);
  if (const ReservationPtr own = ledger().FindByPod(pod->uid)) LeaveOutHolds(own->holds, request);
  return request;
}

Request Cluster::BuildRequestForOne(const PodPtr& pod, absl::Time now) const {
  Request request = OnePod(pod, now, *state_);
  if (const ReservationPtr own = ledger().FindByPod(pod->uid)) {
    LeaveOutHolds({own->Find(pod->uid), 1}, request);
    request.kept = KeptRule::kPass;  // Its node may have been kept since.
  }
  return request;
}

Request Cluster::RequestFor(const PodPtr& pod, absl::Time now, absl::Span<const PodPtr> siblings) {
  Publish(now);
  return BuildRequest(pod, now, siblings);
}

Request Cluster::RequestForOne(const PodPtr& pod, absl::Time now) {
  Publish(now);
  return BuildRequestForOne(pod, now);
}

}  // namespace cardroom
