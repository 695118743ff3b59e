// How good a node is for a pod that fits it. See Verdict::score.
#pragma once

#include <optional>
#include <vector>

#include "core/fit/assigner.h"
#include "core/fit/node_liking.h"
#include "core/fit/room_loss.h"
#include "core/fit/search_context.h"

namespace cardroom {

class NodeScorer {
 public:
  NodeScorer(const SearchContext& search, const MemberClass& member_class, Horizon horizon = Horizon::kNow);

  // `cards` is the pod's assignment there.
  float Score(NodeId id, const NodeState& node, const Assignment& cards) const;
  // From 0 to 1, by the NodePolicy alone.
  float Packing(const NodeState& node, const Assignment& cards) const;
  const NodeLiking& liking() const { return liking_; }
  bool spreads() const { return spreads_; }

 private:
  const MemberClass& class_;
  bool spreads_;
  std::optional<RoomLoss> room_loss_;  // Under NodePolicy::kTight.
  NodeLiking liking_;
  std::vector<float> likings_;  // Where liking comes before packing: its distinct values, ascending.
};

}  // namespace cardroom
