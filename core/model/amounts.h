// The integer quantities that fit is checked on.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "absl/container/inlined_vector.h"

namespace cardroom {

// An amount of one card. As free room it is negative where the card is over-committed.
struct Load {
  int64_t memory = 0;
  int32_t cores = 0;
  int32_t slots = 0;

  // `sign` is 1 or -1.
  Load& Add(const Load& other, int sign) {
    return *this = {memory + sign * other.memory, cores + sign * other.cores, slots + sign * other.slots};
  }
  Load& operator+=(const Load& other) { return Add(other, 1); }
  Load& operator-=(const Load& other) { return Add(other, -1); }
  friend Load operator+(Load a, const Load& b) { return a += b; }
  friend Load operator-(Load a, const Load& b) { return a -= b; }
  bool operator==(const Load&) const = default;

  bool FitsIn(const Load& room) const {
    return memory <= room.memory && cores <= room.cores && slots <= room.slots;
  }
};

inline Load Max(const Load& a, const Load& b) {
  return {std::max(a.memory, b.memory), std::max(a.cores, b.cores), std::max(a.slots, b.slots)};
}

inline Load Min(const Load& a, const Load& b) {
  return {std::min(a.memory, b.memory), std::min(a.cores, b.cores), std::min(a.slots, b.slots)};
}

// How many times `need`, which takes at least one slot, fits in `room`.
inline int64_t CopiesIn(const Load& room, const Load& need) {
  int64_t copies = room.slots / need.slots;
  if (need.memory > 0) copies = std::min(copies, room.memory / need.memory);
  if (need.cores > 0) copies = std::min<int64_t>(copies, room.cores / need.cores);
  return copies;
}

// One Load for each card of a node.
using Loads = absl::InlinedVector<Load, 8>;

// A set of a node's cards; bit i is Inventory::cards[i].
using CardMask = uint64_t;

constexpr CardMask CardBit(int card) { return CardMask{1} << card; }

// Calls `visit(int position)` for each bit of `mask` that is set, in ascending order.
template <typename Visit>
void ForEachBit(uint64_t mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(__builtin_ctzll(mask));
}

// What one container gets.
struct Grant {
  CardMask cards = 0;
  int32_t instance = -1;  // If its one card has a geometry: a position in that.

  bool operator==(const Grant&) const = default;
};

// The node-wide resources that every node has, as positions in Scalars.
enum Scalar : uint8_t { kCpu, kMemory, kStorage, kPodCount, kWholeGpus, kScalarCount };

using Scalars = std::array<int64_t, kScalarCount>;

constexpr int64_t DivideUp(int64_t amount, int64_t divisor) { return (amount + divisor - 1) / divisor; }

}  // namespace cardroom
