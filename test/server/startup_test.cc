// What a server starts from: its config, a snapshot, and the holds that an earlier one stored.
#include <fstream>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "server/config/config.h"
#include "server/live/records/hold_record.h"
#include "test/server/support/fixture.h"

namespace cardroom::server {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;

std::string WriteFile(const std::string& text) {
  const std::string path = testing::TempDir() + "server-test-" + std::to_string(getpid());
  std::ofstream(path) << text;
  return path;
}

TEST(ConfigTest, KeysReachTheirSettings) {
  const Config config = Must(ParseConfig(R"(
placement: {cardPolicy: spread, holdTime: 1m30s}
preemption:
  hardBudgets: true
  minVictimRuntime: 0
  victimGroups: [{name: mpi, labels: [job], roleLabel: role, spareRoles: [logger]}]
search:
hami: {memoryFactor: 10}
kubernetes: {volcanoSchedulers: [a, b]}
)"));
  EXPECT_EQ(config.settings.card_policy, CardPolicy::kSpread);
  EXPECT_EQ(config.settings.hold_time, absl::Seconds(90));
  EXPECT_TRUE(config.settings.hard_budgets);
  EXPECT_EQ(config.dialects.hami.memory_factor, 10);
  EXPECT_THAT(config.dialects.kube.volcano_schedulers, ElementsAre("a", "b"));
  EXPECT_THAT(config.dialects.kube.victim_groups,
              ElementsAre(kube::VictimGroupRule{"mpi", {"job"}, "role", {"logger"}}));
}

TEST(ConfigTest, EveryMistakeIsNamed) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"placment: {}", "placment: unknown key; there are: placement,"},
      {"preemption: {hardBudget: true}", "preemption.hardBudget: unknown key"},
      {"preemption: {hardBudgets: yes}", R"(preemption.hardBudgets: expected true or false, found "yes")"},
      {"placement: {holdTime: 120}", "placement.holdTime: expected a duration"},
      {"placement: {holdTime: inf}", "placement.holdTime: expected a duration"},
      {"placement: {nodePolicy: snug}", "expected one of tight, binpack, spread"},
      {"search: {podSteps: 0}\nlog: 3", "search.podSteps: expected a whole number"},
      {"search: {podSteps: 0}\nlog: 3", "\nlog: expected a mapping"},
      {"hami: {memoryFactor: 4294967297}", "hami.memoryFactor"},
      {"hami: {coresResource: gpucores}", "hami.coresResource: expected a resource name with a domain"},
      {"preemption: {backoff: 1h}", "preemption.maxBackoff"},
      {"preemption: {victimGroups: [{name: a, label: [x]}]}", "preemption.victimGroups: expected"},
      {"preemption: {victimGroups: [{name: a}]}", "needs labels"},
      {"log: {}\nlog: {}", "is repeated"},
      {"[1]", "expected a mapping"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT(ParseConfig(text), FailsWith(kInvalidArgument, message));
  EXPECT_THAT(LoadConfig("no/such.yaml"), FailsWith(kNotFound, "no/such.yaml"));
}

TEST(ConfigTest, TheManualListsEveryKey) {
  std::stringstream manual;
  manual << std::ifstream("docs/configuration.md").rdbuf();
  for (const std::string& key : ConfigKeys())
    EXPECT_TRUE(manual.str().find("`" + key + "`") != std::string::npos) << key;
}

TEST(EmbeddedTest, ServesASnapshotAtAFixedTime) {
  int64_t objects = 0;
  const auto embedded =
      Embedded::Start({.snapshot = "test/data/hami-cluster.yaml",
                       .now = absl::FromUnixSeconds(77),
                       .on_progress = [&](const LoadProgress& p) { objects = p.object_count; }});
  ASSERT_TRUE(embedded.ok()) << embedded.status();
  const v1::GetStatusResponse status = Must(client::Client((*embedded)->channel()).GetStatus());
  EXPECT_EQ(status.time().seconds(), 77);
  EXPECT_EQ(status.pending_gpu_pod_count(), 4);
  EXPECT_GE(objects, status.node_count() + status.pod_count());
}

TEST(EmbeddedTest, ASnapshotWithoutNodesGetsTheRightCommand) {
  EXPECT_THAT(Embedded::Start({.snapshot = WriteFile(PodText{"p"}.Json())}),
              FailsWith(kInvalidArgument, "cardroomctl snapshot"));
}

TEST_F(ServerTest, TwoServersCannotShareAPortAndABadAddressIsRefused) {
  EXPECT_THAT(Server::Start({}, {.listen = server_->address()}), FailsWith(kUnavailable, "cannot listen"));
  for (const char* address : {"127.0.0.1", "127.0.0.1:70000", "7600"}) {
    EXPECT_THAT(Server::Start({}, {.listen = address}), FailsWith(kInvalidArgument, "HOST:PORT"));
  }
}

PodPtr Named(const std::string& name) {
  return std::make_shared<const Pod>(Pod{.name = name, .uid = "uid-" + name});
}

// A gang of two was given n1 and n2, and evicts a and b.
class RestoreTest : public ServerTest {
 protected:
  void SetUp() override {
    const Plan plan{.victims = {{Named("a")}, {Named("b")}},
                    .cost = {.highest_priority = 10, .victims = 2, .priority_sum = 20, .share = 2000},
                    .proven_optimal = true};
    Reservation stored{.gang = "default/g",
                       .plan = std::make_shared<const Plan>(plan),
                       .expires = absl::FromUnixSeconds(1'767'225'700)};
    for (const auto& [pod, node, victim] : {std::array<std::string, 3>{"m0", "n1", "a"}, {"m1", "n2", "b"}}) {
      stored.holds.push_back({{.pod = Named(pod),
                               .node = node,
                               .cards = {{.card_id = node + "-0"}},
                               .awaited = {Named(victim)}}});
    }
    const Names records = WriteHoldRecords(stored, GroundsOf(*stored.plan));
    pods_ = {{.name = "m0", .priority = 100, .gang_of = 2, .hold = records[0]},
             {.name = "m1", .priority = 100, .gang_of = 2, .hold = records[1]},
             {"a", 16000, 10, "n1", 0, /*terminating=*/true},
             {"b", 16000, 10, "n2"},
             {"cheaper", 16000, 1, "n3"}};
  }

  void Restart() {
    std::string text = HamiNode("n1") + HamiNode("n2") + HamiNode("n3");
    for (const PodText& pod : pods_) text += pod.Json();
    Start("", {.snapshot = WriteFile(text)});
  }

  std::vector<PodText> pods_;
};

TEST_F(RestoreTest, AStoredPlanIsTakenUpAndNotMadeAnew) {
  Restart();
  EXPECT_EQ(Events(v1::EVENT_KIND_RESTORED).size(), 1);
  EXPECT_THAT(VictimsOf(Reserve("m1").decision()), ElementsAre("a", "b"));
}

TEST_F(RestoreTest, ItKeepsItsCostAndProofThoughAVictimHasGone) {
  pods_.erase(pods_.begin() + 2);
  Restart();
  const v1::Decision decision = Reserve("m1").decision();
  EXPECT_EQ(decision.cost().victim_count(), 2);
  EXPECT_EQ(decision.cost().gpu_share_millis(), 2000);
  EXPECT_TRUE(decision.proven_optimal());
}

TEST_F(RestoreTest, ARecordWithoutACostHasThatOfItsVictimsAndIsNotProven) {
  constexpr char kRecord[] =
      R"({"awaited":["uid-VICTIM"],"cards":[{"container":0,"cores":0,"id":"NODE-0","index":0,"kind":0,)"
      R"("memory":16777216000}],"created":1767225590000,"evicts":true,"expires":1767225700000,)"
      R"("gang":"default/g","members":2,"node":"NODE","plan":"1767225590000-1","uid":"uid-POD","version":1,)"
      R"("victims":[{"group":"","uid":"uid-VICTIM"}],"wholeGpus":0})";
  pods_[0].hold = absl::StrReplaceAll(kRecord, {{"POD", "m0"}, {"NODE", "n1"}, {"VICTIM", "a"}});
  pods_[1].hold = absl::StrReplaceAll(kRecord, {{"POD", "m1"}, {"NODE", "n2"}, {"VICTIM", "b"}});
  Restart();
  const v1::Decision decision = Reserve("m1").decision();
  EXPECT_THAT(VictimsOf(decision), ElementsAre("a", "b"));
  EXPECT_EQ(decision.cost().victim_count(), 2);
  EXPECT_EQ(decision.cost().gpu_share_millis(), 2000);
  EXPECT_FALSE(decision.proven_optimal());
}

TEST_F(RestoreTest, ARecordThatDoesNotStandIsDropped) {
  using Edit = void (*)(std::vector<PodText>&);
  const std::vector<std::pair<Edit, const char*>> cases = {
      {[](auto& pods) { pods[1].hold = ""; }, "records are missing"},
      {[](auto& pods) { pods[1].hold = pods[0].hold; }, "another pod's"},
      {[](auto& pods) { pods[1].hold = "{\"version\": 1"; }, "unreadable"},
      {[](auto& pods) { pods[1].hold = std::string(100'000, '['); }, "unreadable"},
      {[](auto& pods) {
         pods[1].hold = absl::StrReplaceAll(pods[1].hold, {{"\"version\":1", "\"version\":2"}});
       },
       "another version"},
      {[](auto& pods) {
         pods[1].hold = absl::StrReplaceAll(pods[1].hold, {{"n2-0", "n9-0"}});
       },
       "cannot use the cards"},
      {[](auto& pods) { pods[3].priority = 200; }, "may no longer be evicted"},
  };
  for (const auto& [edit, reason] : cases) {
    SetUp();
    edit(pods_);
    Restart();
    EXPECT_EQ(ReservationCount(), 0) << reason;
    EXPECT_THAT(Events(v1::EVENT_KIND_DROPPED).at(0).message(), HasSubstr(reason));
  }
}

TEST(BackoffTest, TheSecondRoundInVainBarsTheWorkloadAndEachFurtherOneForLonger) {
  Backoff backoff(absl::Seconds(30), absl::Seconds(100));
  const absl::Time now = absl::UnixEpoch();
  Pod pod{.ns = "ml", .name = "job-1", .uid = "1", .owner = "job"};
  const Pod sibling{.ns = "ml", .name = "job-2", .uid = "2", .owner = "job"};
  const auto round = std::make_shared<const Reservation>(
      Reservation{.id = 1, .holds = {{{std::make_shared<const Pod>(pod)}}}});
  const auto end = [&](ReservationEvent::Kind kind, bool evicted = true) {
    if (evicted) backoff.Evicted(*round);
    backoff.Ended({kind, round}, now);
    return backoff.BarredUntil(sibling) - now;
  };
  using enum ReservationEvent::Kind;
  EXPECT_LT(end(kDropped), absl::ZeroDuration());
  EXPECT_LT(end(kDropped, /*evicted=*/false), absl::ZeroDuration());
  EXPECT_EQ(end(kDropped), absl::Seconds(30));
  EXPECT_EQ(end(kBound), absl::Seconds(30));

  Store store;
  pod.phase = PodPhase::kFailed;
  store.AddPod(std::make_shared<const Pod>(pod));
  backoff.Update(store, now);
  EXPECT_EQ(backoff.BarredUntil(sibling) - now, absl::Seconds(60));
  EXPECT_EQ(end(kDropped), absl::Seconds(100));
  EXPECT_LT(backoff.BarredUntil({.ns = "ml", .name = "other"}), now);
}

}  // namespace
}  // namespace cardroom::server
