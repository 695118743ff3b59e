// Which instances of a card would do for a container, and which of them it should get.
#pragma once

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "core/view/card_usage.h"
#include "core/view/node_state.h"

namespace cardroom {

// For a card with a geometry. Null if none of its instances is large enough.
inline const Geometry::Offer* OfferOn(const NodeState& node, int card, const ContainerRequest& container) {
  return node.GeometryOf(card).OfferFor(
      MemoryOn(node.capacity[card].memory, node.memory_unit, container.memory, container.memory_percent));
}

// The cores that a container asks for have no say: an instance has its own.
inline Load NeedOf(const NodeState& node, int card, const GpuRequest& request, int64_t memory,
                   int32_t cores) {
  return {memory, cores, request.empty_cards ? std::max(node.capacity[card].slots, 1) : 1};
}
inline Load NeedOf(const NodeState& node, int card, const GpuRequest& request, int instance) {
  const Instance& own = node.GeometryOf(card).instances()[instance];
  return NeedOf(node, card, request, own.memory, own.cores);
}

// What is free of one card with a geometry.
struct CardRoom {
  Load load;
  const int64_t* counters = nullptr;
};

// The positions of the instances that would do and have room, the least memory first.
using InstanceList = absl::InlinedVector<int, 8>;
InstanceList FreeInstances(const NodeState& node, int card, const GpuRequest& request,
                           const ContainerRequest& container, const CardRoom& room);

struct InstanceChoice {
  int instance = -1;  // None has room.
  int64_t memory = 0;
  float loss = 0;  // Of Geometry::Worth.
  float left = 0;  // Likewise.

  // The smallest profile, then the least loss, then the fullest card.
  bool Beats(const InstanceChoice& other) const;
};
InstanceChoice ChooseInstance(const NodeState& node, int card, const GpuRequest& request,
                              const ContainerRequest& container, const CardRoom& room);

// Those of `cards`, which all have a geometry, on which an instance would be free once that many tiers of
// residents are gone.
CardMask CardsWithInstance(const NodeState& node, CardMask cards, const Room& room, const GpuRequest& request,
                           const ContainerRequest& container, int tiers);

}  // namespace cardroom
