#include "server/engine/restrictions.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/cluster/rule_lookup.h"
#include "core/view/patience.h"

namespace cardroom::server {
namespace {

// After this many failed binds a node is left alone for a while, even if there is no other place.
constexpr int kBindsBeforeResting = 8;
constexpr absl::Duration kRestTime = absl::Minutes(1);
// Room that it gave up would be won back by another eviction, so it may not evict for longer each time.
constexpr int kMostDoublings = 6;

bool SameConstraints(const Member& a, const Member& b) {
  return a.unmodelled == b.unmodelled && a.rules == b.rules &&
         a.pod->pending->spread == b.pod->pending->spread;
}

// What the scheduler has said about some members that stand alike with it.
struct Peers {
  const Member* example = nullptr;
  const TrackedPod* latest = nullptr;  // Of those that have had an offer.
  std::vector<std::string> ruled_out;
};

// For each member, its position in `peers`.
std::vector<size_t> GroupPeers(const State& state, const Request& request, std::vector<Peers>& peers) {
  std::vector<size_t> positions;
  for (const Member& member : request.members) {
    auto group =
        std::ranges::find_if(peers, [&](const Peers& p) { return SameConstraints(*p.example, member); });
    if (group == peers.end()) group = peers.insert(peers.end(), {.example = &member});
    positions.push_back(group - peers.begin());
    const TrackedPod* tracked = state.FindTracked(member.pod->uid);
    if (tracked == nullptr) continue;
    if (tracked->offers.nodes() && (!group->latest || group->latest->asked_at < tracked->asked_at)) {
      group->latest = tracked;
    }
    for (const auto& [node, until] : tracked->ruled_out) {
      if (until > state.now && std::ranges::count(group->ruled_out, node) == 0)
        group->ruled_out.push_back(node);
    }
  }
  return positions;
}

void LimitToOffer(const Question& question, const TrackedPod* source, Member& member,
                  Restricted& restricted) {
  static const NodeList kNoNodes = std::make_shared<const std::vector<std::string>>();
  Request& request = restricted.request;
  const std::string constraints = absl::StrJoin(member.unmodelled, ", ");
  if (source != nullptr) {
    member.only_nodes = source->offers.nodes();
    const std::vector<std::string>& required = source->offers.required_victims();
    request.required_victims.insert(required.begin(), required.end());
    if (source->offers.complete()) return;
    request.ForbidEviction(
        {"AWAITS_MORE_NODES",
         "the scheduler has offered only a sample of the nodes so far, and only it can check {}",
         {constraints}});
    restricted.need_offers.push_back(source->question.pod);
  } else if (!question.by_scheduler) {
    request.ForbidEviction(
        {"NODES_NOT_GIVEN",
         "only its scheduler can check {} for {}; say which nodes pass, with preempt_offer or only_nodes",
         {constraints, member.pod->Key()}});
  } else if (member.pod->pending->WantsGpu()) {
    member.only_nodes = kNoNodes;
    request.ForbidEviction(AwaitsOffer(member));
    restricted.need_offers.push_back(member.pod);
  } else {
    // An extender is never asked about it, so no offer will come.
    request.ForbidEviction({"MEMBER_NOT_BOUND",
                            "{} is not bound yet, and only the scheduler can check {}",
                            {member.pod->Key(), constraints}});
  }
}

void ApplyOffers(const State& state, const Question& question, Restricted& restricted) {
  if (const TrackedPod* asking = state.FindTracked(question.pod->uid);
      asking != nullptr && asking->rack_unplanned) {
    restricted.request.ForbidEviction(
        {"RACK_NOT_PLANNED",
         "koord-scheduler starts such a gang only with Coscheduling's awareNetworkTopology"});
  }
  std::vector<Peers> peers;
  const std::vector<size_t> positions = GroupPeers(state, restricted.request, peers);
  for (size_t i = 0; i < positions.size(); ++i) {
    Member& member = restricted.request.members[i];
    member.ruled_out = peers[positions[i]].ruled_out;
    if (member.unmodelled.empty()) continue;
    restricted.unmodelled = true;
    const TrackedPod* own = state.FindTracked(member.pod->uid);
    const bool has_own = own != nullptr && own->offers.nodes() && own->offers.complete();
    LimitToOffer(question, has_own ? own : peers[positions[i]].latest, member, restricted);
  }
}

void ApplyFailedBinds(const State& state, Restricted& restricted) {
  Request& request = restricted.request;
  for (size_t i = 0; i < request.members.size(); ++i) {
    const TrackedPod* tracked = state.FindTracked(request.members[i].pod->uid);
    if (tracked == nullptr) continue;
    int total = 0;
    for (const auto& [node, failures] : tracked->failed_binds) total += failures.count;
    for (const auto& [node, failures] : tracked->failed_binds) {
      if (failures.count < kBindsBeforeMoving) continue;
      restricted.troubled.resize(request.members.size());
      restricted.troubled[i].push_back(node);
      if (failures.count < kBindsBeforeResting) continue;
      if (state.now < failures.last + kRestTime) request.members[i].ruled_out.push_back(node);
      const int doublings = std::min(total - kBindsBeforeResting + 1, kMostDoublings);
      if (const absl::Time until = failures.last + kRestTime * (1 << doublings); state.now < until) {
        request.ForbidEviction({"BINDING_FAILS", "binding {} keeps failing", {request.members[i].pod->Key()}},
                               until);
      }
    }
  }
}

void ApplyBackoff(State& state, Request& request) {
  state.backoff.Update(state.store(), state.now);
  absl::Time until = absl::InfinitePast();
  for (const Member& member : request.members)
    until = std::max(until, state.backoff.BarredUntil(*member.pod));
  if (until <= state.now) return;
  request.ForbidEviction({"BACKOFF",
                          "this workload has evicted in vain repeatedly, and is backing off until {}",
                          {absl::FormatTime("%H:%M:%S UTC", until, absl::UTCTimeZone())}},
                         until);
}

// Such a claim ties the pod to one node, or takes a device that it could use.
void ApplyLeftoverClaims(const State& state, Request& request) {
  for (const Member& member : request.members) {
    if (!state.leftover_claims.contains(member.pod->uid)) continue;
    request.ForbidEviction({"CLAIM_LEFT_OVER",
                            "what an earlier attempt to bind {} wrote on its claims is being undone",
                            {member.pod->Key()}});
  }
}

// Until when Kubernetes may be expected to free the claim. In the past if some pod keeps it, or is slow to
// go.
absl::Time FreedBy(const DeviceClaim& claim, const State& state) {
  constexpr absl::Duration kExitDelay = absl::Seconds(10);  // From a pod's deadline until it is seen gone.
  if (claim.pods.empty() || claim.other_consumers || !claim.finalizer) return absl::InfinitePast();
  absl::Time until = absl::InfiniteFuture();
  for (const std::string& uid : claim.pods) {
    const PodPtr pod = state.store().FindPodByUid(uid);
    if (!pod || pod->phase != PodPhase::kActive || pod->kind == PodKind::kRemnant) continue;
    if (!pod->deadline ||
        Outlasts(state.cluster().settings().max_wait, pod->terminating_since, *pod->deadline, state.now))
      return absl::InfinitePast();
    until = std::min(until, *pod->deadline + kExitDelay);
  }
  return until;
}

// A claim ties the pod to its node only until its last pod has gone. Then another node may have free room.
void ApplyEndingClaims(const State& state, Request& request) {
  for (const Member& member : request.members) {
    for (const WantedClaim& wanted : member.devices.claims) {
      const DeviceClaimPtr claim =
          wanted.allocated ? state.store().dra.FindClaim(member.pod->ns, wanted.grant.claim) : nullptr;
      const absl::Time until = claim ? FreedBy(*claim, state) : absl::InfinitePast();
      if (until <= state.now) continue;
      request.ForbidEviction(
          {"CLAIM_LEFT_OVER",
           "the ResourceClaim {} ties it to one node only until the pods that have it are gone",
           {claim->Key()}},
          until);
    }
  }
}

// The next plan after that time asks the API server again.
void ApplyRefusedClaims(const State& state, Request& request) {
  constexpr absl::Duration kAskAgainAfter = absl::Seconds(30);
  for (const Member& member : request.members) {
    const TrackedPod* tracked = state.FindTracked(member.pod->uid);
    if (tracked == nullptr || tracked->claim_refused_at + kAskAgainAfter <= state.now) continue;
    request.takes_over = false;  // Others may have evicted for that room, which it could not use.
    request.ForbidEviction({"BINDING_FAILS",
                            "the API server refuses the claim for the extended resources of {}: {}",
                            {member.pod->Key(), tracked->claim_refusal}},
                           tracked->claim_refused_at + kAskAgainAfter);
  }
}

// A driver replaces a pool's slices one by one, and a kubelet that restarts deletes them all. The room that
// the pod held is then likely to come back, with its victims gone already.
void ApplyWithdrawnPools(const State& state, Request& request) {
  constexpr absl::Duration kRepublishTime = absl::Seconds(30);
  for (const Member& member : request.members) {
    const TrackedPod* tracked = state.FindTracked(member.pod->uid);
    if (tracked == nullptr || tracked->withdrawn_at + kRepublishTime <= state.now) continue;
    for (const std::string& pool : tracked->withdrawn_pools) {
      if (IsPublished(pool, state.store().dra)) continue;
      request.ForbidEviction(
          {"POOL_WITHDRAWN", "its room was held in the pool {}, which may be published again", {pool}},
          tracked->withdrawn_at + kRepublishTime);
    }
  }
}

// See server/extender/elastic_quota.h. Even free room is not taken, since the scheduler would decline it.
bool InDoubtOfQuota(const State& state, const Request& request) {
  return std::ranges::any_of(request.members, [&](const Member& member) {
    const TrackedPod* tracked = state.FindTracked(member.pod->uid);
    return tracked != nullptr && tracked->quota_doubt_until > state.now &&
           !member.pod->pending->quota_mates && member.quota_use.account(QuotaKind::kCapacity) == kNoAccount;
  });
}

// The plan that is listed for the request, or else the latest that was approved or rejected for one of its
// pods.
std::optional<ShownPlan> ShownPlanOf(const State& state, const Request& request) {
  const auto listed = state.proposals.find(SubjectOf(request));
  if (listed != state.proposals.end() && listed->second.state != Proposal::State::kDryRun)
    return ShownPlan{listed->second.id, listed->second.decision->priced_at};
  std::optional<ShownPlan> latest;
  const auto consider = [&](const std::string& id, const std::string& uid,
                            std::optional<absl::Time> priced_at) {
    if (priced_at && (!latest || std::tie(latest->priced_at, latest->id) < std::tie(*priced_at, id)) &&
        std::ranges::any_of(request.members, [&](const Member& member) { return member.pod->uid == uid; }))
      latest = {id, *priced_at};
  };
  for (const auto& [id, approval] : state.approvals) consider(id, approval.uid, approval.priced_at);
  for (const auto& [id, rejection] : state.rejections) consider(id, rejection.pod->uid, rejection.priced_at);
  return latest;
}

Restricted RestrictRequest(State& state, const Question& question, Request whole) {
  Restricted restricted{.request = std::move(whole)};
  Request& request = restricted.request;
  if (!request.refusal && InDoubtOfQuota(state, request))
    request.refusal = Refusal(
        {"QUOTA_IN_DOUBT", "the scheduler has passed no node, and may yet say that an ElasticQuota is full"});
  if (request.refusal) return restricted;
  ApplyMode(state.mode, request);
  request.reach = std::min(request.reach, question.reach);
  request.spared.insert(question.spared.begin(), question.spared.end());
  for (const auto& [uid, until] : state.spared) {
    if (until > state.now) request.spared.insert(uid);
  }
  for (Member& member : request.members) member.only_nodes = question.only_nodes;
  if (question.by_scheduler || question.unchecked) ApplyOffers(state, question, restricted);
  ApplyFailedBinds(state, restricted);
  ApplyLeftoverClaims(state, request);
  ApplyEndingClaims(state, request);
  ApplyRefusedClaims(state, request);
  ApplyWithdrawnPools(state, request);
  ApplyBackoff(state, request);
  request.shown = ShownPlanOf(state, request);
  return restricted;
}

}  // namespace

Reason AwaitsOffer(const Member& member) {
  return {"AWAITS_NODES",
          "the scheduler has offered no nodes for {} yet, and only it can check {}",
          {member.pod->Key(), absl::StrJoin(member.unmodelled, ", ")}};
}

void ApplyHealth(const Health& health, Request& request) {
  if (!health.no_eviction.empty()) request.ForbidEviction({"WATCH_IN_DOUBT", "{}", {health.no_eviction}});
}

void RuleOutLockedNodes(const kube::Converter& converter, Request& request) {
  for (Member& member : request.members) {
    for (const GpuRequest& asked : member.pod->pending->gpu) {
      const kube::Dialect* dialect = converter.dialect(asked.dialect);
      if (dialect == nullptr || dialect->node_lock() == nullptr) continue;
      for (const NodeId id : request.view->index->order) {
        const NodeState& node = *request.view->nodes[id];
        if (node.dialect == asked.dialect) member.ruled_out.push_back(node.node->name);
      }
    }
  }
}

bool NeedsOffers(const State& state, const PodPtr& pod) {
  Member member{.pod = pod, .unmodelled = pod->pending->unmodelled};
  LookUpRules({&member, 1}, state.store(), state.ledger());
  return !member.unmodelled.empty();
}

void ApplyMode(PreemptionMode mode, Request& request) {
  request.rules.mode = std::max(request.rules.mode, mode);
  if (mode == PreemptionMode::kNever)
    request.ForbidEviction({"MODE_NEVER", "the config sets preemption.mode to Never"});
}

Restricted Restrict(State& state, const Question& question) {
  return RestrictRequest(state, question,
                         state.cluster().BuildRequest(question.pod, state.now, question.siblings));
}

Request RestrictAlone(State& state, const Question& question) {
  return RestrictRequest(state, question, state.cluster().BuildRequestForOne(question.pod, state.now))
      .request;
}

}  // namespace cardroom::server
