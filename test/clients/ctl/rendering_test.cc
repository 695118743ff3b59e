#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <sstream>

#include "clients/ctl/bar.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/table.h"

namespace cardroom::ctl {
namespace {

std::string Printed(const Table& table, int width) {
  std::ostringstream out;
  Terminal terminal(out, /*color=*/false, width);
  table.Print(terminal);
  return out.str();
}

TEST(Bar, LooksFullOrEmptyOnlyIfItIs) {
  const auto drawn = [](const std::vector<Segment>& segments, int64_t capacity) {
    return Bar(segments, capacity, 8).Render(false);
  };
  EXPECT_EQ(drawn({}, 1000), "[........]");
  EXPECT_EQ(drawn({{250, 'A'}, {0, 'B'}, {-5, 'C'}, {500, 'D'}}, 1000), "[AADDDD..]");
  EXPECT_EQ(drawn({{1, 'A'}}, 1000), "[A.......]");
  EXPECT_EQ(drawn({{999, 'A'}}, 1000), "[AAAAAAA.]");
  EXPECT_EQ(drawn({{1000, 'A'}}, 1000), "[AAAAAAAA]");
  EXPECT_EQ(drawn({{1500, 'A'}, {500, 'B'}}, 1000), "[AAAAAABB!");
  EXPECT_EQ(drawn({}, 0), "[        ]");
}

TEST(Bar, ManyTinyPodsDoNotMakeACardLookFull) {
  const std::vector<Segment> tiny(100, {1, 'A'});
  EXPECT_EQ(Bar(tiny, 400, 8).Render(false), "[AA......]");
}

TEST(Text, EscapesAndMeasuresWhatItIsGiven) {
  const Text text = Text("é\033[2J", Tone::kGood) + "\n";
  EXPECT_EQ(text.Render(false), "é\\x1b[2J\\x0a");
  EXPECT_EQ(text.Render(true), "\033[32mé\\x1b[2J\033[0m\\x0a");
  EXPECT_EQ(text.width(), 12);
}

TEST(Text, Amounts) {
  EXPECT_EQ(Cards(1000), "1 card");
  EXPECT_EQ(Cards(2050), "2.05 cards");
  EXPECT_EQ(Cards(7), "0.007 cards");
  EXPECT_EQ(Age(absl::Seconds(-3)), "0s");
  EXPECT_EQ(Age(absl::Seconds(200)), "3m20s");
  EXPECT_EQ(Age(absl::Hours(48) + absl::Minutes(59)), "2d");
  EXPECT_EQ(Listing({"a", "b", "c"}, 2, 10), "a, b and 8 more");
  EXPECT_EQ(ShortCardId("GPU-6513270e-269e-4d37-b2a7-4de452e6b438"), "GPU-6513270e");
  EXPECT_EQ(ShortCardId(std::string(40, 'x')), std::string(40, 'x'));
}

TEST(Table, AlignsDropsEmptyColumnsAndWrapsTheLast) {
  Table table({{"NAME"}, {"UNUSED"}, {"N", Align::kRight}, {"WHY"}});
  table.Row({"a", "", "100", "one two three four five six"});
  table.Row({"longer", "", "2"});
  EXPECT_EQ(Printed(table, 33),
            "NAME      N  WHY\n"
            "a       100  one two three four\n"
            "             five six\n"
            "longer    2\n");
}

TEST(Table, NeverCutsAName) {
  Table table(std::vector<Table::Column>(2));
  table.Row({"a-very-long-name-of-a-pod", "its reason"});
  EXPECT_EQ(Printed(table, 20), "a-very-long-name-of-a-pod\n    its reason\n");
}

TEST(Details, SayWhatIsNotProvenAndWhatABudgetLoses) {
  v1::Decision decision;
  decision.set_outcome(v1::OUTCOME_PREEMPT);
  for (const char* name : {"ml/a", "ml/b"}) {
    v1::Victim& victim = *decision.add_victims();
    victim.mutable_pod()->set_name(name);
    victim.set_node("n1");
    victim.set_group("ml/job");
    victim.set_exceeded_budget("ml/pdb");
  }
  decision.mutable_cost()->set_victim_count(2);
  decision.mutable_lower_bound()->set_victim_count(1);
  Table table;
  AddDetails(table, decision, {.limit = 1});
  EXPECT_EQ(Printed(table, 200),
            "  evict   ml/a  priority 0, no GPU, on n1, goes with ml/job, beyond budget ml/pdb\n"
            "          and 1 more; --all lists them\n"
            "  cost    2 victims, 0 cards, 0 GPU-hours at risk, highest priority 0; not proven cheapest: the "
            "search "
            "reached its limit\n"
            "  bound   a plan with fewer victims may exist\n");

  decision.mutable_cost()->set_lost_work(2000);
  decision.mutable_lower_bound()->set_lost_work(1951);
  Table bounded;
  AddDetails(bounded, decision, {});
  EXPECT_THAT(Printed(bounded, 200), testing::HasSubstr("a cheaper plan would lose at most 2.5% less work"));
}

}  // namespace
}  // namespace cardroom::ctl
