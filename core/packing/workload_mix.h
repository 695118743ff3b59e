// The workload as one size of card sees it, and the scales that it is measured on.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "core/model/amounts.h"
#include "core/model/gpu.h"

namespace cardroom {

// Room on a card, and a need of it, are levels: whole percent of its memory or of its cores, whichever is the
// tighter. Both are rounded down, so that what fits in bytes also fits in levels.
inline constexpr int kIdleLevel = 100;

// Converts to levels on cards of one capacity.
class Gauge {
 public:
  explicit Gauge(const Load& capacity)
      : slots_(capacity.slots),
        per_byte_(capacity.memory > 0 ? kIdleLevel / static_cast<float>(capacity.memory) : 0),
        per_core_(capacity.cores > 0 ? kIdleLevel / static_cast<float>(capacity.cores) : 0) {}

  // kIdleLevel only for a card that nobody uses, and 0 for one with no slot left.
  int Room(const Load& free) const {
    float level = static_cast<float>(free.memory) * per_byte_;
    if (per_core_ > 0) level = std::min(level, static_cast<float>(free.cores) * per_core_);
    const int most = free.slots <= 0 ? 0 : kIdleLevel - int{free.slots < slots_};
    return std::min(Rounded(level), most);
  }

  int Need(int64_t memory, int32_t cores) const {
    return Rounded(std::max(static_cast<float>(memory) * per_byte_, static_cast<float>(cores) * per_core_));
  }

 private:
  // A percentage of a card's memory comes to slightly less than that, as it is cut to whole MiB.
  static int Rounded(float level) { return static_cast<int>(std::clamp(level + 0.05F, 0.0F, 100.0F)); }

  int32_t slots_;
  float per_byte_;
  float per_core_;
};

// What a GPU pod needs of its node beside cards: thousandths of a CPU, and MiB. Amounts from 1 to 2^24 are
// counted in 16 steps for each doubling, which are the leading bits of a float.
enum NodeResource : uint8_t { kNodeCpu, kNodeMemory, kResourceCount };
inline constexpr int kResourceSteps = 24 * 16 + 1;

struct ResourceStep {
  explicit ResourceStep(float amount) {
    const uint32_t bits = std::bit_cast<uint32_t>(std::clamp(amount, 1.0F, 0x1p24F)) - kOne;
    index = static_cast<int>(bits >> kShift);
    beyond = static_cast<float>(bits & ((1U << kShift) - 1)) / (1U << kShift);
  }
  // The least amount of that step.
  static float Amount(int step) {
    return std::bit_cast<float>(kOne + (static_cast<uint32_t>(step) << kShift));
  }

  int index;
  float beyond;  // How far it is toward the next step: 0 to 1.

 private:
  static constexpr uint32_t kOne = std::bit_cast<uint32_t>(1.0F);
  static constexpr int kShift = 19;
};

// Histograms of the pods that fit such a card. A pod's demand is the sum of its levels over its cards.
template <typename Count>
struct Histograms {
  std::array<Count, kIdleLevel> sizes = {};  // By level: how many parts of a card are asked for.
  // The rest count demand. By how many whole cards a pod takes together; at 1 if that is fewer than two.
  std::array<Count, kMaxCardsPerNode + 1> widths = {};
  // By NodeResource and ResourceStep: what a pod needs for each whole card's worth of its demand,
  std::array<std::array<Count, kResourceSteps>, kResourceCount> per_card = {};
  std::array<std::array<Count, kResourceSteps>, kResourceCount> per_pod =
      {};  // and in all, if it is on one card.

  bool operator==(const Histograms&) const = default;
};

// Rounded to about a thousandth of the whole, so that one more pod seldom changes it.
struct WorkloadMix : Histograms<uint16_t> {
  int wide_cpu_step = 0;  // The mean CPU for each card of the pods that take several whole ones.

  bool operator==(const WorkloadMix&) const = default;
};

}  // namespace cardroom
