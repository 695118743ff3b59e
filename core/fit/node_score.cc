#include "core/fit/node_score.h"

#include <algorithm>

namespace cardroom {
namespace {

constexpr float kTaintWeight = 3;
constexpr float kAffinityWeight = 2;

float Part(int64_t amount, int64_t whole) {
  return whole > 0 ? static_cast<float>(amount) / static_cast<float>(whole) : 0;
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
    ForEachBit(cards[i], [&](int card) {
      part += Part(NeedOn(node, card, *request, container).memory,
                   node.capacity[card].memory * node.card_count());
    });
  }
  return part;
}

}  // namespace

NodeScorer::NodeScorer(const SearchContext& search, const MemberClass& member_class) : class_(member_class) {
  static const auto* const kBound = new PendingSpec;
  const PendingSpec& pending = member_class.pod->pending != nullptr ? *member_class.pod->pending : *kBound;
  const NodePolicy policy = pending.node_policy.value_or(search.request().settings.node_policy);
  spreads_ = policy == NodePolicy::kSpread;
  if (policy == NodePolicy::kTight) room_loss_.emplace(search.view(), member_class);
  const NodeIndex& index = *search.view().index;
  // Each part runs from 0 to its weight, relative to the node that has the most of it.
  const auto blend = [&](const std::vector<float>& amounts, float weight, bool wanted) {
    const float most = amounts.empty() ? 0 : std::ranges::max(amounts);
    if (most <= 0) return;
    liking_.resize(amounts.size());
    for (size_t id = 0; id < amounts.size(); ++id)
      liking_[id] += weight * (wanted ? amounts[id] : most - amounts[id]) / most;
    total_weight_ += weight;
  };
  std::vector<float> taints;
  for (const auto& [taint, nodes] : index.taints) {
    if (taint.effect != TaintEffect::kPreferNoSchedule || Tolerates(pending, taint)) continue;
    taints.resize(index.rank.size());
    for (const NodeId id : nodes) ++taints[id];
  }
  blend(taints, kTaintWeight, /*wanted=*/false);
  std::vector<float> affinity(pending.preferred_nodes.empty() ? 0 : index.rank.size());
  for (const PreferredNodes& term : pending.preferred_nodes) {
    ForEachMatch(index, term.selector,
                 [&](NodeId id) { affinity[id] += static_cast<float>(std::max(term.weight, 0)); });
  }
  blend(affinity, kAffinityWeight, /*wanted=*/true);
}

float NodeScorer::Score(NodeId id, const NodeState& node, const Assignment& cards) const {
  const bool valued = room_loss_ && (node.usable != 0 || node.dialect == &kPlainGpus);
  float packing = valued ? room_loss_->Merit(node, cards)
                         : std::min(node.fullness + PartOfNode(node, class_, cards), 1.0F);
  if (spreads_) packing = 1 - packing;
  // A pod that wants no GPU leaves the CPUs of GPU nodes to those that do.
  if (!class_.wants_gpu) packing = node.dialect == &kNoGpus ? (1 + packing) / 2 : packing / 2;
  return 100 * (packing + (liking_.empty() ? 0 : liking_[id])) / total_weight_;
}

}  // namespace cardroom
