// What evictions cost, and the order of plans. The searches rely on budget violations and the highest
// priority coming first; no other file knows the rest of the order. docs/architecture.md says how to add a
// criterion.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <limits>
#include <optional>

#include "absl/time/time.h"

namespace cardroom {

enum class Criterion : uint8_t {
  kBudgetViolations,
  kHighestPriority,
  kShare,
  kVictims,
  kPrioritySum,
  kLostTime
};

// The first of these on which two plans differ decides between them.
constexpr std::array<Criterion, 6> CriteriaInOrder(bool fewest_victims_first) {
  using enum Criterion;
  return {kBudgetViolations,
          kHighestPriority,
          fewest_victims_first ? kVictims : kShare,
          fewest_victims_first ? kShare : kVictims,
          kPrioritySum,
          kLostTime};
}

// Below every priority: the ceiling under which nobody is a victim.
inline constexpr int64_t kNoVictims = std::numeric_limits<int64_t>::min();

// What a set of evictions costs, or a lower bound on that.
struct Cost {
  int64_t budget_violations = 0;  // The fewest victims without which every disruption budget would hold.
  std::optional<int32_t> highest_priority;
  int64_t share = 0;  // Thousandths of a card.
  int64_t victims = 0;
  int64_t priority_sum = 0;
  absl::Duration lost_time;           // Only breaks ties, and is no part of a proof.
  bool fewest_victims_first = false;  // As in Settings.

  int64_t ceiling() const { return highest_priority ? *highest_priority : kNoVictims; }
  Cost Provable() const;  // Without `lost_time`.
};

// Nothing if they are equal.
std::optional<Criterion> FirstDifference(const Cost& a, const Cost& b);
std::strong_ordering operator<=>(const Cost& a, const Cost& b);
inline bool operator==(const Cost& a, const Cost& b) { return !FirstDifference(a, b); }

// The criteria that add up over victims. Priorities are shifted to be positive, which changes no comparison,
// since their sums are compared only at equal counts.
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

inline constexpr int64_t kPriorityShift = -int64_t{std::numeric_limits<int32_t>::min()};

// What one victim costs. `victim` is a Victim, a Resident or a CardResident.
constexpr Sums SumsOf(const auto& victim) { return {victim.share, 1, victim.priority + kPriorityShift}; }

// The violations and the Sums of a Cost, packed in their order, so that a search adds and compares them in
// one operation each. The highest priority does not add up, so searches fix it as a ceiling (see
// DescendPriorities).
__extension__ using CostKey = unsigned __int128;

inline constexpr int kViolationShift = 108;
inline constexpr CostKey kOneViolation = CostKey{1} << kViolationShift;
inline constexpr CostKey kNoKey = CostKey{1} << 127;  // Above every real key, with room to add one.

constexpr int64_t Violations(CostKey key) { return static_cast<int64_t>(key >> kViolationShift); }

// All of a Cost that adds up.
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

// Packs and unpacks keys.
class CostScale {
 public:
  explicit CostScale(bool fewest_victims_first);

  CostKey KeyOf(const Sums& sums) const {
    return Packed(Criterion::kShare, sums.share) + Packed(Criterion::kVictims, sums.victims) +
           Packed(Criterion::kPrioritySum, sums.shifted_priorities);
  }
  // `ceiling` is the highest victim priority.
  Cost CostOf(const CostSum& sum, int64_t ceiling = kNoVictims) const;

 private:
  CostKey Packed(Criterion criterion, int64_t value) const {
    return static_cast<CostKey>(value) << shifts_[static_cast<size_t>(criterion)];
  }

  bool fewest_victims_first_;
  std::array<uint8_t, CriteriaInOrder(false).size()> shifts_ = {};  // By Criterion.
};

}  // namespace cardroom
