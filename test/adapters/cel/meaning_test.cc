// test/e2e/test_dra_selectors.py compares the same rules with Kubernetes' own.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "test/adapters/cel/outcome.h"

namespace cardroom::cel {
namespace {

// `@` stands for the driver's attributes, and `#` for its capacities.
void ExpectAll(const std::string& outcome, std::initializer_list<std::string> expressions) {
  for (const std::string& brief : expressions) {
    const std::string expression =
        absl::StrReplaceAll(brief, {{"@", "device.attributes['d']"}, {"#", "device.capacity['d']"}});
    EXPECT_THAT(OutcomeOf(expression), testing::StartsWith(outcome)) << expression;
  }
}

TEST(Meaning, ReadsTheDevice) {
  ExpectAll("true", {"device.driver == 'd'", "@.up", "@['index'] == 3", "device.attributes.d.index == 3",
                     "device.attributes[device.driver].up", "device.attributes['other'].model != @.model",
                     "@[device.attributes['other'].key] == 3", "#.memory == quantity('81920Mi')"});
  PublishedDevice device = SampleDevice();
  EXPECT_EQ(OutcomeOf("device.allowMultipleAllocations", device), "false");
  device.shareable = true;
  EXPECT_EQ(OutcomeOf("device.allowMultipleAllocations", device), "true");
}

TEST(Meaning, AnUnknownDomainIsEmptyAndAMissingNameIsAnError) {
  ExpectAll("true", {"has(@.up)", "'up' in @", "has(#.memory)", "'other' in device.attributes",
                     "has(device.attributes.none)", "@.?none.orValue(true)", "@[?'index'].orValue(0) == 3",
                     "device.attributes[?'none'].up.orValue(true)", "@.?up.orValue(@.none)",
                     "#.?none.orValue(quantity('1')) == quantity('1')"});
  ExpectAll("false", {"has(@.none)", "has(device.attributes['none'].up)", "'memory' in @", "has(#.up)",
                      "'other' in device.capacity", "@.index in @"});
  ExpectAll("error", {"@.none", "device.attributes['none'].up", "@[?@.none].orValue(true)", "@.none in @"});
  EXPECT_EQ(OutcomeOf("device.attributes['d'].none == 1"),
            "error: no such key: the device has no attribute `none`, at column 24");
  EXPECT_EQ(OutcomeOf("device.capacity['d'].up == quantity('1')"),
            "error: no such key: the device has no capacity `up`, at column 22");
}

TEST(Meaning, OnlyTheDecidingOperandAbsorbsAnError) {
  ExpectAll("true", {"@.none || true", "true || @.none", "@.index || false || true", "true ? true : @.none",
                     "cel.bind(x, @.none, true)", "quantity('x') == #.memory || true"});
  ExpectAll("false", {"@.none && false", "false && @.none", "@.model && false"});
  ExpectAll("error",
            {"@.none || false", "true && @.none", "!@.none", "@.none ? true : true", "@.index && true",
             "@.index ? true : true", "!@.index", "3 in [@.index, @.none]", "@.none != 1", "@.index"});
  ExpectAll("error: no such key: the device has no attribute `first`", {"@.first || @.second"});
}

TEST(Meaning, TheLeftOperandDecidesWhatUnequalTypesMean) {
  ExpectAll("false",
            {"@.model == 3", "@.index == '3'", "@.up == 1", "'8.0.0' == @.version", "@.index == [3]"});
  ExpectAll("true", {"@.model != 3", "@.version != '8.0.0'", "@.version == semver('8.0.0+build')"});
  ExpectAll("error: no such overload", {"@.version == '8.0.0'", "#.memory == @.index", "@.model < 3",
                                        "@.version > @.version", "@.index.startsWith('3')", "3 in @.index",
                                        "@.model.compareTo(semver('1.0.0')) == 0", "int(@.up) == 1"});
}

TEST(Meaning, OperatorsBindAsInCel) {
  ExpectAll("true", {"true || false && false", "!false == true", "1 < 2 == true",
                     "false ? false : true ? true : false", "!!@.index == 3",
                     "-3 < @.index && @.index <= 3 && @.index >= 3", "'B' < 'a'", "false < true"});
  ExpectAll("false", {"(true || false) && false", "@.index < 3", "@.index > 3", "!!!true", "'é' < 'z'"});
}

TEST(Meaning, Literals) {
  ExpectAll("true", {"0x1F == 31", "010 == 10", "-9223372036854775808 < 9223372036854775807",
                     R"("a'" == 'a\'')", R"(r'\d' == '\\d')", R"('\x41\101\u0041\U00000041' == 'AAAA')",
                     R"('\xe9' == 'é')", R"('\u20ac\U0001F600' == '€😀')", "'''a'\nb''' == 'a\\'\\nb'",
                     "true // or not\n&& true", "[1, 2,] == [1, 2]", "[1] != [1, 2]"});
}

TEST(Meaning, Lists) {
  ExpectAll("true", {"@.index in [1, 3]", "3 in [@.model, @.index]", "@.version in [semver('8.0.0')]",
                     "@.index.includes(3)", "['a', 'b'].includes('b')"});
  ExpectAll("false",
            {"@.index in ['3']", "3 in []", "@.model.includes('A100')", "@.version.includes('8.0.0')"});
}

TEST(Meaning, AListOfLiteralsHasItsOwnRules) {
  ExpectAll("error: a version cannot be sought in a list of other values",
            {"@.version in ['8.0.0']", "!(@.version in [1, int('2')])", "@.version in [true] || true",
             "(@.none || @.version in ['a']) && false"});
  ExpectAll("true", {"true || @.version in ['a']", "cel.bind(x, @.version in ['a'], true)"});
  ExpectAll("false", {"@.none in []", "@.version in [device.driver]", "cel.bind(l, ['a'], @.version in l)",
                      "cel.bind(t, 'a', @.version in [t])"});
  ExpectAll("error: no such key", {"cel.bind(l, [], @.none in l)", "@.none in ['a']"});
}

TEST(Meaning, AnIntegerOrABooleanIsAKeyThatNoMapHas) {
  ExpectAll("true", {"@[?@.index].orValue(true)", "@[?@.up].orValue(true)"});
  ExpectAll("false", {"has(device.attributes[@.index].up)", "has(device.capacity[@.up].memory)"});
  ExpectAll("error", {"@[@.index]", "@[?@.version].orValue(true)", "has(device.attributes[@.version].up)"});
}

TEST(Meaning, Strings) {
  ExpectAll("true",
            {"@.model.lowerAscii() == 'nvidia a100'", "'ÄB'.lowerAscii() == 'Äb'", "@.model.startsWith('NV')",
             "@.model.endsWith('100')", "@.model.contains('A A')", "@.model.substring(7) == 'A100'",
             "'Größe'.substring(2, 4) == 'öß'", "'ab'.substring(2, 2) == ''", "@.model.matches('A[0-9]+')",
             "matches(@.model, '(?i)^nvidia')", "'ö'.matches('^.$')", "int('+12') == 12", "int('-1') == -1",
             "'" + Repeated("A", 3000) + "'.lowerAscii().endsWith('aa')"});
  ExpectAll("false", {"@.model.startsWith('100')", "@.model.endsWith('NV')", "@.model.contains('a')",
                      "@.model.matches('^A100')"});
  ExpectAll("error", {"'ö'.substring(2) == ''", "'ab'.substring(-1) == ''", "'ab'.substring(2, 1) == ''",
                      "int(' 1') == 1", "int('1.0') == 1", "int('') == 0", "int('+-1') == 0",
                      "int('9223372036854775808') == 0"});
}

void ExpectAscending(const std::string& function, std::initializer_list<std::string> texts) {
  for (const std::string& a : texts) {
    for (const std::string& b : texts) {
      const std::string left = absl::StrCat(function, "('", a, "')");
      const std::string right = absl::StrCat("(", function, "('", b, "'))");
      ExpectAll("true", {absl::StrCat(left, ".compareTo", right, " == ", int{&a > &b} - int{&a < &b})});
      ExpectAll(&a < &b ? "true" : "false", {absl::StrCat(left, ".isLessThan", right)});
      ExpectAll(&a > &b ? "true" : "false", {absl::StrCat(left, ".isGreaterThan", right)});
    }
  }
}

TEST(Meaning, QuantitiesAreExact) {
  ExpectAscending("quantity", {"-1Ki", "-1n", "0", "1n", "1u", "1m", ".5", "1k", "1Ki", "80G", "80Gi",
                               "85899345921", "9007199254740992", "9007199254740993", "8Ei", "10E", "1e27"});
  ExpectAll("true",
            {"quantity('1.5Gi') == quantity('1536Mi')", "quantity('1E3') == quantity('+1k')",
             "quantity('1e-99') == quantity('1n')", "quantity('1.1n') == quantity('2n')",
             "quantity('99Ei') == quantity('9223372036854775807')", "quantity('0e999999') == quantity('0')"});
  for (const char* bad : {"", "1 ", "1K", "1GB", "1e", "1e 3", "1.2.3", "--1", "1e28"})
    ExpectAll("error", {absl::StrCat("quantity('", bad, "') == #.memory")});
}

TEST(Meaning, VersionsFollowSemver) {
  ExpectAscending("semver", {"0.9.9", "1.0.0-2", "1.0.0-10", "1.0.0-a", "1.0.0-a.1", "1.0.0-a.b", "1.0.0-a-b",
                             "1.0.0", "1.2.0+a-b", "1.10.0", "18446744073709551615.0.0"});
  for (const char* bad : {"", "1.0", "v1.0.0", "1.0.0.0", "01.0.0", "1.0.0-", "1.0.0-01", "1.0.0+",
                          "1.0.0-a..b", "1.a.0", "18446744073709551616.0.0"})
    ExpectAll("error", {absl::StrCat("semver('", bad, "') == @.version")});
}

TEST(Meaning, VariablesHaveScopes) {
  ExpectAll("true", {"cel.bind(g, @, g.up && g.index == 3)", "cel.bind(d, device, d.driver == 'd')",
                     "cel.bind(a, @.index, cel.bind(k, 1, cel.bind(b, @.up, a == 3 && b && k == 1)))",
                     "cel.bind(a, @.index, cel.bind(a, a == 3, a) && a == 3)",
                     "cel.bind(o, @.?none, o.orValue(true))", "cel.bind(p, 'A1', @.model.matches(p))"});
  ExpectAll("refused: the name `a` is not known", {"cel.bind(a, true, a) && a", "cel.bind(a, a, true)"});
}

}  // namespace
}  // namespace cardroom::cel
