// What evictions cost, and the order of plans. The searches rely on budget violations and the highest
// priority coming first; no other file knows the rest of the order. docs/architecture.md says how to add a
// criterion.
#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <limits>
#include <optional>

#include "absl/time/time.h"
#include "core/model/policy.h"

namespace cardroom {

enum class Criterion : uint8_t {
  kBudgetViolations,
  kHighestPriority,
  kLostWork,
  kVictims,
  kPrioritySum,
  kLostTime
};

// The first of these on which two plans differ decides between them.
constexpr std::array<Criterion, 6> CriteriaInOrder(bool fewest_victims_first) {
  using enum Criterion;
  return {kBudgetViolations,
          kHighestPriority,
          fewest_victims_first ? kVictims : kLostWork,
          fewest_victims_first ? kLostWork : kVictims,
          kPrioritySum,
          kLostTime};
}

// Below every priority: the ceiling under which nobody is a victim.
inline constexpr int64_t kNoVictims = std::numeric_limits<int64_t>::min();

// What a set of evictions costs, or a lower bound on that.
struct Cost {
  int64_t budget_violations = 0;  // The fewest victims without which every disruption budget would hold.
  std::optional<int32_t> highest_priority;
  int64_t lost_work = 0;  // Each victim's share, times the minutes of its restart and of its work at risk.
  int64_t victims = 0;
  int64_t priority_sum = 0;
  absl::Duration lost_time;           // Only breaks ties, and is no part of a proof.
  bool fewest_victims_first = false;  // As in Settings.

  // These are shown, but not compared.
  int64_t share = 0;         // Thousandths of a card.
  int64_t work_at_risk = 0;  // `lost_work` without the restarts.

  int64_t ceiling() const { return highest_priority ? *highest_priority : kNoVictims; }
  Cost Provable() const;  // Without `lost_time`.
};

// For work in thousandths of a card times minutes.
constexpr double GpuHours(int64_t work) { return static_cast<double>(work) / 60'000; }

// Nothing if they are equal.
std::optional<Criterion> FirstDifference(const Cost& a, const Cost& b);
std::strong_ordering operator<=>(const Cost& a, const Cost& b);
inline bool operator==(const Cost& a, const Cost& b) { return !FirstDifference(a, b); }

// The criteria that add up over victims. Priorities are shifted to be positive, which changes no comparison,
// since their sums are compared only at equal counts.
struct Sums {
  int64_t work = 0;
  int64_t victims = 0;
  int64_t shifted_priorities = 0;

  Sums& operator+=(const Sums& other) {
    work += other.work;
    victims += other.victims;
    shifted_priorities += other.shifted_priorities;
    return *this;
  }
};

inline Sums Max(const Sums& a, const Sums& b) {
  return {std::max(a.work, b.work), std::max(a.victims, b.victims),
          std::max(a.shifted_priorities, b.shifted_priorities)};
}

inline constexpr int64_t kPriorityShift = -int64_t{std::numeric_limits<int32_t>::min()};

// Unix seconds, small enough for the tables that a search scans.
using Moment = uint32_t;
inline constexpr Moment kNever = std::numeric_limits<Moment>::max();

inline Moment MomentOf(absl::Time time) {
  return static_cast<Moment>(std::clamp<int64_t>(absl::ToUnixSeconds(time), 0, kNever));
}

inline Moment StartOf(const Pod& pod) { return pod.started ? MomentOf(*pod.started) : kNever; }

// Since when a pod has done work that an eviction would lose.
struct Unsaved {
  Moment start = kNever;
  Moment checkpoint = 0;  // Counts unless it is in the future.

  static Unsaved Of(const Pod& pod);
  // It has at least the work since then at risk, so bounds may go by this alone.
  Moment latest() const { return std::max(start, checkpoint); }
};

// The violations and the Sums of a Cost, packed in their order, so that a search adds and compares them in
// one operation each. The highest priority does not add up, so searches fix it as a ceiling (see
// DescendPriorities).
__extension__ using CostKey = unsigned __int128;

inline constexpr int kViolationShift = 109;
inline constexpr CostKey kOneViolation = CostKey{1} << kViolationShift;
inline constexpr CostKey kNoKey = CostKey{1} << 127;  // Above every real key, with room to add one.

constexpr int64_t Violations(CostKey key) { return static_cast<int64_t>(key >> kViolationShift); }

// All of a Cost that adds up.
struct CostSum {
  CostKey key = 0;
  int64_t lost_seconds = 0;  // Only breaks ties.
  int64_t share = 0;         // Is only carried along.

  friend CostSum operator+(const CostSum& a, const CostSum& b) {
    return {a.key + b.key, a.lost_seconds + b.lost_seconds, a.share + b.share};
  }
  friend CostSum operator-(const CostSum& a, const CostSum& b) {
    return {a.key - b.key, a.lost_seconds - b.lost_seconds, a.share - b.share};
  }
  friend bool operator<(const CostSum& a, const CostSum& b) {
    return a.key != b.key ? a.key < b.key : a.lost_seconds < b.lost_seconds;
  }
  bool operator==(const CostSum& other) const {
    return key == other.key && lost_seconds == other.lost_seconds;
  }
};

// Which plans are still of interest: those below `key`, and with `ties` those at it too.
struct Cutoff {
  CostKey key = kNoKey;
  bool ties = false;

  bool Admits(CostKey other) const { return other < key || (ties && other == key); }
};

// Prices victims, and packs and unpacks keys.
class CostScale {
 public:
  // Work at risk is counted up to `priced_at`, which is no later than `now`.
  CostScale(const Settings& settings, absl::Time now, absl::Time priced_at);

  int64_t MinutesAtRisk(Moment since) const {
    return std::min((priced_at_ - std::min(since, priced_at_)) / 60, most_minutes_);
  }
  int64_t MinutesAtRisk(const Unsaved& unsaved) const {
    return MinutesAtRisk(unsaved.checkpoint <= now_ ? unsaved.latest() : unsaved.start);
  }
  // What a Resident costs as a victim, or a bound on that for a CardResident.
  Sums SumsOf(const auto& victim) const {
    return {victim.share * (restart_minutes_ + MinutesAtRisk(victim.unsaved)), 1,
            victim.priority + kPriorityShift};
  }
  CostSum CostSumOf(const auto& victim) const {
    return {KeyOf(SumsOf(victim)), priced_at_ - std::min(victim.started, priced_at_), victim.share};
  }

  CostKey KeyOf(const Sums& sums) const {
    return Packed(Criterion::kLostWork, sums.work) + Packed(Criterion::kVictims, sums.victims) +
           Packed(Criterion::kPrioritySum, sums.shifted_priorities);
  }
  // `ceiling` is the highest victim priority.
  Cost CostOf(const CostSum& sum, int64_t ceiling = kNoVictims) const;
  // For a key that is a lower bound. Its share is the least that its lost work implies, and nothing is at
  // risk.
  Cost BoundOf(CostKey key, int64_t ceiling = kNoVictims) const;

 private:
  CostKey Packed(Criterion criterion, int64_t value) const {
    return static_cast<CostKey>(value) << shifts_[static_cast<size_t>(criterion)];
  }

  bool fewest_victims_first_;
  Moment now_;
  Moment priced_at_;
  uint32_t most_minutes_;
  int64_t restart_minutes_;
  std::array<uint8_t, CriteriaInOrder(false).size()> shifts_ = {};  // By Criterion.
};

}  // namespace cardroom
