#include "core/model/cost.h"

#include <numeric>

#include "core/model/amounts.h"

namespace cardroom {
namespace {

// By Criterion: its width in a key. That holds 262,143 victims, and 49,000 cards at the longest times
// allowed.
constexpr std::array kBits = {19, 0, 41, 18, 50, 0};
static_assert(std::accumulate(kBits.begin() + 1, kBits.end(), 0) == kViolationShift);

auto ByCriterion(const Cost& cost) {
  return std::array{cost.budget_violations, cost.ceiling(),    cost.lost_work,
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

Unsaved Unsaved::Of(const Pod& pod) {
  if (!pod.started || pod.readiness == Readiness::kPending || pod.replica) return {};
  return {MomentOf(*pod.started), MomentOf(pod.checkpoint)};
}

CostScale::CostScale(const Settings& settings, absl::Time now, absl::Time priced_at)
    : fewest_victims_first_(settings.fewest_victims_first),
      now_(MomentOf(now)),
      priced_at_(MomentOf(priced_at)),
      most_minutes_(static_cast<uint32_t>(absl::ToInt64Minutes(settings.max_work_at_risk))),
      // With no work at risk the share alone decides, so it must count for something.
      restart_minutes_(
          std::max<int64_t>(absl::ToInt64Minutes(settings.restart_cost), most_minutes_ == 0 ? 1 : 0)) {
  int shift = kViolationShift + kBits.front();
  for (const Criterion criterion : CriteriaInOrder(fewest_victims_first_)) {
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
      .lost_work = unpacked(Criterion::kLostWork),
      .victims = unpacked(Criterion::kVictims),
      .priority_sum = unpacked(Criterion::kPrioritySum) - unpacked(Criterion::kVictims) * kPriorityShift,
      .lost_time = absl::Seconds(sum.lost_seconds),
      .fewest_victims_first = fewest_victims_first_,
      .share = sum.share,
      .work_at_risk = unpacked(Criterion::kLostWork) - sum.share * restart_minutes_};
}

Cost CostScale::BoundOf(CostKey key, int64_t ceiling) const {
  Cost bound = CostOf({key}, ceiling);
  bound.share = DivideUp(bound.lost_work, restart_minutes_ + most_minutes_);
  bound.work_at_risk = 0;
  return bound;
}

}  // namespace cardroom
