#include "server/live/watch/changes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/kube/apply.h"
#include "adapters/kube/text.h"
#include "server/live/records/pod_records.h"

namespace cardroom::server {
namespace {

// A kubelet can take 2 s to begin to stop a container, and then has to kill it.
constexpr absl::Duration kExitMargin = absl::Seconds(3);
// Nothing shows when the containers of a deleted pod exit, so a long grace period is not waited out.
constexpr absl::Duration kLongestStop = absl::Minutes(10);

// The allocation as its status or this server knows it, whatever the pod's owner has written in its record.
// Nothing if only the record can tell.
std::optional<GpuUse> KnownAllocation(const Pod& pod, const Pod* before, const State& state) {
  if (pod.gpu.stored) return std::nullopt;
  if (const ReservationPtr held = state.ledger().FindByPod(pod.uid)) {
    const Hold& hold = *held->Find(pod.uid);
    if (hold.state == HoldState::kBinding && hold.placement.node == pod.node &&
        hold.placement.dialect != &kNoGpus)
      return AllocationOf(hold.placement, pod.gpu.whole_gpus);
  }
  if (before == nullptr || before->node.empty()) return std::nullopt;
  GpuUse kept = before->gpu;
  // To mend the record of a pod whose cards are unknown, an administrator removes the condition.
  if (kept.stored && !std::ranges::all_of(kept.cards, &CardUse::names_card)) return std::nullopt;
  kept.stored = false;
  const auto given_back = [&](const CardUse& use) {
    return use.kind == ContainerKind::kInit &&
           std::ranges::count(pod.gpu.cards, use.position, &CardUse::position) == 0;
  };
  if (std::erase_if(kept.cards, given_back) > 0) kept.init_ended = true;
  return kept;
}

void KeepAllocation(const Pod* before, Pod& pod, State& state) {
  if (pod.kind == PodKind::kPlaceholder) return;
  if (std::optional<GpuUse> known = KnownAllocation(pod, before, state)) {
    if (known->recorded_by == &kNoGpus) {
      pod.hand_off.record_unread = false;
    } else if (!SameCards(known->cards, pod.gpu.cards)) {
      pod.hand_off.spoiled = true;
    }
    pod.gpu = *std::move(known);
  }
  if (pod.gpu.any() && !pod.gpu.stored && pod.phase == PodPhase::kActive) {
    state.unstored_allocations.insert(pod.uid);
  } else {
    state.unstored_allocations.erase(pod.uid);
  }
}

void NoteBoundPod(Pod& pod, const kube::Converter& converter, WritableState& state) {
  const PodPtr before = state.store().FindPodByUid(pod.uid);
  KeepAllocation(before.get(), pod, state);
  pod.hand_off.scheduled =
      pod.hand_off.awaited || (before && (before->node.empty() || before->hand_off.scheduled));
  if (before) {
    if (before->hand_off.stopping) {
      pod.hand_off.stopping = true;
      pod.deadline = std::max(pod.deadline, before->deadline);
      pod.terminating_since = std::min(pod.terminating_since, before->terminating_since);
    }
    if (const std::optional<Rest> rest = state.rests.NotePod(*before, pod, state.now, state.cluster())) {
      state.events.push_back(
          {.kind = Event::Kind::kFailed,
           .pod = before,
           .message = absl::StrCat("node ", pod.node, " rests until ", kube::FormatTime(rest->until),
                                   ", because its kubelet rejected the pod: ", rest->cause),
           .node = pod.node});
    }
  }
  state.shared_turns.NotePod(pod);
  if (!pod.hand_off.record_unread || pod.hand_off.awaited) return;
  const kube::Dialect* dialect = converter.dialect(pod.gpu.recorded_by);
  if (dialect != nullptr && !dialect->VoidRecord().annotations.empty())
    state.unread_records[pod.Key()] = std::make_shared<const Pod>(pod);
}

// Until when the containers of a pod that has just gone from the API may still run.
absl::Time RunsUntil(const Pod& pod, const State& state) {
  const absl::Time shortest = state.now + kShortestGrace;
  if (!pod.hand_off.stopping) return shortest + kExitMargin;
  // Where the kubelet does not report exits, it is most likely the kubelet that has deleted the pod.
  const auto node = state.store().nodes.find(pod.node);
  if (node == state.store().nodes.end() || !node->second->reports_exits) return state.now;
  return std::clamp(pod.deadline.value_or(shortest), shortest, state.now + kLongestStop) + kExitMargin;
}

// A pod that is deleted with force goes from the API at once, and its containers later. If its kubelet is
// behind, that still admits it, and a plugin that looks for records would give it the next pod's.
void LeaveRemnant(Pod pod, const Config& config, WritableState& state) {
  if (pod.node.empty() || pod.phase != PodPhase::kActive || !pod.HasDevices()) return;
  pod.hand_off.awaited = pod.hand_off.awaited && pod.hand_off.record_unread;
  const absl::Time until = pod.hand_off.awaited ? state.now + config.kubelet_lag : RunsUntil(pod, state);
  if (until > state.now) state.cluster().AddRemnant(pod, until);
}

// The pod as its Binding leaves it, if that may have been sent.
std::optional<Pod> AsMaybeBound(const Pod& pod, const kube::Converter& converter, const State& state) {
  const ReservationPtr held = state.ledger().FindByPod(pod.uid);
  const Hold* hold = held ? held->Find(pod.uid) : nullptr;
  if (hold == nullptr || hold->state != HoldState::kBinding) return std::nullopt;
  Pod bound = AsBound(hold->placement, state.now);
  // Only a node's lock shows whether the plugin has read the record of a pod that is gone.
  const kube::Dialect* dialect = converter.dialect(bound.gpu.recorded_by);
  bound.hand_off.awaited = bound.hand_off.record_unread =
      dialect != nullptr && dialect->node_lock() == nullptr && !dialect->VoidRecord().annotations.empty();
  return bound;
}

// Then its claims may have an allocation that their own watch has yet to show.
bool IsWritingClaims(const Pod& pod, const State& state) {
  const ReservationPtr held = state.ledger().FindByPod(pod.uid);
  const Hold* hold = held ? held->Find(pod.uid) : nullptr;
  return hold != nullptr && hold->state == HoldState::kBinding && !hold->placement.claims.empty();
}

// For a pending pod that a finalizer keeps after its deletion. Its hold ends all the same.
void KeepClaimedDevices(const Pod& pod, const Engine& engine, WritableState& state) {
  std::optional<Pod> bound = AsMaybeBound(pod, engine.converter(), state);
  if (!bound) return;
  bound->uid += "/unbound";
  LeaveRemnant(*std::move(bound), engine.config(), state);
}

void RemoveGonePod(const PodPtr& pod, Ending ending, const Engine& engine, WritableState& state) {
  std::optional<Pod> bound;
  if (!pod->node.empty()) {
    bound = *pod;
  } else if (ending == Ending::kUnseen || IsWritingClaims(*pod, state)) {
    bound = AsMaybeBound(*pod, engine.converter(), state);
  }
  state.cluster().RemovePod(pod->ns, pod->name, pod->uid);
  if (pod->kind == PodKind::kPlaceholder) return;
  state.unread_records.erase(pod->Key());
  state.unstored_allocations.erase(pod->uid);
  if (bound) LeaveRemnant(*std::move(bound), engine.config(), state);
}

}  // namespace

absl::Status ApplyWatched(kube::Value value, const Engine& engine, WritableState& state) {
  if (auto* node = std::get_if<Node>(&value)) state.rests.Amend(*node);
  if (auto* pod = std::get_if<Pod>(&value)) {
    if (const PodPtr old = state.store().FindPod(pod->ns, pod->name); old && old->uid != pod->uid)
      RemoveGonePod(old, Ending::kUnseen, engine, state);
    if (!state.unread_records.empty()) state.unread_records.erase(pod->Key());
    if (!pod->node.empty()) {
      NoteBoundPod(*pod, engine.converter(), state);
    } else if (!IsWaiting(*pod) && IsWritingClaims(*pod, state)) {
      KeepClaimedDevices(*pod, engine, state);
    }
  }
  return kube::Apply(std::move(value), state.cluster());
}

void RemoveWatched(const kube::Value& value, Ending ending, const Engine& engine, WritableState& state) {
  if (const auto* node = std::get_if<Node>(&value)) state.rests.Forget(node->name);
  const auto* named = std::get_if<Pod>(&value);
  const PodPtr pod = named != nullptr ? state.store().FindPod(named->ns, named->name) : nullptr;
  if (pod) return RemoveGonePod(pod, ending, engine, state);
  kube::Remove(value, state.cluster());
}

void ReleaseUnseen(const Engine& engine, WritableState& state) {
  std::vector<PodPtr> unseen;
  for (const auto& [id, reservation] : state.ledger().reservations()) {
    if (state.now - reservation->created < 2 * engine.config().stale_after) continue;
    for (const Hold& hold : reservation->holds) {
      if (!state.store().FindPodByUid(hold.placement.pod->uid)) unseen.push_back(hold.placement.pod);
    }
  }
  for (const PodPtr& pod : unseen) {
    std::optional<Pod> bound = AsMaybeBound(*pod, engine.converter(), state);
    state.cluster().RemovePod(pod->ns, pod->name, pod->uid);
    if (bound) LeaveRemnant(*std::move(bound), engine.config(), state);
  }
}

absl::Duration TimeToWatchFirst(const View& view, bool wrote_claims) {
  const bool served_before = wrote_claims || std::ranges::any_of(view.index->order, [&](NodeId id) {
                               return std::ranges::any_of(view.nodes[id]->residents, [](const Resident& r) {
                                 return r.pod->gpu.stored;
                               });
                             });
  return served_before ? kShortestGrace + kExitMargin : absl::ZeroDuration();
}

}  // namespace cardroom::server
