// How good a node is for a pod that fits it. See Verdict::score.
#pragma once

#include <optional>
#include <vector>

#include "core/fit/assigner.h"
#include "core/fit/room_loss.h"
#include "core/fit/search_context.h"

namespace cardroom {

class NodeScorer {
 public:
  NodeScorer(const SearchContext& search, const MemberClass& member_class);

  // `cards` is the pod's assignment there.
  float Score(NodeId id, const NodeState& node, const Assignment& cards) const;
  bool spreads() const { return spreads_; }

 private:
  const MemberClass& class_;
  bool spreads_;
  std::optional<RoomLoss> room_loss_;  // Under NodePolicy::kTight.
  std::vector<float> liking_;  // By NodeId: the weighted part of taints and affinity. Empty without either.
  float total_weight_ = 1;
};

}  // namespace cardroom
