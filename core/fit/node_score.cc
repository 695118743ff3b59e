#include "core/fit/node_score.h"

#include <algorithm>

#include "core/fit/device_choice.h"

namespace cardroom {
namespace {

float Part(int64_t amount, int64_t whole) {
  return whole > 0 ? static_cast<float>(amount) / static_cast<float>(whole) : 0;
}

// How full the scarcest of the counted devices that the pod takes would be.
float FullnessWith(const NodeState& node, const Pod& pod, const GpuRequest& request) {
  float fullness = 0;
  for (const CountedDevices& devices : node.gpus->counted) {
    if (const int64_t taken = DevicesOf(pod, request.whole_gpus, devices); taken > 0)
      fullness = std::max(fullness, 1 - Part(node.FreeOf(devices, node.now) - taken, devices.count));
  }
  return fullness;
}

// How much the pod adds to NodeState::fullness, by memory.
float PartOfNode(const NodeState& node, const MemberClass& member_class, const Assignment& cards) {
  const GpuRequest* request = member_class.On(node);
  if (request == nullptr) return 0;
  if (node.dialect == &kPlainGpus) return Part(request->whole_gpus, node.allocatable[kWholeGpus]);
  float part = 0;
  for (size_t i = 0; i < cards.size(); ++i) {
    const ContainerRequest& container = request->containers[i];
    if (container.kind == ContainerKind::kInit) continue;
    ForEachBit(cards[i].cards, [&](int card) {
      part += Part(NeedOn(node, card, *request, container).memory,
                   node.capacity[card].memory * node.card_count());
    });
  }
  return part;
}

}  // namespace

NodeScorer::NodeScorer(const SearchContext& search, const MemberClass& member_class, Horizon horizon)
    : class_(member_class), liking_(search, member_class, horizon) {
  static const auto* const kBound = new PendingSpec;
  const PendingSpec& pending = member_class.pod->pending != nullptr ? *member_class.pod->pending : *kBound;
  const NodePolicy policy = pending.node_policy.value_or(search.request().settings.node_policy);
  spreads_ = policy == NodePolicy::kSpread;
  if (policy == NodePolicy::kTight) room_loss_.emplace(search.view(), member_class);
  if (!liking_.about_pods()) return;
  for (const NodeId id : search.view().index->order) {
    const auto at = std::ranges::lower_bound(likings_, liking_.Of(id));
    if (at == likings_.end() || *at != liking_.Of(id)) likings_.insert(at, liking_.Of(id));
  }
}

float NodeScorer::Score(NodeId id, const NodeState& node, const Assignment& cards) const {
  const float packing = Packing(node, cards);
  if (likings_.size() < 2) return 100 * (packing + liking_.Of(id)) / (1 + liking_.total_weight());
  // Each liking has a band of its own, with a gap to the next.
  const auto band = static_cast<float>(std::ranges::lower_bound(likings_, liking_.Of(id)) - likings_.begin());
  return 100 * (2 * band + packing) / static_cast<float>(2 * likings_.size() - 1);
}

float NodeScorer::Packing(const NodeState& node, const Assignment& cards) const {
  if (node.has_devices && class_.claims != nullptr && class_.On(node) == nullptr)
    return MeritOfDevices(node, class_, spreads_);
  const GpuRequest* request = node.irregular || node.has_counters() ? class_.On(node) : nullptr;
  float packing = 0;
  if (request != nullptr && request->dialect == &kPlainGpus &&
      (node.irregular || !request->counted.empty())) {
    packing = std::min(FullnessWith(node, *class_.pod, *request), 1.0F);
  } else if (room_loss_ && (node.usable != 0 || node.dialect == &kPlainGpus)) {
    packing = room_loss_->Merit(node, cards);
  } else {
    packing = std::min(node.fullness + PartOfNode(node, class_, cards), 1.0F);
  }
  if (spreads_) packing = 1 - packing;
  constexpr float kIfItMustWait = 0.01F;
  if (node.awaits_exit && class_.SplitOn(node)) packing *= kIfItMustWait;
  // A pod that wants no GPU leaves the CPUs of GPU nodes to those that do.
  if (class_.wants_gpu) return packing;
  const bool has_cards = node.dialect != &kNoGpus || (node.has_devices && node.dra.table->cards > 0);
  packing = has_cards ? packing / 2 : (1 + packing) / 2;
  return packing;
}

}  // namespace cardroom
