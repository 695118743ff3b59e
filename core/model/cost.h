// The additive part of a Cost, packed so that adding and comparing are one operation each.
#pragma once

#include <cstdint>
#include <limits>
#include <tuple>

#include "core/model/decision.h"
#include "core/model/policy.h"

namespace cardroom {

// From the top: budget violations; share and victims, in the configured order; the sum of priorities.
// Priorities are shifted to be positive, which changes no comparison, since sums are compared only at equal
// counts. The highest priority is not additive, so searches handle it as a ceiling (see descent.h).
__extension__ using CostKey = unsigned __int128;

inline constexpr int kViolationShift = 108;
inline constexpr CostKey kOneViolation = CostKey{1} << kViolationShift;
inline constexpr CostKey kNoKey = CostKey{1} << 127;  // Above every real key, with room to add one.

// The ceiling under which nobody is a victim.
inline constexpr int64_t kNoVictims = std::numeric_limits<int64_t>::min();

constexpr int64_t Violations(CostKey key) { return static_cast<int64_t>(key >> kViolationShift); }
constexpr int64_t ShiftedPriority(int32_t priority) {
  return int64_t{priority} - std::numeric_limits<int32_t>::min();
}

struct CostSum {
  CostKey key = 0;
  int64_t lost_seconds = 0;  // Only breaks ties.

  friend CostSum operator+(const CostSum& a, const CostSum& b) {
    return {a.key + b.key, a.lost_seconds + b.lost_seconds};
  }
  friend CostSum operator-(const CostSum& a, const CostSum& b) {
    return {a.key - b.key, a.lost_seconds - b.lost_seconds};
  }
  friend bool operator<(const CostSum& a, const CostSum& b) {
    return a.key != b.key ? a.key < b.key : a.lost_seconds < b.lost_seconds;
  }
  bool operator==(const CostSum&) const = default;
};

// Which plans are still of interest: those below `key`, and with `ties` those at it too.
struct Cutoff {
  CostKey key = kNoKey;
  bool ties = false;

  bool Admits(CostKey other) const { return other < key || (ties && other == key); }
};

// What some victims come to, or at least.
struct Sums {
  int64_t share = 0;
  int64_t victims = 0;
  int64_t shifted_priorities = 0;

  Sums& operator+=(const Sums& other) {
    share += other.share;
    victims += other.victims;
    shifted_priorities += other.shifted_priorities;
    return *this;
  }
};

// Orders costs.
inline auto RankOf(const Cost& cost, const Settings& settings) {
  const bool swap = settings.fewest_victims_first;
  return std::tuple(cost.budget_violations, cost.highest_priority, swap ? cost.victims : cost.share,
                    swap ? cost.share : cost.victims, cost.priority_sum, cost.lost_time);
}

class CostScale {
 public:
  explicit CostScale(const Settings& settings)
      : share_shift_(kPriorityBits + (settings.fewest_victims_first ? 0 : kVictimBits)),
        victim_shift_(kPriorityBits + (settings.fewest_victims_first ? kShareBits : 0)) {}

  CostKey KeyOf(const Sums& sums) const {
    return (static_cast<CostKey>(sums.share) << share_shift_) +
           (static_cast<CostKey>(sums.victims) << victim_shift_) +
           static_cast<CostKey>(sums.shifted_priorities);
  }

  // `top` is the highest victim priority, or kNoVictims.
  Cost CostOf(const CostSum& cost_sum, int64_t top) const {
    const int64_t victims = Field(cost_sum.key, victim_shift_, kVictimBits);
    return {.budget_violations = Violations(cost_sum.key),
            .highest_priority = top == kNoVictims ? 0 : static_cast<int32_t>(top),
            .share = Field(cost_sum.key, share_shift_, kShareBits),
            .victims = victims,
            .priority_sum = Field(cost_sum.key, 0, kPriorityBits) - victims * ShiftedPriority(0),
            .lost_time = absl::Seconds(cost_sum.lost_seconds)};
  }

 private:
  static constexpr int kPriorityBits = 52;
  static constexpr int kVictimBits = 20;
  static constexpr int kShareBits = kViolationShift - kPriorityBits - kVictimBits;

  static int64_t Field(CostKey key, int shift, int bits) {
    return static_cast<int64_t>((key >> shift) & ((CostKey{1} << bits) - 1));
  }

  int share_shift_;
  int victim_shift_;
};

}  // namespace cardroom
