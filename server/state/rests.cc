#include "server/state/rests.h"

#include <algorithm>

namespace cardroom::server {
namespace {

constexpr int kMostDoublings = 4;

int32_t FailuresOf(const std::optional<Rest>& rest) { return rest ? rest->failures : 0; }

// The annotation has whole seconds.
absl::Time RoundUp(absl::Time time) {
  return absl::UnixEpoch() + absl::Ceil(time - absl::UnixEpoch(), absl::Seconds(1));
}

}  // namespace

std::optional<Rest> Rests::NotePod(const Pod& before, const Pod& pod, absl::Time now, Cluster& cluster) {
  const bool first_report =
      !pod.hand_off.awaited && (before.node.empty() ? before.pending->WantsCards() : before.hand_off.awaited);
  const bool newly_rejected = !pod.hand_off.rejection.empty() && before.phase == PodPhase::kActive;
  if (!first_report && !newly_rejected) return std::nullopt;
  const auto found = cluster.store().nodes.find(pod.node);
  if (found == cluster.store().nodes.end()) return std::nullopt;
  const Node& node = *found->second;
  // A plugin that needs a record rightly refuses a pod without one. A kubelet that has just started may
  // report a pod as pending before it reports the rejection.
  const auto counted = [&](const CountedDevices& devices) {
    return pod.requests.DeviceAmount(devices.resource) > 0;
  };
  const bool needs_record = node.gpus.one_at_a_time && std::ranges::none_of(node.gpus.counted, counted);
  if (needs_record ? pod.gpu.recorded_by != node.gpus.dialect : !first_report) return std::nullopt;
  if (!pod.hand_off.scheduled || (pod.hand_off.spoiled && newly_rejected)) return std::nullopt;
  // What was bound before the rest began says nothing new.
  if (node.rest && now < node.rest->until) return std::nullopt;
  if (pod.hand_off.rejection.empty()) {
    // A pod that failed for another reason may not have reached the plugin.
    if (node.rest && pod.phase != PodPhase::kFailed) Set(node, std::nullopt, cluster);
    return std::nullopt;
  }
  if (first_ == absl::ZeroDuration()) return std::nullopt;
  const int32_t failures = FailuresOf(node.rest);
  Rest rest{.until = RoundUp(now + first_ * (1 << std::min(failures, kMostDoublings))),
            .failures = failures + 1,
            .cause = pod.hand_off.rejection};
  Set(node, rest, cluster);
  return rest;
}

void Rests::Set(Node node, std::optional<Rest> rest, Cluster& cluster) {
  unstored_[node.name] = rest;
  node.rest = std::move(rest);
  cluster.Apply(std::move(node));
}

// A standby sees the same rejections as its leader, a moment apart, so their times need not be equal.
void Rests::Amend(Node& node) {
  const auto found = unstored_.find(node.name);
  if (found == unstored_.end()) return;
  const std::optional<Rest>& own = found->second;
  if (FailuresOf(node.rest) == FailuresOf(own) && (!own || node.rest->until > own->until - first_)) {
    unstored_.erase(found);
  } else {
    node.rest = own;
  }
}

}  // namespace cardroom::server
