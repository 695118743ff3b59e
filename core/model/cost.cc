#include "core/model/cost.h"

#include <numeric>

namespace cardroom {
namespace {

// By Criterion: its width in a key.
constexpr std::array kBits = {20, 0, 36, 20, 52, 0};
static_assert(std::accumulate(kBits.begin() + 1, kBits.end(), 0) == kViolationShift);

auto ByCriterion(const Cost& cost) {
  return std::array{cost.budget_violations, cost.ceiling(),    cost.share,
                    cost.victims,           cost.priority_sum, absl::ToInt64Milliseconds(cost.lost_time)};
}

}  // namespace

Cost Cost::Provable() const {
  Cost cost = *this;
  cost.lost_time = absl::ZeroDuration();
  return cost;
}

std::optional<Criterion> FirstDifference(const Cost& a, const Cost& b) {
  const auto first = ByCriterion(a);
  const auto second = ByCriterion(b);
  for (const Criterion criterion : CriteriaInOrder(a.fewest_victims_first || b.fewest_victims_first)) {
    if (first[static_cast<size_t>(criterion)] != second[static_cast<size_t>(criterion)]) return criterion;
  }
  return std::nullopt;
}

std::strong_ordering operator<=>(const Cost& a, const Cost& b) {
  const auto at = static_cast<size_t>(FirstDifference(a, b).value_or(Criterion{}));
  return ByCriterion(a)[at] <=> ByCriterion(b)[at];
}

CostScale::CostScale(bool fewest_victims_first) : fewest_victims_first_(fewest_victims_first) {
  int shift = kViolationShift + kBits.front();
  for (const Criterion criterion : CriteriaInOrder(fewest_victims_first)) {
    shift -= kBits[static_cast<size_t>(criterion)];
    shifts_[static_cast<size_t>(criterion)] = static_cast<uint8_t>(shift);
  }
}

Cost CostScale::CostOf(const CostSum& sum, int64_t ceiling) const {
  const auto unpacked = [&](Criterion criterion) {
    const auto at = static_cast<size_t>(criterion);
    return static_cast<int64_t>((sum.key >> shifts_[at]) & ((CostKey{1} << kBits[at]) - 1));
  };
  return {
      .budget_violations = Violations(sum.key),
      .highest_priority = ceiling == kNoVictims ? std::nullopt : std::optional(static_cast<int32_t>(ceiling)),
      .share = unpacked(Criterion::kShare),
      .victims = unpacked(Criterion::kVictims),
      .priority_sum = unpacked(Criterion::kPrioritySum) - unpacked(Criterion::kVictims) * kPriorityShift,
      .lost_time = absl::Seconds(sum.lost_seconds),
      .fewest_victims_first = fewest_victims_first_};
}

}  // namespace cardroom
