#include "core/what_if/replacement.h"

namespace cardroom {

Pod ReplacementOf(const Pod& evicted, absl::Time now) {
  Pod pod = evicted;
  pod.node.clear();
  pod.pending = evicted.replacement;
  pod.created = now;
  pod.started.reset();
  pod.checkpoint = absl::InfinitePast();
  pod.readiness = Readiness::kReady;
  pod.gpu = {};
  pod.hand_off = {};
  // Such a volume goes with its pod, and the new pod gets one of its own.
  std::erase_if(pod.claims, [](const ClaimUse& claim) { return claim.ephemeral; });
  return pod;
}

}  // namespace cardroom
