// Lists and watches, with the faults that a real API server cannot be made to show on demand.
#include "adapters/kubeapi/reflector.h"

#include <gmock/gmock.h>
#include <simdjson.h>

#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "test/adapters/kubeapi/mock_server.h"

namespace cardroom::kubeapi {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using End = MockReply::End;

const Source kPodSource{.versions = {"v1"}, .plural = "pods", .kind = "Pod"};
const Source kGroups{.group = "g", .versions = {"v2", "v1"}, .plural = "groups", .optional = true};
const MockReply kNotFound{.code = 404};
const MockReply kForbidden{.code = 403};
const MockReply kGone{.code = 410};

std::string Object(const std::string& name, int version = 1) {
  return absl::StrCat(R"({"metadata":{"name":")", name, R"(","resourceVersion":")", version, R"("}})");
}

MockReply Page(std::vector<std::string> names, int version, const std::string& next = "") {
  for (std::string& name : names) name = Object(name);
  return {.chunks = {absl::StrCat(R"({"metadata":{"resourceVersion":")", version, R"(","continue":")", next,
                                  R"("},"items":[)", absl::StrJoin(names, ","), "]}")}};
}

std::string Event(const std::string& type, const std::string& name, int version) {
  return absl::StrCat(R"({"type":")", type, R"(","object":)", Object(name, version), "}\n");
}

// Writes "[" and "]" around a list, "+name", "-name", "|" for a batch's end and "!" for an error.
class Transcript : public Sink {
 public:
  void OnListBegin(const Resource&) override { Write("["); }
  void OnListEnd(const Resource&) override { Write("]"); }
  void OnUpsert(const Resource&, simdjson::dom::element object) override { Write("+" + Name(object)); }
  void OnDelete(const Resource&, simdjson::dom::element object) override { Write("-" + Name(object)); }
  void OnBatchEnd(const Resource&) override { Write("|"); }
  void OnError(const Resource&, const absl::Status&) override { Write("!"); }

  std::string text() const {
    const std::lock_guard lock(mutex_);
    return text_;
  }

 private:
  static std::string Name(simdjson::dom::element object) {
    return object["metadata"]["name"].get_c_str().value();
  }

  void Write(const std::string& word) {
    const std::lock_guard lock(mutex_);
    text_ += word;
  }

  mutable std::mutex mutex_;
  std::string text_;
};

TEST(List, FollowsPagesOfTheFirstServedVersion) {
  const MockServer server({kNotFound, Page({"a", "b"}, 7, "t/1"), Page({"c"}, 7)});
  Source source = kGroups;
  source.field_selector = "a=b";
  Transcript sink;
  const auto listed = List(*server.Connect(), source, sink, {.page_size = 2});
  ASSERT_TRUE(listed.ok()) << listed.status();
  EXPECT_EQ(listed->resource.version, "v1");
  EXPECT_EQ(listed->resource_version, "7");
  EXPECT_EQ(sink.text(), "[+a+b|+c]|");
  EXPECT_EQ(server.Requests(3)[2].target, "/apis/g/v1/groups?fieldSelector=a%3Db&limit=2&continue=t%2F1");
}

TEST(List, BeginsAgainWithLargerPagesWhenItsTokenExpires) {
  const MockServer server({Page({"a"}, 7, "t"), kGone, Page({"b"}, 9)});
  Transcript sink;
  EXPECT_TRUE(List(*server.Connect(), kPodSource, sink, {.page_size = 1}).ok());
  EXPECT_EQ(sink.text(), "[+a|[+b]|");
  EXPECT_THAT(server.Requests(3)[2].target, EndsWith("?limit=4"));
}

TEST(List, NeverTakesAnotherReplyForAnEmptyList) {
  for (const char* body : {"<html>", "{}", R"({"items":[]})", R"({"metadata":{"resourceVersion":"1"}})"}) {
    const MockServer server({{.chunks = {body}}});
    Transcript sink;
    EXPECT_EQ(List(*server.Connect(), kPodSource, sink).status().code(), absl::StatusCode::kDataLoss) << body;
    EXPECT_EQ(sink.text(), "");
  }
}

// Plays a script, and returns when the reflector has made the request after its end.
struct Played {
  Played(const Source& source, const std::vector<MockReply>& script,
         absl::Duration period = absl::Minutes(10))
      : server(script),
        reflector(*client, source, sink,
                  {.watch_period = period,
                   .recovery_period = absl::Minutes(9),
                   .silence_grace = absl::Milliseconds(200),
                   .absent_poll = absl::Milliseconds(1),
                   .min_backoff = absl::Milliseconds(1)}),
        next(server.Requests(script.size() + 1)[script.size()].target) {}

  MockServer server;
  std::unique_ptr<Client> client = server.Connect();
  Transcript sink;
  Reflector reflector;
  std::string next;
};

auto WatchesFrom(int version) {
  return AllOf(HasSubstr("watch=true&allowWatchBookmarks=true"),
               HasSubstr(absl::StrCat("resourceVersion=", version, "&")));
}

auto Lists() { return Not(HasSubstr("watch=")); }

TEST(Reflector, IsNotSyncedBeforeTheLastPage) {
  Played played(kPodSource, {{.code = 500}, kNotFound, kForbidden, Page({"a"}, 7, "t")});
  EXPECT_FALSE(played.reflector.State().synced);
  EXPECT_EQ(played.reflector.State().Age(), absl::InfiniteDuration());
  EXPECT_EQ(played.reflector.State().last_error.code(), absl::StatusCode::kPermissionDenied);

  played.server.Add(Page({}, 7));
  EXPECT_THAT(played.server.Requests(6).at(5).target, WatchesFrom(7));
  EXPECT_TRUE(played.reflector.State().synced);
  EXPECT_EQ(played.sink.text(), "!!![+a|]|");
  EXPECT_TRUE(played.reflector.State().last_error.ok());
}

TEST(Reflector, DeliversOneReadAsOneBatchAndGoesOnFromABookmark) {
  const std::string events = Event("ADDED", "b", 8) + Event("MODIFIED", "b", 9) + Event("DELETED", "a", 10) +
                             Event("BOOKMARK", "", 20);
  const Played played(kPodSource, {Page({"a"}, 7), {.chunks = {events}}});
  EXPECT_EQ(played.sink.text(), "[+a]|+b+b-a|");
  EXPECT_THAT(played.next, WatchesFrom(20));
}

TEST(Reflector, JoinsAnEventThatSpansReads) {
  const std::string name(1 << 20, 'n');
  const Played played(kPodSource, {Page({}, 7), {.chunks = {Event("ADDED", name, 8)}}});
  EXPECT_TRUE(played.sink.text() == "[]|+" + name + "|");
}

TEST(Reflector, ReadsTheDeepestObjectThatAServerStores) {
  std::string name = R"(a","deep":)" + std::string(9998, '[') + std::string(9998, ']') + R"(,"more":")";
  const Played played(kPodSource, {Page({name}, 7), {.chunks = {Event("MODIFIED", name, 8)}}});
  EXPECT_EQ(played.sink.text(), "[+a]|+a|");
}

TEST(Reflector, GoesOnFromTheLastWholeEventAfterABreak) {
  for (const End end : {End::kCut, End::kProperly}) {
    const Played played(kPodSource,
                        {Page({}, 7), {.chunks = {Event("ADDED", "a", 8) + R"({"type":"ADD)"}, .end = end}});
    EXPECT_EQ(played.sink.text(), "[]|+a|!");
    EXPECT_THAT(played.next, WatchesFrom(8));
  }
}

TEST(Reflector, ListsAgainWhenWatchingOnIsHopeless) {
  const std::string expired = R"({"type":"ERROR","object":{"code":410,"message":"too old"}})"
                              "\n";
  for (const MockReply& reply :
       {kGone, {.chunks = {expired}}, {.chunks = {"nonsense\n"}}, {.chunks = {Event("NEW", "a", 8)}}}) {
    const Played played(kPodSource, {Page({"a"}, 7), reply, Page({"b"}, 30)});
    EXPECT_EQ(played.sink.text(), "[+a]|![+b]|");
    EXPECT_THAT(played.next, WatchesFrom(30));
  }
}

TEST(Reflector, NeitherSilenceNorAnEarlyEndCountsAsCurrent) {
  for (const End end : {End::kSilence, End::kProperly}) {
    Played played(kPodSource, {Page({}, 7)}, end == End::kSilence ? absl::Seconds(1) : absl::Minutes(10));
    const auto listed_at = played.reflector.State().current_at;
    played.server.Add({.end = end});
    EXPECT_THAT(played.server.Requests(3)[2].target, WatchesFrom(7));
    EXPECT_EQ(played.reflector.State().current_at, listed_at);
    EXPECT_FALSE(played.reflector.State().last_error.ok());
  }
}

TEST(Reflector, WatchesForTheRecoveryPeriodUntilItIsCurrentAgain) {
  Played played(kPodSource, {Page({}, 7), {.code = 500}});
  EXPECT_THAT(played.next, HasSubstr("timeoutSeconds=540"));
  played.server.Add({.chunks = {Event("BOOKMARK", "", 9)}});
  EXPECT_THAT(played.server.Requests(4)[3].target, HasSubstr("timeoutSeconds=600"));
}

TEST(Reflector, ABookmarkCountsAsCurrent) {
  Played played(kPodSource, {Page({}, 7)});
  const auto listed_at = played.reflector.State().current_at;
  played.server.Add({.chunks = {Event("BOOKMARK", "", 9)}});
  played.server.Requests(3);
  EXPECT_GT(played.reflector.State().current_at, listed_at);
  EXPECT_EQ(played.sink.text(), "[]|");
}

TEST(Reflector, FollowsAnOptionalKindAsItComesAndGoes) {
  const std::tuple<std::vector<MockReply>, std::string, Presence> cases[] = {
      {{kNotFound, kNotFound, kNotFound, kNotFound}, "[]|", Presence::kAbsent},
      {{kForbidden, kForbidden}, "[]|!", Presence::kForbidden},
      {{kNotFound, kNotFound, kNotFound, Page({"a"}, 7)}, "[]|[+a]|", Presence::kServed},
      {{Page({"a"}, 7), kNotFound, kNotFound, kNotFound}, "[+a]|![]|", Presence::kAbsent},
  };
  for (const auto& [script, transcript, presence] : cases) {
    const Played played(kGroups, script);
    EXPECT_EQ(played.sink.text(), transcript);
    EXPECT_EQ(played.reflector.State().presence, presence);
    EXPECT_TRUE(played.reflector.State().synced);
  }
}

TEST(Reflector, KeepsObjectsThatItMayNoLongerRead) {
  const Played played(kGroups, {Page({"a"}, 7), kForbidden, kForbidden});
  EXPECT_EQ(played.sink.text(), "[+a]|!!");
  EXPECT_EQ(played.reflector.State().last_error.code(), absl::StatusCode::kPermissionDenied);
  EXPECT_THAT(played.next, Lists());
}

}  // namespace
}  // namespace cardroom::kubeapi
