#include "core/what_if/movable.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "core/fit/node_verdicts.h"
#include "core/what_if/moved_claims.h"
#include "core/what_if/replacement.h"

namespace cardroom {
namespace {

size_t HashOfRequests(const Resources& requests) {
  size_t hash = absl::HashOf(requests.cpu_millis, requests.memory);
  for (const NamedAmount& device : requests.devices) hash = absl::HashOf(hash, device.amount);
  return hash;
}

}  // namespace

Movable::Movable(const Cluster& cluster, absl::Time now) : cluster_(cluster), now_(now) {
  const View& view = *cluster.view();
  for (const NodeId id : view.index->order) NoteRoom(*view.nodes[id]);
}

void Movable::NoteRoom(const NodeState& node) {
  most_whole_gpus_ = std::max(most_whole_gpus_, node.now.scalars[kWholeGpus]);
  any_devices_ = any_devices_ || node.has_devices;
  std::vector<Roomiest> cards;
  ForEachBit(node.usable, [&](int card) {
    const Load& free = node.now.cards[card];
    if (free.slots <= 0) return;
    // A percentage is rounded down to the dialect's unit.
    const int64_t percent =
        100 * (free.memory + node.memory_unit) / std::max<int64_t>(node.capacity[card].memory, 1);
    // Cores need not be percent, or count at all, on cards that are shared otherwise. Instances may share a
    // card.
    const bool amounts = node.gpus->cards[card].sharing == Sharing::kAmounts;
    const int copies = node.HasInstances(card) ? free.slots : 1;
    for (int i = 0; i < copies && std::ssize(cards) < kMaxCardsPerNode; ++i)
      cards.push_back({free.memory, percent + 1, amounts ? free.cores : 100});
  });
  for (int64_t Roomiest::*amount : {&Roomiest::memory, &Roomiest::percent, &Roomiest::cores}) {
    std::ranges::sort(cards, std::greater(), amount);
    for (size_t i = 0; i < cards.size(); ++i) {
      int64_t& most = roomiest_[node.dialect->index][i + 1].*amount;
      most = std::max(most, cards[i].*amount);
    }
  }
}

bool Movable::MayFit(const GpuRequest& request) const {
  return request.whole_gpus <= most_whole_gpus_ &&
         std::ranges::all_of(request.containers, [&](const ContainerRequest& container) {
           if (container.cards > kMaxCardsPerNode) return false;
           const Roomiest& most = roomiest_[request.dialect->index][container.cards];
           return container.cores <= most.cores &&
                  (container.memory > 0 ? container.memory <= most.memory
                                        : container.memory_percent <= most.percent);
         });
}

const Movable::Checked* Movable::FindLike(const Pod& pod) const {
  const auto found = checked_.find(HashOfRequests(pod.requests));
  if (found == checked_.end()) return nullptr;
  const std::vector<Immutable<DeviceClaimSpec>> claims = SpecsAsIfFreed(cluster_.store(), pod);
  const auto like = std::ranges::find_if(found->second, [&](const Checked& checked) {
    const Pod& other = *checked.pod;
    const PendingSpec& a = *pod.replacement;
    const PendingSpec& b = *other.replacement;
    return other.requests == pod.requests && other.host_ports == pod.host_ports &&
           other.claims == pod.claims && (pod.claims.empty() || other.ns == pod.ns) && a.gpu == b.gpu &&
           a.node_selector == b.node_selector && a.node_affinity == b.node_affinity &&
           a.tolerations == b.tolerations && a.extended_uses == b.extended_uses && checked.claims == claims;
  });
  return like == found->second.end() ? nullptr : &*like;
}

std::string_view Movable::WhyNot(const Pod& pod) const {
  if (pod.replacement == nullptr) return "it has no controller to create it again";
  if (!ReplacesItsPods(pod.controller)) return "its controller is not known to replace an evicted pod";
  const PendingSpec& spec = *pod.replacement;
  if (!spec.invalid.empty() || !spec.unsupported.empty()) return "Cardroom could not place its replacement";
  if (!spec.unmodelled.empty()) return "only its scheduler can tell where else it may run";
  if (pod.grace_period > cluster_.settings().max_wait)
    return "its grace period is longer than preemption.maxWait";
  const bool may_claim = any_devices_ && !spec.extended_uses.empty();
  const bool may_fit = spec.gpu.empty() || may_claim ||
                       std::ranges::any_of(spec.gpu, [&](const auto& r) { return MayFit(r); });
  const Checked* known = may_fit ? FindLike(pod) : nullptr;
  return !may_fit || (known != nullptr && !known->has_place) ? "no node has free room for it" : "";
}

bool Movable::Check(const PodPtr& pod) {
  if (!WhyNot(*pod).empty()) return false;
  if (FindLike(*pod) != nullptr) return true;
  Pod alone = ReplacementOf(*pod, now_);
  alone.device_claims = ClaimsAsIfFreed(cluster_.store(), *pod);
  // The claim for the old pod's extended resources is not its own.
  if (pod->granted || !pod->device_claims.empty()) alone.uid += " again";
  PendingSpec spec = *alone.pending;
  spec.spread.clear();
  alone.pending = std::make_shared<const PendingSpec>(std::move(spec));
  Request request = cluster_.BuildRequestForOne(
      cluster_.WithDeviceClasses(std::make_shared<const Pod>(std::move(alone))), now_);
  Member& member = request.members.front();
  member.rules = {.volume_nodes = member.rules.volume_nodes};
  member.gatherings.clear();
  request.quotas.clear();
  request.reach = Reach::kFreeRoom;
  ++passes_;
  const bool has_place = std::ranges::count(JudgeFit(request), Cause::kFits, &Verdict::cause) > 0;
  checked_[HashOfRequests(pod->requests)].push_back({pod, SpecsAsIfFreed(cluster_.store(), *pod), has_place});
  return has_place;
}

}  // namespace cardroom
