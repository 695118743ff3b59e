// How much of a node's worth one pod destroys, by the tables of room_value.h. A few table look-ups for each
// card.
#pragma once

#include <array>
#include <vector>

#include "core/fit/assigner.h"
#include "core/packing/room_value.h"

namespace cardroom {

class RoomLoss {
 public:
  // Both must outlive it.
  RoomLoss(const View& view, const MemberClass& member_class);

  // From 0 to 1, and higher where less is lost: about 1/2 where the pod costs just what it takes.
  // `cards` is the pod's assignment on the node, which has GPUs.
  float Merit(const NodeState& node, const Assignment& cards) const;

 private:
  struct Free {
    float cards = 0;  // G of room_value.h.
    int idle = 0;
    std::array<float, kResourceCount> resources = {};
  };

  float Worth(const NodeState& node, const Free& free) const;
  void TakeCards(const NodeState& node, const Assignment& cards, Free& free) const;

  const RoomValues& room_values_;
  const MemberClass& class_;
  std::array<float, kResourceCount> resources_;
  float size_ = 0;                                                 // In the largest cards.
  std::vector<std::array<float, kMaxCardsPerNode + 1>> together_;  // By position in View::card_kinds.
};

}  // namespace cardroom
