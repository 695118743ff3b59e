#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "adapters/documents/document.h"
#include "adapters/documents/input.h"
#include "adapters/documents/printable.h"
#include "adapters/documents/snapshot.h"

namespace cardroom::documents {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string Repeat(const std::string& text, size_t count) {
  std::string out;
  for (size_t i = 0; i < count; ++i) out += text;
  return out;
}

// The document as compact JSON, or the error.
std::string AsJson(const std::string& text) {
  const absl::StatusOr<Document> document = Document::Parse(text);
  return document.ok() ? simdjson::minify(document->root()) : std::string(document.status().message());
}

struct Reading {
  std::string objects;  // "v1/Pod:a v1/Node:b "
  std::string error;
  std::vector<std::string> warnings;
  std::vector<int64_t> lines;
};

Reading Read(const std::string& text) {
  Reading reading;
  const auto on_object = [&](const Object& object) {
    std::string_view name;
    if (object.root["name"].get(name)) name = "?";
    reading.objects.append(object.api_version).append("/").append(object.kind).append(":").append(name) +=
        ' ';
    reading.lines.push_back(object.line);
    return absl::OkStatus();
  };
  const auto on_warning = [&](const std::string& warning) { reading.warnings.push_back(warning); };
  reading.error = std::string(ReadSnapshotText(text, {on_object, on_warning}).message());
  return reading;
}

std::string Utf16(const std::u16string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(big_endian ? unit : unit >> 8);
  }
  return bytes;
}

struct Case {
  std::string text;
  std::string expected;
};

TEST(Document, ReadsYamlAndJson) {
  for (const Case& c : std::vector<Case>{
           {"", "null"},
           {"# only a comment\n", "null"},
           {"{\"a\": [1, {\"items\": [2]}]}", R"({"a":[1,{"items":[2]}]})"},
           {"{a: 1}", R"({"a":1})"},
           {"---\n  a: 1\n  b: 2\n---\n", R"({"a":1,"b":2})"},
           {"[true, ~, y, no, 010, -3, 1.5, 1., 30s, '7', !!str 8]",
            R"([true,null,"y","no","010",-3,1.5,"1.","30s","7","8"])"},
           {"a: 99999999999999999999\nb: 1e999", R"({"a":"99999999999999999999","b":"1e999"})"},
           {"a: |\n  \"x\"\\\n  y\n", R"({"a":"\"x\"\\\ny\n"})"},
           {"a: &x [1]\nb: *x", R"({"a":[1],"b":[1]})"},
           {"- &x {a: 1, b: 1}\n- &y {b: 2, c: 2}\n- {a: 3, <<: [*x, *y], '<<': 4}",
            R"([{"a":1,"b":1},{"b":2,"c":2},{"<<":4,"a":3,"b":1,"c":2}])"},
       }) {
    EXPECT_EQ(AsJson(c.text), c.expected) << c.text;
  }
}

TEST(Document, SaysWhatIsWrong) {
  for (const Case& c : std::vector<Case>{
           {"a: 1\n b: 2\n", "line 2: invalid YAML: mapping values are not allowed"},
           {"a: 1\nb: \x01\n", "line 2: invalid YAML: control characters"},
           {"\n{\"a\": 1,\n \"b\" 2}", "line 3: invalid JSON: Missing a colon"},
           {"{\"a\":\n99999999999999999999999\n}",
            "line 2: invalid JSON: Invalid number, or one beyond 64 bits"},
           {"[[],null,\ntrue\n2]", "line 3: invalid JSON: Missing a comma"},
           {"[[],[1,\n{\"a\": nul\n}\n]\n", "line 2: invalid JSON: Invalid value"},
           {"{\"a\": \"\\x\"\n}", "line 1: invalid JSON: Invalid escape"},
           {"a: 1\n---\nb: 2", "line 3: expected one document"},
           {"a: {b: 1, b: 2}", "the key \"a.b\" is repeated"},
           {"{\"a\": 1, \"a\": 2}", "the key \"a\" is repeated"},
           {"a: *nothing", "line 1: the alias \"nothing\" has no anchor"},
           {"a: &a [*a]", "line 1: the alias \"a\" has no anchor"},
           {"a: {<<: 3}", "line 1: a merge key"},
           {"? [a]\n: 1", "line 1: a mapping's key must be a string"},
       }) {
    EXPECT_THAT(AsJson(c.text), StartsWith(c.expected)) << c.text;
  }
}

TEST(Document, NamesAFileThatCannotBeRead) {
  const absl::Status missing = Document::Load("test/data/missing.yaml").status();
  EXPECT_TRUE(absl::IsNotFound(missing));
  EXPECT_THAT(std::string(missing.message()), StartsWith("test/data/missing.yaml: cannot open"));
  EXPECT_THAT(std::string(Document::Load("test").status().message()), HasSubstr("Is a directory"));
}

TEST(Snapshot, ReadsEveryShape) {
  const std::string pod = R"({"apiVersion":"v1","kind":"Pod","name":"a"})";
  const std::string node = R"({"apiVersion":"v1","kind":"Node","name":"b"})";
  const auto yaml_list = [](const std::string& item) {
    return "apiVersion: v1\nitems:\n- " + item + "\nkind: List\n";
  };
  for (const std::string& text : std::vector<std::string>{
           pod + node,
           pod + "\r\n---\r\n" + node + "\r\n",
           pod + "\n---\napiVersion: v1\nkind: Node\nname: b",
           "[" + pod + ", " + node + "]",
           "- " + pod + "\n- " + node,
           "\xef\xbb\xbf{\"apiVersion\":\"v1\",\"items\" : [\n" + pod + ",\n" + node + "],\"kind\":\"List\"}",
           R"({"kind":"PodList","apiVersion":"v1","items":[{"name":"a"}]})" + node,
           R"({"items":[{"name":"a"}],"kind":"PodList","apiVersion":"v1"})" + node,
           "apiVersion: v1\r\nitems:\r\n- name: a\r\nkind: PodList\r\n---\r\n---\r\n" + node,
           yaml_list(pod) + "---\n" + yaml_list(node),
           yaml_list(pod) + yaml_list(node),
           "\xef\xbb\xbf" + yaml_list(pod) + "\xef\xbb\xbf" + yaml_list(node),
           yaml_list("{apiVersion: v1, kind: PodList, items: [{name: a}]}") + yaml_list(node),
           "kind: List\nitems:\n- &a " + pod + "\n- {<<: *a, kind: Node, name: b}",
           "kind: List\nitems: []\n---\nkind: PodList\nitems: null\n---\n" + pod + "\n---\n" + node,
       }) {
    const Reading reading = Read(text);
    EXPECT_EQ(reading.error, "") << text;
    EXPECT_EQ(reading.objects, "v1/Pod:a v1/Node:b ") << text;
    EXPECT_THAT(reading.warnings, ElementsAre()) << text;
  }
}

TEST(Snapshot, LeavesACustomResourcesItemsAlone) {
  EXPECT_EQ(Read("kind: Cart\nname: a\nitems: [{kind: Pod}]").objects, "/Cart:a ");
  EXPECT_EQ(Read("items: [{name: x}]\nkind: Cart\nname: a").objects, "/Cart:a ");
}

TEST(Snapshot, DecodesUtf16AcrossChunks) {
  // One of the two paddings puts a chunk's end inside a surrogate pair.
  for (std::u16string text : {u"\ufeffkind: Pod\r\nname: ", u"\ufeffkind: Pod\r\nname:  "}) {
    for (int i = 0; i < 100000; ++i) text += u"\U0001F0A1";
    for (const bool big_endian : {false, true}) {
      EXPECT_TRUE(Read(Utf16(text, big_endian)).objects == "/Pod:" + Repeat("\U0001F0A1", 100000) + " ");
    }
  }
  EXPECT_EQ(Read(Utf16(u"\ufeff{\"kind\":\"Pod\",\"name\":\"é\"}", false)).objects, "/Pod:é ");
  EXPECT_THAT(Read(Utf16(u"\ufeffkind: Pod", false) + "x").error, HasSubstr("invalid UTF-16"));
  for (const bool big_endian : {false, true}) {
    EXPECT_THAT(Read(Utf16(u"\ufeffa: \xd800z", big_endian)).error, "invalid UTF-16 at byte 8");
    EXPECT_THAT(Read(Utf16(u"kind: Pod", big_endian)).error, HasSubstr("byte order mark; save it as UTF-8"));
  }
}

TEST(Snapshot, KeepsEscapesWholeAcrossChunks) {
  for (const std::string padding : {"", " "}) {
    const Reading reading =
        Read(padding + R"([{"kind":"Pod","name":"a","x":")" + Repeat("\\\"", 200000) + "]}\"}]");
    EXPECT_EQ(reading.error + reading.objects, "/Pod:a ");
  }
}

TEST(Snapshot, ReadsALargeTypedListWhoseKindComesLast) {
  const std::string item = R"({"name":"a","x":")" + std::string(100000, 'x') + "\"},\n";
  const Reading reading = Read("{\"items\":[\n" + Repeat(item, 200) + R"({"name":"z"}],"kind":"PodList"})");
  EXPECT_EQ(reading.error + reading.objects, Repeat("/Pod:a ", 200) + "/Pod:z ");
  EXPECT_EQ(reading.lines.back(), 202);
}

TEST(Snapshot, WarnsOfBadItemsAndReadsTheRest) {
  const Reading reading =
      Read("{\"kind\":\"List\",\"items\":[\n7,\n{},\n{\"kind\":\"Pod\",\"name\":\"a\",\"name\":\"b\"}]}");
  EXPECT_EQ(reading.error + reading.objects, "/Pod:b ");
  EXPECT_THAT(reading.warnings,
              ElementsAre("line 2: skipped an item that is not an object",
                          "line 3: skipped an object that has no kind",
                          HasSubstr("line 4: the object that starts here repeats the key \"name\"")));
}

TEST(Snapshot, RefusesObjectsThatRunTogether) {
  EXPECT_THAT(Read("apiVersion: v1\nkind: Pod\nname: a\nkind: Pod\nname: b\n").error,
              HasSubstr("two objects run together"));
}

TEST(Snapshot, StopsWarningAfterAHundred) { EXPECT_EQ(Read(Repeat("- 1\n", 1000)).warnings.size(), 101); }

TEST(Snapshot, GivesTheLineAndTheCause) {
  const std::string head = "{\"apiVersion\": \"v1\",\n\"items\": [\n{\"kind\": \"Pod\"},\n";
  for (const Case& c : std::vector<Case>{
           {head + "{\n\"kind\": Pod}]}", "line 5: invalid JSON: Invalid value"},
           {head + "{\"kind\": \"Pod}\n]}", "line 4: a string is missing its closing"},
           {head + "{}\n{}]}", "line 5: expected a comma"},
           {head + "]}", "line 4: expected another item"},
           {head + "{}],\n\"kind\" \"List\"}", "line 5: invalid JSON: Missing a colon"},
           {head + "{\"a\": {\"b\": {},\n{\"kind\": \"Pod\"}],\n\"kind\": \"List\"}",
            "line 5: invalid JSON: Missing a name"},
           {head + "{\"kind\": \"Po", "line 4: the text ends inside the value that starts on line 4"},
           {"{\"kind\": \"Pod\"}\n\nkind: Pod\n\tname: a", "line 4: invalid YAML"},
           {"kind: Pod\nname: 'a\n",
            "line 3: invalid YAML: found unexpected end of stream while scanning a quoted scalar that starts "
            "on line 2"},
           {"kind: List\nitems: 3", "line 1: the items of the list"},
           {"No resources found",
            "line 1: expected Kubernetes objects; save a snapshot with: cardroomctl snapshot"},
           {"NAME   STATUS   ROLES\nn1   Ready   <none>\n", "this is kubectl's output for people"},
           {"NAMESPACE   NAME   READY\n", "this is kubectl's output for people"},
       }) {
    EXPECT_THAT(Read(c.text).error, StartsWith(c.expected)) << c.text;
  }
}

TEST(Snapshot, RefusesAListCutAnywhere) {
  const std::string yaml =
      "apiVersion: v1\nitems:\n- kind: Pod\n  name: a\n- kind: Pod\n  name: b\nkind: List";
  for (size_t size = yaml.find("\n-"); size < yaml.size(); ++size) {
    EXPECT_NE(Read(yaml.substr(0, size)).error, "") << yaml.substr(0, size);
  }
  const std::string json =
      R"({"apiVersion":"v1","items":[{"kind":"Pod","a":"\u0041"}, {"b":true}],"kind":"List"})";
  for (size_t size = 1; size < json.size(); ++size) {
    EXPECT_THAT(Read(json.substr(0, size)).error, HasSubstr("cut short")) << json.substr(0, size);
  }
}

TEST(Snapshot, RefusesInputBeyondTheLimits) {
  std::string bomb = "a0: &a0 [x, x]\n";
  std::string tower = bomb;
  for (int i = 1; i < 200; ++i) {
    const std::string name = "a" + std::to_string(i);
    const std::string alias = "*a" + std::to_string(i - 1);
    bomb += name + ": &" + name + " [" + Repeat(alias + ", ", 9) + "]\n";
    tower += name + ": &" + name + " [" + alias + "]\n";
  }
  const std::string huge(kMaxObjectBytes + 1, 'x');
  for (const Case& c : std::vector<Case>{
           {Repeat("[", 1000000), "nested deeper"},
           {Repeat("{\"a\":", 100000), "nested deeper"},
           {"a: " + Repeat("[", 1000000), "nested deeper"},
           {Repeat("- ", 100000), "nested deeper"},
           {tower, "nested deeper"},
           {bomb, "aliases expand beyond"},
           {"a: &a " + std::string(100000, 'x') + "\nkind: Cart\nitems:\n" + Repeat("- *a\n", 10000),
            "aliases expand beyond"},
           {"a: " + huge, "larger than the limit"},
           {"{\"a\":\"" + huge + "\"}", "larger than the limit"},
       }) {
    EXPECT_THAT(Read(c.text).error, HasSubstr(c.expected)) << c.text.substr(0, 40);
  }
}

TEST(Snapshot, ReadsAFileWithProgressAndStopsWhenTold) {
  const std::string path = "test/data/hami-cluster.yaml";
  Progress last;
  const auto accept = [](const Object&) { return absl::OkStatus(); };
  ASSERT_TRUE(
      ReadSnapshotFile(path, {accept, nullptr, [&](const Progress& progress) { last = progress; }}).ok());
  EXPECT_EQ(last.object_count, 44);
  EXPECT_GT(last.bytes_total, 0);
  EXPECT_EQ(last.bytes_read, last.bytes_total);
  EXPECT_EQ(ReadSnapshotFile(path, {[](const Object&) { return absl::CancelledError("stop"); }}),
            absl::CancelledError("stop"));
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Printable("pod-é-日本"), "pod-é-日本");
  EXPECT_EQ(Printable("a\x1b[2J\n\xc2\x9b\xff\xe2\x80\xae\xe2"),
            R"(a\x1b[2J\x0a\xc2\x9b\xff\xe2\x80\xae\xe2)");
  EXPECT_EQ(Printable("abcdef", 3), "abc...");
}

}  // namespace
}  // namespace cardroom::documents
