#include "core/model/cost.h"

#include <gtest/gtest.h>

#include "core/model/decision.h"
#include "test/core/support/random_world.h"

namespace cardroom::testing {
namespace {

TEST(CostTest, KeysAddUpAndCompareAsTheirCostsDo) {
  Dice dice(1);
  for (int round = 0; round < 20'000; ++round) {
    const CostScale scale(round % 2 == 1);
    const auto random_victims = [&] {
      Cost expected{.budget_violations = dice.Between(0, 1)};
      CostKey key = kOneViolation * expected.budget_violations;
      for (int left = dice.Between(0, 3); left > 0; --left) {
        const Victim victim{.priority = dice.OneOf({INT32_MIN, -1, 0, 7, INT32_MAX}),
                            .share = dice.OneOf({0, 250, 500, 128'000})};
        key += scale.KeyOf(SumsOf(victim));
        expected.share += victim.share;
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

TEST(CostTest, TheHighestPriorityComesBetweenBudgetsAndShare) {
  EXPECT_LT((Cost{.highest_priority = 9}), (Cost{.budget_violations = 1, .highest_priority = 1}));
  EXPECT_LT((Cost{.highest_priority = 1, .share = 900}), (Cost{.highest_priority = 2, .share = 100}));
  EXPECT_LT(Cost{}, (Cost{.highest_priority = INT32_MIN}));
  EXPECT_EQ(FirstDifference({.share = 1, .victims = 2}, {.share = 2, .victims = 1}), Criterion::kShare);
  EXPECT_GT((Cost{.share = 1, .victims = 2, .fewest_victims_first = true}), (Cost{.share = 2, .victims = 1}));
}

}  // namespace
}  // namespace cardroom::testing
