#include "core/model/cost.h"

#include <gtest/gtest.h>

#include "core/view/node_state.h"
#include "test/core/support/random_world.h"

namespace cardroom::testing {
namespace {

TEST(CostTest, KeysAddUpAndCompareAsTheirCostsDo) {
  Dice dice(1);
  for (int round = 0; round < 20'000; ++round) {
    const CostScale scale({.fewest_victims_first = round % 2 == 1}, kNow, kNow);
    const auto random_victims = [&] {
      Cost expected{.budget_violations = dice.Between(0, 1)};
      CostKey key = kOneViolation * expected.budget_violations;
      for (int left = dice.Between(0, 3); left > 0; --left) {
        const Resident victim{.priority = dice.OneOf({INT32_MIN, -1, 0, 7, INT32_MAX}),
                              .share = dice.OneOf({0, 250, 500, 128'000}),
                              .unsaved = {MomentOf(kNow - absl::Hours(1))}};
        key += scale.KeyOf(scale.SumsOf(victim));
        expected.lost_work += int64_t{victim.share} * 75;
        expected.priority_sum += victim.priority;
        ++expected.victims;
      }
      EXPECT_EQ(scale.CostOf({key}), expected);
      return key;
    };
    const CostKey a = random_victims();
    const CostKey b = random_victims();
    ASSERT_EQ(a <=> b, scale.CostOf({a}) <=> scale.CostOf({b}));
  }
}

TEST(CostTest, WorkAtRiskIsInWholeMinutesSinceTheStartOrALaterCheckpoint) {
  const auto minutes = [](
                           absl::Duration age, const std::function<void(Pod&)>& edit = [](Pod&) {}) {
    Pod pod{.started = kNow - age};
    edit(pod);
    return CostScale({}, kNow, kNow).MinutesAtRisk(Unsaved::Of(pod));
  };
  const auto saved = [](absl::Duration ago) { return [ago](Pod& pod) { pod.checkpoint = kNow - ago; }; };
  EXPECT_EQ(minutes(absl::Seconds(119)), 1);
  EXPECT_EQ(minutes(absl::Hours(72)), 1440);
  EXPECT_EQ(minutes(-absl::Hours(1)), 0);
  EXPECT_EQ(minutes(absl::Hours(2), saved(absl::Minutes(10))), 10);
  EXPECT_EQ(minutes(absl::Hours(2), saved(absl::Hours(3))), 120);
  EXPECT_EQ(minutes(absl::Hours(2), saved(-absl::Seconds(1))), 120);
  EXPECT_EQ(minutes(absl::Hours(2), [](Pod& pod) { pod.replica = true; }), 0);
  EXPECT_EQ(minutes(absl::Hours(2), [](Pod& pod) { pod.readiness = Readiness::kPending; }), 0);
}

TEST(CostTest, WithNoWorkAtRiskTheShareDecidesWhateverARestartCosts) {
  const CostScale scale({.restart_cost = {}, .max_work_at_risk = {}}, kNow, kNow);
  EXPECT_LT(scale.SumsOf(Resident{.share = 400, .unsaved = {0}}).work,
            scale.SumsOf(Resident{.share = 500}).work);
}

TEST(CostTest, TheLargestPlansAtTheLongestTimesFitAKey) {
  const CostScale scale({.restart_cost = absl::Hours(24), .max_work_at_risk = absl::Hours(720)}, kNow, kNow);
  CostSum sum;
  for (int i = 0; i < 196'000; ++i)
    sum = sum + scale.CostSumOf(Resident{.priority = INT32_MAX, .share = 250, .unsaved = {0}});
  EXPECT_EQ(scale.CostOf(sum), (Cost{.lost_work = int64_t{49'000'000} * 744 * 60,
                                     .victims = 196'000,
                                     .priority_sum = int64_t{196'000} * INT32_MAX}));
}

TEST(CostTest, TheHighestPriorityComesBetweenBudgetsAndLostWork) {
  EXPECT_LT((Cost{.highest_priority = 9}), (Cost{.budget_violations = 1, .highest_priority = 1}));
  EXPECT_LT((Cost{.highest_priority = 1, .lost_work = 900}), (Cost{.highest_priority = 2, .lost_work = 100}));
  EXPECT_LT(Cost{}, (Cost{.highest_priority = INT32_MIN}));
  EXPECT_EQ(FirstDifference({.lost_work = 1, .victims = 2}, {.lost_work = 2, .victims = 1}),
            Criterion::kLostWork);
  EXPECT_GT((Cost{.lost_work = 1, .victims = 2, .fewest_victims_first = true}),
            (Cost{.lost_work = 2, .victims = 1}));
}

}  // namespace
}  // namespace cardroom::testing
