// Turns a pod into a question: finds its gang, its priority, its policies and its quota.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/cluster/cluster.h"
#include "core/cluster/cluster_state.h"
#include "core/cluster/gang_family.h"
#include "core/cluster/node_builder.h"

namespace cardroom {
namespace {

std::optional<Decision> RefusalOf(const Pod& pod) {
  if (!pod.node.empty() || pod.pending == nullptr)
    return Refusal(absl::StrCat("it is bound to node ", pod.node));
  if (pod.phase != PodPhase::kActive) return Refusal("it has finished");
  if (pod.deadline) return Refusal("it is being deleted");
  if (!pod.pending->invalid.empty()) return Refusal(pod.pending->invalid, Outcome::kInvalid);
  if (!pod.pending->unsupported.empty()) return Refusal(pod.pending->unsupported);
  if (pod.pending->gated) return Refusal("it has scheduling gates");
  return std::nullopt;
}

Member MemberFor(const PodPtr& pod, std::vector<int32_t> needs, ClusterState& cluster) {
  const Store& store = cluster.store;
  Member member{.pod = pod, .needs = std::move(needs), .stored = store.FindPodByUid(pod->uid) != nullptr};
  if (pod->pending == nullptr) return member;
  member.quota_use = cluster.QuotaUseOfPending(*pod);
  member.unmodelled = pod->pending->unmodelled;
  if (!std::ranges::all_of(pod->anti_affinity, &PodTerm::by_host))
    member.unmodelled.emplace_back("pod anti-affinity");
  if (store.Repels(*pod)) member.unmodelled.emplace_back("another pod's anti-affinity");
  return member;
}

// Whether a constraint that is not modelled ties one member's place to another's. Members with equal labels
// and terms are checked once.
bool Entangled(const std::vector<Member>& members) {
  if (members.size() < 2) return false;
  std::vector<const PodTerm*> terms;
  for (const Member& member : members) {
    for (const auto* list : {&member.pod->pending->related_pods, &member.pod->anti_affinity}) {
      for (const PodTerm& term : *list) {
        const bool modelled = list == &member.pod->anti_affinity && term.by_host;
        if (modelled || std::ranges::any_of(terms, [&](const PodTerm* seen) { return *seen == term; }))
          continue;
        terms.push_back(&term);
        if (std::ranges::any_of(members,
                                [&](const Member& m) { return &m != &member && term.Matches(*m.pod); })) {
          return true;
        }
      }
    }
  }
  return false;
}

void Forbid(std::string reason, Request& request) {
  if (request.no_eviction.empty()) request.no_eviction = std::move(reason);
}

void ApplyPolicies(const Store& store, Request& request) {
  const absl::Time since = request.complete_since;
  bool first = true;
  std::string longest_wait;
  for (const auto& [name, policy] : store.policies) {
    const PodSelection& preemptors = policy.preemptors;
    if (std::ranges::none_of(request.members, [&](const Member& m) { return preemptors.Matches(*m.pod); }))
      continue;
    if (!policy.problem.empty()) {
      Forbid(absl::StrCat("PreemptionPolicy ", name, " is broken: ", policy.problem), request);
    } else if (policy.rules.mode == PreemptionMode::kNever) {
      Forbid(absl::StrCat("PreemptionPolicy ", name, " has the mode Never"), request);
    }
    if (policy.rules.min_wait > request.rules.min_wait) longest_wait = name;
    if (std::exchange(first, false)) {
      request.rules = policy.rules;
    } else {
      request.rules.Tighten(policy.rules);
    }
  }
  if (request.no_eviction.empty() && !longest_wait.empty() && since + request.rules.min_wait > request.now) {
    request.retry_at = since + request.rules.min_wait;
    Forbid(absl::StrCat("PreemptionPolicy ", longest_wait, " makes it wait ",
                        absl::FormatDuration(request.rules.min_wait), " before it may evict"),
           request);
  }
}

void ApplyQueue(std::string_view name, ClusterState& cluster, Request& request) {
  request.queue = cluster.quotas.IdOf(name);
  const auto found = cluster.store.queues.find(name);
  if (found == cluster.store.queues.end()) return;
  const Queue& queue = found->second;
  if (!queue.refusal.empty() && !request.refusal) {
    request.refusal = Refusal(absl::StrCat("queue ", queue.name, " ", queue.refusal));
  }
}

void ApplyQuotas(ClusterState& cluster, Request& request) {
  QuotaAccounts::Limits found = cluster.quotas.LimitsOn(request, cluster.store, *request.view);
  request.quotas = std::move(found.limits);
  if (found.lagging.empty() || !request.no_eviction.empty()) return;
  request.retry_at = request.complete_since + ElasticQuota::kRuntimeLag;
  Forbid(absl::StrCat("its scheduler has not shown yet that ElasticQuota ", found.lagging,
                      " may have that much"),
         request);
}

// Fills in what follows from the members. `since` is when the pod, or the gang, became complete.
void Complete(const Pod& asking, absl::Time since, ClusterState& cluster, Request& request) {
  request.complete_since = since;
  for (const Member& member : request.members) {
    if (cluster.store.NeverPreempts(*member.pod)) Forbid("its preemptionPolicy is Never", request);
  }
  if (asking.pending != nullptr && asking.pending->within_queue) {
    ApplyQueue(cluster.store.QueueOf(asking), cluster, request);
  }
  ApplyPolicies(cluster.store, request);
  ApplyQuotas(cluster, request);
  request.rules.min_victim_runtime =
      std::max(request.rules.min_victim_runtime, cluster.settings.min_victim_runtime);
}

Request OnePod(const PodPtr& pod, ViewPtr view, absl::Time now, ClusterState& cluster) {
  Request request{.view = std::move(view),
                  .settings = cluster.settings,
                  .now = now,
                  .refusal = RefusalOf(*pod),
                  .members = {MemberFor(pod, {0}, cluster)},
                  .needs = {1},
                  .priority = cluster.store.PriorityOf(*pod)};
  if (const GangSpec* job = cluster.store.GangSpecOf(*pod)) Forbid(job->no_eviction, request);
  Complete(*pod, pod->created, cluster, request);
  return request;
}

// Such a member takes free room only, unless its task ranks above a running one of its own job.
void PutAboveMinimum(const Pod& pod, const ClusterState& cluster, Request& request) {
  const Membership& gang = *pod.gang();
  request.above_minimum = true;
  request.reach = Reach::kFreeRoom;
  if (!gang.task_priority) return;
  for (const PodPtr& other : cluster.store.MembersOf(gang.key)) {
    if (other->node.empty() || other->phase != PodPhase::kActive || other->gang() == nullptr) continue;
    if (other->gang()->task_priority.value_or(*gang.task_priority) >= *gang.task_priority) continue;
    request.reach = Reach::kEviction;
    request.replaces_below = gang.task_priority;
    request.own_groups = {*cluster.groups.Find(gang.key)};
    return;
  }
}

}  // namespace

QuotaUse ClusterState::QuotaUseOfPending(const Pod& pod) {
  QuotaUse use = quotas.UseOf(pod, store);
  if (pod.by_koordinator) return use;
  use.account(QuotaKind::kElastic) = use.account(QuotaKind::kGuaranteed) = kNoAccount;
  return use;
}

Request Cluster::RequestForOne(const PodPtr& pod, absl::Time now) {
  Request request = OnePod(pod, Publish(now), now, *state_);
  const ReservationPtr own = state_->ledger.FindByPod(pod->uid);
  const std::optional<NodeId> id =
      own ? request.view->FindNode(own->Find(pod->uid)->placement.node) : std::nullopt;
  if (!id) return request;

  auto node = std::make_shared<NodeState>(*request.view->nodes[*id]);
  const auto held =
      std::ranges::find_if(node->holds, [&](const HeldRoom& h) { return h.pod->uid == pod->uid; });
  for (QuotaLimit& limit : request.quotas) limit.left += limit.AmountOf(*held->pod, held->quota_use);
  node->holds.erase(held);
  SumRooms(*node);
  auto view = std::make_shared<View>(*request.view);
  view->nodes.Set(*id, std::move(node));
  request.view = std::move(view);
  return request;
}

Request Cluster::RequestFor(const PodPtr& pod, absl::Time now, absl::Span<const PodPtr> siblings) {
  Request one = OnePod(pod, Publish(now), now, *state_);
  if (one.refusal || pod->gang() == nullptr) return one;
  const std::optional<GangFamily> family = FindFamily(pod, siblings, state_->store, state_->ledger);
  if (!family) return one;
  if (family->problem.empty() && family->needs.empty()) {
    PutAboveMinimum(*pod, *state_, one);
    return one;
  }

  Request request{.view = one.view,
                  .settings = one.settings,
                  .now = now,
                  .needs = family->needs,
                  .gang = pod->gang()->name,
                  .have = family->have,
                  .priority = family->priority};
  if (!family->problem.empty()) {
    request.refusal = Refusal(family->problem);
    request.members = std::move(one.members);
    return request;
  }
  for (const auto& [member, needs] : family->candidates) {
    request.members.push_back(MemberFor(member, needs, *state_));
  }
  for (const std::string& key : family->keys) {
    if (const std::optional<GroupId> id = state_->groups.Find(key)) request.own_groups.push_back(*id);
  }
  Forbid(family->no_eviction, request);
  if (Entangled(request.members)) {
    Forbid(
        "pod affinity, anti-affinity beyond the host name or topology spread ties its members together, and "
        "that is not modelled",
        request);
  }
  Complete(*pod, family->complete_since, *state_, request);
  return request;
}

}  // namespace cardroom
