#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_join.h"
#include "test/adapters/cel/outcome.h"

namespace cardroom::cel {
namespace {

using ::testing::HasSubstr;

// `g` stands for the attributes of the domain `d`.
std::string WithAttributes(const std::string& body) {
  return "cel.bind(g, device.attributes.d, " + body + ")";
}

// The texts as "[x,y]", or "any value" if more about the value may count.
std::string TextsOf(const std::string& body, std::string_view attribute = "a") {
  const DeviceSelectorPtr selector = Compile(WithAttributes(body)).value();
  const std::vector<std::string>* texts = selector->TextsComparedWith(attribute);
  return texts == nullptr ? "any value" : "[" + absl::StrJoin(*texts, ",") + "]";
}

TEST(ComparedTexts, ListsEachTextOnce) {
  EXPECT_EQ(TextsOf("g.a == 'x'"), "[x]");
  EXPECT_EQ(TextsOf("'x' != g['a']"), "[x]");
  EXPECT_EQ(TextsOf("g.a in ['y', 'x'] || !(g.a == 'x') || g.a == 'z'"), "[x,y,z]");
  EXPECT_EQ(TextsOf("g.a in []"), "[]");
  EXPECT_EQ(TextsOf("has(g.a)"), "[]");
  EXPECT_EQ(TextsOf("has(g.a) && 'a' in g && g.a == 'x'"), "[x]");
  EXPECT_EQ(TextsOf(R"(cel.bind(name, 'a', cel.bind(texts, ['\x78'], g[name] in texts)))"), "[x]");
}

TEST(ComparedTexts, JoinsTheDomainsAndKeepsTheNamesApart) {
  const std::string body = "g.a == 'x' && device.attributes[g.c].a == 'y' && g.b == 'z' && g.c == 'd'";
  EXPECT_EQ(TextsOf(body, "a"), "[x,y]");
  EXPECT_EQ(TextsOf(body, "b"), "[z]");
  EXPECT_EQ(TextsOf(body, "c"), "any value");
  EXPECT_EQ(TextsOf("g.a == 'x' && device.capacity.d.a == quantity('1')"), "[x]");
}

TEST(ComparedTexts, OneOtherUseMakesTheWholeValueCount) {
  for (const std::string use : {"g.a",
                                "!g.a",
                                "g.a == 1",
                                "g.a == true",
                                "g.a == semver('1.0.0')",
                                "g.a == ['y']",
                                "g.a == g.b",
                                "g.b != g.a",
                                "g.a == device.driver",
                                "g.a == 'Y'.lowerAscii()",
                                "g.a < 'y'",
                                "g.a in ['y', 1]",
                                "g.a in ['y', g.b]",
                                "g.a in g",
                                "'y' in g.a",
                                "'y' in [g.a]",
                                "g.a.startsWith('y')",
                                "'y'.contains(g.a)",
                                "g.a.lowerAscii() == 'y'",
                                "int(g.a) == 1",
                                "g.?a.orValue('') == 'y'",
                                "g.?b.orValue(g.a) == 'y'",
                                "(true ? g.a : '') == 'y'",
                                "(g.a ? true : false)",
                                "cel.bind(v, g.a, v == 'y')",
                                "cel.bind(v, 1, g.a) == 'y'",
                                "device.attributes.other.a > 1",
                                "device.attributes[?'d'].a.orValue(true)",
                                "has(device.attributes[g.a].b)",
                                "device.capacity.d[g.a] == quantity('1')",
                                "g[device.driver] == 'y'"}) {
    EXPECT_EQ(TextsOf("g.a == 'x' || " + use), "any value") << use;
    EXPECT_EQ(TextsOf(use + " || g.a == 'x'"), "any value") << use;
  }
  EXPECT_EQ(Compile("device.attributes.d.a").value()->TextsComparedWith("a"), nullptr);
}

TEST(ComparedTexts, TheLengthOfAValueDoesNotDecideWhetherTheStepsRunOut) {
  const auto searches = [](int uses, const std::string& list) {
    return "cel.bind(l, [" + list + "], " + Repeated("g.a in l||", uses) + "g.a == 'x')";
  };
  const auto outcome = [](const std::string& body, int length) {
    return OutcomeOf(WithAttributes(body), {.attributes = {{"d", "a", Repeated("a", length)}}});
  };
  const std::string within = searches(500, Repeated("'',", 1600));
  EXPECT_EQ(TextsOf(within), "[,x]");
  for (const int length : {1, 64, 2'000'000}) EXPECT_EQ(outcome(within, length), "false") << length;

  const auto of_text = [&](int length) {
    return "cel.bind(t, '" + Repeated("t", length) + "', " + searches(400, Repeated("t,", 2000)) + ")";
  };
  EXPECT_EQ(TextsOf(of_text(127)), "[" + Repeated("t", 127) + ",x]");
  EXPECT_EQ(outcome(of_text(127), 128), "false");
  EXPECT_EQ(TextsOf(of_text(128)), "any value");
  EXPECT_EQ(outcome(of_text(128), 1), "false");
  EXPECT_THAT(outcome(of_text(128), 128), HasSubstr("more than 1000000 steps"));
}

}  // namespace
}  // namespace cardroom::cel
