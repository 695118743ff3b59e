// How a card that is handed out only in fixed instances, such as MIG's, may be divided.
//
// The card has counters, and each instance consumes some of them. For MIG a counter is one memory slice, so
// two instances exclude each other exactly where their placements overlap.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cardroom {

inline constexpr int kMaxCountersPerCard = 64;
inline constexpr int kMaxInstancesPerCard = 256;

struct CounterUse {
  int32_t counter = 0;  // A position.
  int64_t amount = 1;

  bool operator==(const CounterUse&) const = default;
};

// One profile at one placement.
struct Instance {
  std::string profile;  // Such as "3g.40gb".
  int64_t memory = 0;
  int32_t cores = 0;
  std::vector<CounterUse> counters;  // Ascending, and not empty.

  // Whether `free`, which is by counter, has enough for it.
  bool FitsIn(const int64_t* free) const {
    for (const CounterUse& use : counters) {
      if (use.amount > free[use.counter]) return false;
    }
    return true;
  }
  // Such as "3g.40gb@4", for one whose first counter is 4.
  std::string Name() const { return profile + "@" + std::to_string(counters.front().counter); }
  bool operator==(const Instance&) const = default;
};

// The uses of `size` counters in a row, one of each.
std::vector<CounterUse> Slices(int32_t start, int32_t size);

class Geometry {
 public:
  // The instances that have at least some memory, without those that another would replace in any plan.
  struct Offer {
    int64_t memory = 0;          // The least that one of them has.
    int32_t cores = 0;           // Likewise.
    std::vector<int> instances;  // Positions, the least memory first.
  };

  // `counters` says how much the card has of each. No instance may fit twice.
  Geometry(std::vector<int64_t> counters, std::vector<Instance> instances);

  const std::vector<int64_t>& counters() const { return counters_; }
  const std::vector<Instance>& instances() const { return instances_; }

  // Null if no instance has that much.
  const Offer* OfferFor(int64_t memory) const {
    for (const Offer& offer : offers_) {
      if (offer.memory >= memory) return &offer;
    }
    return nullptr;
  }

  // The free slices, as bits: those of the first few counters of which the card has one.
  using SliceMask = uint32_t;
  SliceMask FreeSlices(const int64_t* free) const;
  SliceMask SlicesOf(int instance) const { return masks_[instance]; }
  // From 0 to 1: the part of the slices that is free, times the part of the profiles that still have a place.
  // A placement that lowers it least keeps the large profiles possible. Among equals, more places are better.
  float Worth(SliceMask free) const { return worths_[free]; }

  bool operator==(const Geometry& other) const {
    return counters_ == other.counters_ && instances_ == other.instances_;
  }

 private:
  void ListOffers();
  void RateSlices();

  std::vector<int64_t> counters_;
  std::vector<Instance> instances_;
  std::vector<Offer> offers_;     // By memory.
  std::vector<int32_t> slices_;   // By bit: its counter.
  std::vector<SliceMask> masks_;  // By instance.
  std::vector<float> worths_;     // By SliceMask.
};

}  // namespace cardroom
