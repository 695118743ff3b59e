#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <thread>
#include <utility>
#include <vector>

#include "test/adapters/cel/outcome.h"

namespace cardroom::cel {
namespace {

using ::testing::HasSubstr;

TEST(Compile, RefusesByNameAndPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"device.driver.split('.') == []", "the function `split` is not supported, at column 15"},
      {"[1].exists(x, x > 0)", "the function `exists` is not supported, at column 5"},
      {"sets.contains([1], [1])", "the function `sets.contains` is not supported, at column 1"},
      {"true &&\n 'é' + 'b' == ''", "the operator `+` is not supported, at line 2, column 6"},
      {"2 - 1 == 1", "the operator `-` is not supported, at column 3"},
      {"1.5 > 1", "floating-point numbers are not supported, at column 1"},
      {"1u > 1", "unsigned integers are not supported, at column 1"},
      {"b'a' == 'a'", "bytes are not supported, at column 1"},
      {"1 in {1: 2}", "map and message literals are not supported, at column 6"},
      {"device.driver == null", "`null` is not supported, at column 18"},
      {"[true][0]", "indexing a list is not supported, at column 7"},
      {"[[1]] == []", "a list that holds a list is not supported, at column 1"},
      {"device.name == ''", "the device has no field `name`, at column 8"},
      {"device.attributes.d.a.b", "an attribute has no field `b`, at column 23"},
      {"device.attributes.a == device.attributes.b",
       "`==` is not supported on a map and a map, at column 21"},
      {"device.capacity.d.m > quantity('1')",
       "`>` is not supported on a quantity and a quantity, at column 21"},
      {"device.capacity.d.m == '1'", "`==` is not supported on a quantity and a string, at column 21"},
      {"device.attributes.d.?a", "the result is an optional value, not a boolean, at column 22"},
      {"device.driver", "the result is a string, not a boolean, at column 8"},
      {"has(device.attributes['d'])", "`has` needs an argument that ends in `.NAME`, at column 1"},
      {"'a'.matches(device.driver)", "`matches` is supported only with a constant pattern, at column 5"},
      {"'a'.matches('(')", "the pattern is not valid: `missing ): (`, at column 5"},
      {"9223372036854775808 > 0", "`9223372036854775808` is not an integer of 64 bits, at column 1"},
      {"'\\ud800' == ''", "the escape sequence is not valid, at column 2"},
      {"'a\nb' == ''", "the string is not closed, at column 1"},
      {"", "expected a value but found the end, at column 1"},
      {"(true", "expected `)` but found the end, at column 6"},
      {"true true", "expected an operator but found `true`, at column 6"},
      {"true \x1b", "unexpected character `\\x1b`, at column 6"},
  };
  for (const auto& [expression, message] : cases) EXPECT_EQ(OutcomeOf(expression), "refused: " + message);
}

TEST(Compile, LimitsTheSize) {
  EXPECT_EQ(OutcomeOf("true" + Repeated(" ", 10236)), "true");
  EXPECT_EQ(OutcomeOf("true" + Repeated(" ", 10237)), "refused: the expression is longer than 10240 bytes");
}

TEST(Compile, LimitsTheDepthButNotTheLengthOfAChain) {
  EXPECT_EQ(OutcomeOf(Repeated("(", 99) + "true" + Repeated(")", 99)), "true");
  EXPECT_EQ(OutcomeOf(Repeated("false||", 1400) + "true"), "true");
  for (const std::string& deep : {Repeated("(", 100) + "true" + Repeated(")", 100), Repeated("[", 10000),
                                  Repeated("true==", 1000) + "true", Repeated("true?true:", 1000) + "true",
                                  "''" + Repeated(".lowerAscii()", 700) + "==''"})
    EXPECT_THAT(OutcomeOf(deep), HasSubstr("refused: the expression is nested more than 100 deep"));
}

TEST(Compile, LimitsThePatterns) {
  EXPECT_EQ(OutcomeOf(Repeated("'a'.matches('a')&&", 64) + "true"), "true");
  EXPECT_THAT(OutcomeOf(Repeated("'a'.matches('a')&&", 65) + "true"), HasSubstr("more than 64 patterns"));
  EXPECT_THAT(OutcomeOf(Repeated("''.matches('a{999}')&&", 11) + "true"),
              HasSubstr("more than 10000 instructions"));
  EXPECT_THAT(OutcomeOf(R"(''.matches(r'\pL{999}'))"), HasSubstr("more than 10000 instructions"));
}

TEST(Compile, NothingAbsorbsRunningOutOfSteps) {
  // Each level doubles the items that `==` visits.
  const auto doubling = [](int levels) {
    return "cel.bind(a,device.attributes.d.up," + Repeated("cel.bind(a,false?a:[a,a],", levels) +
           "a==a||true" + Repeated(")", levels + 1);
  };
  EXPECT_EQ(OutcomeOf(doubling(10)), "true");
  EXPECT_THAT(OutcomeOf(doubling(60)), HasSubstr("error: the expression takes more than 1000000 steps"));
  PublishedDevice device = SampleDevice();
  device.driver = Repeated("a", 1'000'000);
  EXPECT_THAT(OutcomeOf("device.driver.contains('b') || true", device), HasSubstr("more than 1000000 steps"));
  for (const std::string relation : {"==", "<"}) {
    const std::string comparisons = Repeated("device.driver" + relation + "device.driver&&false||", 200);
    EXPECT_THAT(OutcomeOf(comparisons + "true", device), HasSubstr("more than 1000000 steps"));
  }
}

// Those of the names a, b and c that it may read.
std::string NamesRead(std::string_view expression) {
  const DeviceSelectorPtr selector = Compile(expression).value();
  std::string names;
  for (const char* name : {"a", "b", "c"}) names += selector->MayRead(name) ? name : "";
  return names;
}

TEST(Compile, KnowsWhichAttributesItReads) {
  EXPECT_EQ(NamesRead("device.driver == 'a' && has(device.capacity['b'].c)"), "");
  EXPECT_EQ(NamesRead("device.attributes['c'].a == device.attributes[device.driver]['b']"), "ab");
  EXPECT_EQ(NamesRead("cel.bind(g, true ? device.attributes.a : device.attributes.b, g.?c.orValue(true))"),
            "c");
  EXPECT_EQ(NamesRead("cel.bind(name, 'b', device.attributes.d[name])"), "b");
  EXPECT_EQ(NamesRead("device.attributes[device.attributes.d.a].b"), "ab");
  EXPECT_EQ(NamesRead("device.attributes.d[device.driver]"), "abc");
}

TEST(Compile, SharesASelectorOnlyWhileItIsInUse) {
  DeviceSelectorPtr first = Compile(std::string("device.driver == 'shared'")).value();
  EXPECT_EQ(first->expression(), "device.driver == 'shared'");
  EXPECT_EQ(Compile("device.driver == 'shared'").value(), first);
  EXPECT_NE(Compile("device.driver == 'other'").value(), first);
  const std::weak_ptr<const DeviceSelector> weak = std::exchange(first, nullptr);
  EXPECT_TRUE(weak.expired());
  EXPECT_EQ(OutcomeOf("device.driver == 'shared'"), "false");
}

TEST(Compile, ThreadsShareSelectorsThatComeAndGo) {
  const PublishedDevice device = SampleDevice();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int round = 0; round < 2000; ++round) {
        const std::string expression = "device.driver.matches('d|" + std::to_string(round % 3) + "')";
        const DeviceSelectorPtr selector = Compile(expression).value();
        ASSERT_EQ(Compile(expression).value(), selector);
        ASSERT_TRUE(selector->Matches(device).value());
      }
    });
  }
}

}  // namespace
}  // namespace cardroom::cel
