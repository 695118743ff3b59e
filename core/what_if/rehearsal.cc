#include "core/what_if/rehearsal.h"

#include <algorithm>
#include <tuple>

#include "core/plan/planner.h"
#include "core/what_if/moved_claims.h"
#include "core/what_if/replacement.h"

namespace cardroom {
namespace {

bool SamePlace(const Placement& a, const Placement& b) {
  return a.node == b.node && a.cards == b.cards &&
         std::ranges::equal(a.claims, b.claims, {}, &ClaimGrant::devices, &ClaimGrant::devices);
}

}  // namespace

Decision Rehearsal::FindRoom(const PodPtr& pod, Reach reach, const std::vector<std::string>& ruled_out,
                             absl::Span<const PodPtr> siblings) {
  Request request = cluster_.RequestFor(pod, now_, siblings);
  request.reach = std::min(request.reach, reach);
  request.may_start_in_part = false;
  if (request.no_eviction && request.retry_at != absl::InfiniteFuture())
    request.AllowEviction();  // It soon may.
  for (Member& member : request.members) {
    if (!ToleratesCordon(*member.pod->pending)) member.ruled_out = ruled_out;
  }
  Decision decision = Decide(request);
  ++passes_;
  steps_ += decision.steps;
  return decision;
}

void Rehearsal::Evict(const PodPtr& pod) {
  evicted_.push_back(pod);
  std::ranges::copy(ClaimsOfPod(cluster_.store(), *pod), std::back_inserter(released_));
  RemoveWithClaims(cluster_, *pod);
}

void Rehearsal::PutBack() {
  for (const PodPtr& pod : std::exchange(evicted_, {})) {
    // The cluster would keep the devices that the replacement was granted.
    const PodPtr replacement = cluster_.store().FindPodByUid(pod->uid);
    if (replacement != nullptr && replacement->granted) cluster_.RemovePod(pod->ns, pod->name);
    cluster_.Apply(*pod);
  }
  for (; !released_.empty(); released_.pop_back()) cluster_.Apply(DeviceObject(*released_.back()));
  cluster_.Publish(now_);
}

// For a replacement that is created while the old pod terminates.
Decision Rehearsal::FindRoomEarly(const Pod& old, const std::vector<std::string>& cordoned) {
  Pod terminating = old;
  terminating.deadline = now_ + old.grace_period;
  cluster_.Apply(std::move(terminating));
  Pod early = ReplacementOf(old, now_);
  early.name = early.uid = old.uid + " again";
  cluster_.Apply(early);
  Decision decision = FindRoom(cluster_.store().FindPodByUid(early.uid), Reach::kFreeRoom, cordoned);
  cluster_.RemovePod(early.ns, early.name);
  return decision;
}

// Places a replacement, with the rest of its gang.
bool Rehearsal::Start(const PodPtr& pod, const Step& step, Rehearsed& rehearsed) {
  Decision decision = FindRoom(pod, Reach::kEviction, rehearsed.cordoned);
  const bool needs_uncordon = !decision.has_plan();
  Decision goal_first;
  if (needs_uncordon) {
    decision = FindRoom(pod, Reach::kFreeRoom);
    if (cluster_.store().FindPodByUid(goal_->uid) != nullptr) goal_first = FindRoom(goal_, Reach::kFreeRoom);
  }
  if (decision.outcome != Outcome::kPlace || !decision.displaced.empty()) return false;
  for (const Placement& placement : decision.placements) {
    const auto moved =
        std::ranges::find(step, placement.pod->uid, [](const Victim& v) { return v.pod->uid; });
    if (moved == step.end()) {
      evicted_.push_back(placement.pod);  // A member that was pending.
    } else {
      rehearsed.moves.push_back({0, *moved, placement, needs_uncordon});
    }
    cluster_.Apply(AsBound(placement, now_));
  }
  // On a node that is opened, the goal may come before the replacement. That must make no difference to it.
  return !goal_first.has_plan() ||
         std::ranges::equal(goal_first.placements, FindRoom(goal_, Reach::kFreeRoom).placements, SamePlace);
}

bool Rehearsal::Make(const Step& step, Rehearsed& rehearsed) {
  // Some controllers replace a pod while it terminates and others once it is gone. Where no cordon keeps the
  // pod from its own room, both must lead to one place.
  std::optional<Decision> early;
  const Pod& first = *step.front().pod;
  const bool kept_off =
      std::ranges::count(rehearsed.cordoned, first.node) > 0 && !ToleratesCordon(*first.replacement);
  if (step.front().group.empty() && !kept_off) early = FindRoomEarly(first, rehearsed.cordoned);
  for (const Victim& victim : step) {
    Evict(victim.pod);
    cluster_.Apply(ReplacementOf(*victim.pod, now_));
  }
  const int32_t number = rehearsed.moves.empty() ? 1 : rehearsed.moves.back().step + 1;
  for (const Victim& victim : step) {
    // A gang's plan may do without the member that asked.
    for (PodPtr pod; (pod = cluster_.store().FindPodByUid(victim.pod->uid))->node.empty();) {
      if (!Start(pod, step, rehearsed)) return false;
    }
  }
  for (Move& move : rehearsed.moves) {
    if (move.step == 0) move.step = number;
  }
  return !early ||
         (early->has_plan() && SamePlace(early->placements.front(), rehearsed.moves.back().placement));
}

PodPtr Rehearsal::FindRival(const Decision& room) {
  const Store& store = cluster_.store();
  const auto turn = [&](const PodPtr& pod) {
    return std::tuple(-int64_t{store.PriorityOf(*pod)}, pod->created, pod->ns, pod->name);
  };
  const bool goal_waits = store.FindPodByUid(goal_->uid) != nullptr;
  std::vector<PodPtr> waiting;
  for (const PodPtr& pod : store.pending()) {
    if (IsWaiting(*pod) && pod->pending->WantsGpu() && room.Find(pod->uid) == nullptr &&
        cluster_.ledger().FindByPod(pod->uid) == nullptr && (!goal_waits || turn(pod) < turn(goal_)))
      waiting.push_back(pod);
  }
  std::ranges::sort(waiting, {}, turn);
  constexpr size_t kMostRivals = 200;
  waiting.resize(std::min(waiting.size(), kMostRivals));
  for (const PodPtr& pod : waiting) {
    for (const Placement& taken : FindRoom(pod, Reach::kEviction).placements) {
      if (std::ranges::count(room.placements, taken.node, &Placement::node) > 0) return pod;
    }
  }
  return nullptr;
}

std::optional<Rehearsed> Rehearsal::Run(const std::vector<Step>& steps,
                                        const std::vector<std::string>& cordoned) {
  Rehearsed rehearsed{.cordoned = cordoned};
  if (std::ranges::all_of(steps, [&](const Step& step) { return Make(step, rehearsed); }))
    rehearsed.room = FindRoom(goal_, Reach::kWaiting);
  if (rehearsed.room.has_plan()) rehearsed.rival = FindRival(rehearsed.room);
  PutBack();
  return rehearsed.room.has_plan() ? std::optional(std::move(rehearsed)) : std::nullopt;
}

bool Rehearsal::MayFitTogether(const Plan& plan) {
  std::vector<PodPtr> pods;
  for (const Victim& victim : plan.victims) {
    Evict(victim.pod);
    cluster_.Apply(ReplacementOf(*victim.pod, now_));
    pods.push_back(cluster_.store().FindPodByUid(victim.pod->uid));
  }
  // A gang that lacks members runs on, but would not start again.
  bool may_fit = std::ranges::none_of(
      pods, [&](const PodPtr& pod) { return cluster_.RequestFor(pod, now_).refusal.has_value(); });
  if (may_fit) {
    for (const Placement& placement : plan.placements) pods.push_back(placement.pod);
    const GangSpec all{.key = "moves", .minimum = static_cast<int32_t>(pods.size())};
    for (PodPtr& pod : pods) {
      Pod member = *pod;
      member.groups = {{.key = all.key, .name = all.key, .declared = all}};
      pod = std::make_shared<const Pod>(std::move(member));
    }
    const Decision together =
        FindRoom(pods.front(), Reach::kWaiting, {}, absl::MakeConstSpan(pods).subspan(1));
    may_fit = together.has_plan() || !together.proven_optimal;
  }
  PutBack();
  return may_fit;
}

}  // namespace cardroom
