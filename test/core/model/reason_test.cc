#include "core/model/reason.h"

#include <gtest/gtest.h>

namespace cardroom {
namespace {

TEST(ReasonTest, ValuesAreNeverTakenForWording) {
  const Reasons reasons = {{"A", "gang {}, {member}: ", {"{node} {", 1}},
                           {"B", "takes {hold}", {2}},
                           {"C", " of {}", {3}},
                           {"D", "fits"}};
  EXPECT_EQ(InWords(reasons), "gang {node} {, 1 member: takes 2 holds of 3; fits");
}

TEST(ReasonTest, OnlyNumbersAreLeftOutOfAComparison) {
  const auto gist = [](const char* name, int64_t count) {
    return WithoutNumbers({{"A", "{} has {}", {name, count}}});
  };
  EXPECT_EQ(gist("queue-1", 1), gist("queue-1", 2));
  EXPECT_NE(gist("queue-1", 1), gist("queue-2", 1));
}

}  // namespace
}  // namespace cardroom
