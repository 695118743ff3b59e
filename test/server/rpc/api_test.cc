// The calls of both services, over real gRPC.
#include <barrier>
#include <thread>

#include "test/server/support/fixture.h"

namespace cardroom::server {
namespace {

using enum absl::StatusCode;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Runs `work(i)` on so many threads, which start together.
template <typename Work>
void AtOnce(int threads, Work work) {
  std::barrier start(threads);
  std::vector<std::jthread> running;
  for (int i = 0; i < threads; ++i) {
    running.emplace_back([&, i] {
      start.arrive_and_wait();
      work(i);
    });
  }
}

class ApiTest : public ServerTest {
 protected:
  std::vector<v1::NodeCards> Cards(const v1::ListCardsRequest& request = {}) {
    std::vector<v1::NodeCards> nodes;
    const absl::Status status = api().ListCards(request, [&](const v1::ListCardsResponse& part) {
      if (part.has_summary()) summary_ = part.summary();
      nodes.insert(nodes.end(), part.nodes().begin(), part.nodes().end());
      return true;
    });
    EXPECT_TRUE(status.ok()) << status;
    return nodes;
  }

  v1::CardSummary summary_;
};

TEST_F(ApiTest, FilterGroupsTheNodesThatFailAlike) {
  Apply(HamiNode("free") + HamiNode("low1") + HamiNode("low2") + HamiNode("high"));
  Add({{"a", 16000, 10, "low1"}, {"b", 16000, 10, "low2"}, {"x", 16000, 200, "high"}, {"p", 8000, 100}});
  auto request = About<v1::FilterRequest>("p");
  for (const char* name : {"low1", "nowhere", "free", "high", "low2"})
    request.mutable_candidates()->add_names(name);

  const v1::FilterResponse named = Must(api().Filter(request));
  EXPECT_THAT(named.fitting_nodes(), ElementsAre("free"));
  ASSERT_EQ(named.refused_size(), 3);
  EXPECT_THAT(named.refused(0).nodes(), ElementsAre("low1", "low2"));
  EXPECT_EQ(named.refused(0).cause(), "CARD_MEMORY");
  EXPECT_TRUE(named.refused(0).eviction_could_help());
  EXPECT_EQ(named.refused(1).cause(), "UNKNOWN_NODE");
  EXPECT_THAT(named.refused(2).nodes(), ElementsAre("high"));
  EXPECT_FALSE(named.refused(2).eviction_could_help());

  request.set_by_position(true);
  const v1::FilterResponse numbered = Must(api().Filter(request));
  EXPECT_THAT(numbered.fitting_positions(), ElementsAre(2));
  EXPECT_THAT(numbered.refused(0).positions(), ElementsAre(0, 4));
  EXPECT_EQ(ReservationCount(), 0);
}

TEST_F(ApiTest, FilterTakesAnUnknownNodeAsEmptyAndAKnownOneAsItIs) {
  Apply(HamiNode("full"));
  Add({{"a", 16000, 10, "full"}, {"p"}});
  auto request = About<v1::FilterRequest>("p");
  request.mutable_candidates()->add_json(HamiNode("full"));
  request.mutable_candidates()->add_json(HamiNode("template"));
  EXPECT_THAT(Must(api().Filter(request)).fitting_nodes(), ElementsAre("template"));
  EXPECT_EQ(Must(api().GetStatus()).node_count(), 1);
}

TEST_F(ApiTest, ScorePacksUnlessToldToSpread) {
  for (const auto& [config, best] : {std::pair("", "half"), {"placement: {nodePolicy: spread}", "empty"}}) {
    Start(config);
    Apply(HamiNode("empty") + HamiNode("half") + HamiNode("full"));
    Add({{"a", 8000, 0, "half"}, {"b", 16000, 0, "full"}});
    v1::ScoreRequest request;
    request.mutable_pod()->mutable_sketch()->set_gpu_memory_mib(4000);
    const v1::ScoreResponse ranked = Must(api().Score(request));
    ASSERT_EQ(ranked.nodes_size(), 2);
    EXPECT_EQ(ranked.nodes(0).node(), best);
    EXPECT_THAT(ranked.nodes(0).card_ids(), ElementsAre(std::string(best) + "-0"));

    request.set_by_position(true);
    for (const char* name : {"full", best, "nowhere"}) request.mutable_candidates()->add_names(name);
    EXPECT_THAT(Must(api().Score(request)).scores(), ElementsAre(0, ranked.nodes(0).score(), 0));
  }
}

TEST_F(ApiTest, SelectVictimsChangesNothingAndHonoursItsLimits) {
  Apply(HamiNode("n1", 2) + HamiNode("n2"));
  Add({{"a", 16000, 10, "n1"}, {"b", 16000, 20, "n1", 1}, {"c", 16000, 30, "n2"}, {"p", 16000, 100}});
  auto request = About<v1::SelectVictimsRequest>("p");
  const auto victims = [&] { return VictimsOf(Must(api().SelectVictims(request)).decision()); };
  EXPECT_THAT(victims(), ElementsAre("a"));
  request.add_spared_uids("uid-a");
  EXPECT_THAT(victims(), ElementsAre("b"));
  request.mutable_only_nodes()->add_names("n2");
  EXPECT_THAT(victims(), ElementsAre("c"));
  request.mutable_only_nodes()->clear_names();
  EXPECT_THAT(victims(), IsEmpty());
  EXPECT_EQ(ReservationCount(), 0);
}

TEST_F(ApiTest, OfThreeThatPassFilterAndRaceExactlyTwoGetRoom) {
  Apply(HamiNode("n1"));
  const Names pods = {"p", "q", "r"};
  for (const std::string& pod : pods) Add({{pod, 8000}});
  for (const std::string& pod : pods) {
    EXPECT_THAT(Must(api().Filter(About<v1::FilterRequest>(pod))).fitting_nodes(), ElementsAre("n1"));
  }
  std::atomic<int> placed = 0;
  AtOnce(3, [&](int i) { placed += int{Reserve(pods[i]).passed_node() == "n1"}; });
  EXPECT_EQ(placed, 2);
}

TEST_F(ApiTest, ConcurrentReservesAndBindsFillEveryCardAndOverCommitNone) {
  Apply(HamiNode("n1", 4) + HamiNode("n2", 4));
  std::atomic<int> bound = 0;
  AtOnce(8, [&](int thread) {
    for (int i = 0; i < 8; ++i) {
      v1::ReserveRequest request;
      v1::PodSketch& sketch = *request.mutable_pod()->mutable_sketch();
      sketch.set_name("p" + std::to_string(thread * 8 + i));
      sketch.set_gpu_memory_mib(4000);
      const std::string node = Must(api().Reserve(request)).passed_node();
      if (!node.empty()) bound += int{Bind(sketch.name(), node).ok()};
    }
  });
  EXPECT_EQ(bound, 32);
  for (const v1::NodeCards& node : Cards()) {
    for (const v1::Card& card : node.cards())
      EXPECT_EQ(card.used().memory_bytes(), card.capacity().memory_bytes());
  }
  EXPECT_EQ(summary_.total().used_count(), 8);
}

TEST_F(ApiTest, RacingPreemptorsNeverShareAVictimAndOnePodIsServedOnce) {
  Apply(HamiNode("n1", 4));
  for (int i = 0; i < 4; ++i) {
    Add({{"v" + std::to_string(i), 16000, 10 + i, "n1", i}, {"p" + std::to_string(i), 16000, 100}});
  }
  std::vector<v1::ReserveResponse> replies(6);
  AtOnce(6, [&](int i) { replies[i] = Reserve("p" + std::to_string(i / 2)); });
  Names victims;
  for (int i = 0; i < 6; i += 2) {
    EXPECT_EQ(replies[i].reservation_id(), replies[i + 1].reservation_id());
    std::ranges::copy(VictimsOf(replies[i].decision()), std::back_inserter(victims));
  }
  EXPECT_THAT(victims, testing::UnorderedElementsAre("v0", "v1", "v2"));
}

TEST_F(ApiTest, APreemptionFromReserveToBind) {
  Apply(HamiNode("n1"));
  Add({{"a", 16000, 10, "n1"}, {"p", 16000, 100}, {"a2", 16000, 10}});
  EXPECT_EQ(Reserve("p", /*preempt=*/false).decision().outcome(), v1::OUTCOME_UNSCHEDULABLE);
  const v1::ReserveResponse plan = Reserve("p");
  EXPECT_EQ(plan.decision().outcome(), v1::OUTCOME_PREEMPT);
  EXPECT_EQ(plan.passed_node(), "");
  EXPECT_THAT(Bind("p", "n1"), FailsWith(kFailedPrecondition, "not free yet"));

  Delete("a");
  EXPECT_EQ(Reserve("a2").reservation_id(), 0) << "the replacement took the room";
  const v1::ReserveResponse ready = Reserve("p");
  EXPECT_EQ(ready.reservation_id(), plan.reservation_id());
  EXPECT_EQ(ready.passed_node(), "n1");
  const v1::Placement& placement = ready.decision().placements(0);
  EXPECT_EQ(placement.annotations().at("hami.io/vgpu-devices-allocated"), "n1-0,NVIDIA,16000,0:;");
  EXPECT_EQ(placement.labels().at("hami.io/vgpu-node"), "n1");

  EXPECT_THAT(Must(Bind("p", "n1")).placement().card_ids(), ElementsAre("n1-0"));
  EXPECT_TRUE(Bind("p", "n1").ok());
  EXPECT_THAT(api().Reserve(About<v1::ReserveRequest>("p")), FailsWith(kFailedPrecondition, "bound to n1"));
  EXPECT_EQ(ReservationCount(), 0);
  EXPECT_EQ(Reserve("a2").reservation_id(), 0);
}

TEST_F(ApiTest, ReleaseGivesRoomBackByNameUidOrId) {
  Apply(HamiNode("n1"));
  Add({{"p"}});
  for (int way = 0; way < 3; ++way) {
    v1::ReleaseRequest request;
    request.set_reservation_id(Reserve("p").reservation_id());
    if (way == 1) request.set_pod("default/p");
    if (way == 2) request.set_uid("uid-p");
    EXPECT_EQ(Must(api().Release(request)).released_pods_size(), 1);
    EXPECT_EQ(Must(api().Release(request)).released_pods_size(), 0);
    EXPECT_EQ(ReservationCount(), 0);
  }
}

TEST_F(ApiTest, AHoldExpiresWithNobodyAsking) {
  Start("placement: {holdTime: 50ms}");
  Apply(HamiNode("n1"));
  Add({{"p"}});
  const int64_t id = Reserve("p").reservation_id();
  v1::WatchDecisionsRequest request;
  request.set_recent_count(1);
  int64_t dropped = 0;
  const absl::Status status = api().WatchDecisions(request, [&](const v1::WatchDecisionsResponse& event) {
    if (event.kind() == v1::EVENT_KIND_RESERVED) Advance(absl::Milliseconds(50));
    if (event.kind() == v1::EVENT_KIND_DROPPED) dropped = event.reservation_id();
    return dropped == 0;
  });
  EXPECT_TRUE(status.ok());
  EXPECT_EQ(dropped, id);
}

TEST_F(ApiTest, ARepeatedQuestionIsNotSearchedAgainUntilSomethingChanges) {
  Apply(HamiNode("n1"));
  const PodText p{"p", 16000, 10};
  Add({{"a", 16000, 10, "n1"}, p});
  for (int i = 0; i < 10; ++i) EXPECT_THAT(VictimsOf(Offer(p, {"n1"}).decision()), IsEmpty());
  EXPECT_EQ(Must(api().GetStatus()).search_count(), 1);
  EXPECT_EQ(Events(v1::EVENT_KIND_REFUSED).size(), 1);
  Delete("a");
  EXPECT_EQ(Offer(p, {"n1"}).passed_node(), "n1");
}

TEST_F(ApiTest, AGangThatIsSentWholeGetsAllOrNothing) {
  Apply(HamiNode("n1") + HamiNode("n2"));
  v1::ReserveRequest request;
  request.mutable_pod()->set_json(PodText{.name = "m0", .gang_of = 3}.Json());
  for (const char* name : {"m1", "m2"})
    request.add_gang_members()->set_json(PodText{.name = name, .gang_of = 3}.Json());
  EXPECT_EQ(Must(api().Reserve(request)).decision().outcome(), v1::OUTCOME_UNSCHEDULABLE);
  EXPECT_EQ(ReservationCount(), 0);

  Apply(HamiNode("n3"));
  const v1::Decision decision = Must(api().Reserve(request)).decision();
  EXPECT_EQ(decision.gang(), "default/g");
  ASSERT_EQ(decision.placements_size(), 3);
  for (const v1::Placement& member : decision.placements())
    EXPECT_TRUE(Bind(member.pod().name(), member.node()).ok());
  EXPECT_EQ(ReservationCount(), 0);
}

TEST_F(ApiTest, TheBacklogIsPlannedInOrderOnACopy) {
  Apply(HamiNode("n1", 3));
  Add({{"a", 16000, 10, "n1"}, {"late", 16000, 5}, {"p", 16000, 50}, {"cpu", 0}});
  Add({{.name = "m0", .priority = 100, .gang_of = 2}, {.name = "m1", .priority = 100, .gang_of = 2}});
  std::vector<std::tuple<int, int, v1::Outcome>> entries;
  const absl::Status status = api().PlanBacklog([&](const v1::PlanBacklogResponse& entry) {
    entries.emplace_back(entry.priority(), entry.pods_size(), entry.decision().outcome());
    EXPECT_EQ(entry.pending_count(), 4);
    return true;
  });
  EXPECT_TRUE(status.ok());
  EXPECT_THAT(entries,
              ElementsAre(std::tuple(100, 2, v1::OUTCOME_PLACE), std::tuple(50, 1, v1::OUTCOME_PREEMPT),
                          std::tuple(5, 1, v1::OUTCOME_UNSCHEDULABLE)));
  EXPECT_EQ(ReservationCount(), 0);
}

TEST_F(ApiTest, CardsShowWhoHoldsWhatAndCanBeFiltered) {
  Apply(HamiNode("idle") + HamiNode("n1") + HamiNode("over"));
  Add({{"x", 12000, 200, "over"}, {"y", 12000, 200, "over"}, {"t", 16000, 0, "n1", 0, true}, {"p", 4000}});
  auto reserve = About<v1::ReserveRequest>("p");
  reserve.set_allow_waiting(true);
  reserve.mutable_only_nodes()->add_names("n1");
  EXPECT_EQ(Must(api().Reserve(reserve)).decision().outcome(), v1::OUTCOME_WAIT);

  const v1::Card card = Cards().at(1).cards(0);
  ASSERT_EQ(card.tenants_size(), 2);
  EXPECT_EQ(card.tenants(0).state(), v1::TENANT_STATE_TERMINATING);
  EXPECT_EQ(card.tenants(1).pod().name(), "default/p");
  EXPECT_EQ(card.held().memory_bytes(), int64_t{4000} << 20);
  EXPECT_EQ(summary_.models(0).card_count(), 3);
  for (const auto& [condition, node] : {std::pair(v1::CARD_CONDITION_IDLE, "idle"),
                                        {v1::CARD_CONDITION_HELD, "n1"},
                                        {v1::CARD_CONDITION_TERMINATING, "n1"},
                                        {v1::CARD_CONDITION_OVER_COMMITTED, "over"}}) {
    v1::ListCardsRequest request;
    request.add_conditions(condition);
    EXPECT_THAT(Cards(request), ElementsAre(testing::Property(&v1::NodeCards::node, node)));
    EXPECT_EQ(summary_.gpu_node_count(), 3);
  }
  EXPECT_EQ(Must(api().ListReservations({})).reservations(0).holds(0).state(), v1::HOLD_STATE_WAITING);
}

TEST_F(ApiTest, CardsOfALargeClusterComeWholeAndInOrder) {
  std::string nodes;
  for (int i = 1000; i < 2000; ++i) nodes += HamiNode("n" + std::to_string(i), 8);
  Apply(nodes);
  const std::vector<v1::NodeCards> all = Cards();
  EXPECT_EQ(all.size(), 1000);
  EXPECT_TRUE(std::ranges::is_sorted(all, {}, &v1::NodeCards::node));
  v1::ListCardsRequest request;
  request.set_limit(3);
  EXPECT_EQ(Cards(request).size(), 3);
  EXPECT_EQ(summary_.total().idle_count(), 8000);
}

TEST_F(ApiTest, ExplainGivesThePlanAndThenTheReservation) {
  Apply(HamiNode("n1", 3));
  Add({{"a", 10000, 10, "n1"}, {"b", 16000, 20, "n1", 1}, {"x", 16000, 200, "n1", 2}, {"p", 8000, 100}});
  const v1::ExplainResponse why = Must(api().Explain(About<v1::ExplainRequest>("p")));
  EXPECT_THAT(VictimsOf(why.decision()), ElementsAre("a"));
  EXPECT_THAT(VictimsOf(why.runner_up()), ElementsAre("b"));
  EXPECT_THAT(why.nearest_miss().text(), HasSubstr("6000"));
  EXPECT_EQ(why.protected_pods(0).pod().name(), "default/x");
  const int64_t id = Reserve("p").reservation_id();
  const v1::ExplainResponse held = Must(api().Explain(About<v1::ExplainRequest>("p")));
  EXPECT_EQ(held.reservation_id(), id);
  EXPECT_THAT(VictimsOf(held.decision()), ElementsAre("a"));
}

TEST_F(ApiTest, ResourceNamesFollowTheConfig) {
  Start("hami: {memoryResource: example.com/vram}");
  const v1::GetStatusResponse status = Must(api().GetStatus());
  EXPECT_THAT(status.gpu_resource_names(), Contains("example.com/vram"));
  EXPECT_THAT(status.gpu_resource_names(), Contains("nvidia.com/mig-*"));
  EXPECT_THAT(status.gpu_resource_names(), testing::Not(Contains("nvidia.com/gpumem")));
}

TEST_F(ApiTest, BadPodsAreRefusedByFieldAndTheNextCallWorks) {
  Apply(HamiNode("n1"));
  Add({{"p", 8000}, {"a", 8000, 0, "n1"}});
  using Edit = void (*)(v1::PodInput&);
  const std::vector<std::tuple<Edit, absl::StatusCode, const char*>> cases = {
      {[](auto&) {}, kInvalidArgument, "pod: one of name, json and sketch"},
      {[](auto& pod) { pod.set_name("a/b/c"); }, kInvalidArgument, "pod.name: expected"},
      {[](auto& pod) { pod.set_name("ml/p"); }, kNotFound, "no pod ml/p"},
      {[](auto& pod) { pod.set_name("x\x1b[2J"); }, kNotFound, "x\\x1b[2J"},
      {[](auto& pod) { pod.set_name("p"), pod.set_uid("old"); }, kNotFound, "with the UID \"old\""},
      {[](auto& pod) { pod.set_name("a"); }, kFailedPrecondition, "bound to n1"},
      {[](auto& pod) { pod.set_json("{\"spec\": "); }, kInvalidArgument, "pod.json: line 1"},
      {[](auto& pod) { pod.set_json(HamiNode("n")); }, kInvalidArgument, "pod.json: expected a Pod"},
      {[](auto& pod) { pod.set_json(std::string(100'000, '[')); }, kInvalidArgument, "pod.json"},
      {[](auto& pod) { pod.set_json(std::string(5 << 20, ' ')); }, kInvalidArgument, "limit of 4 MiB"},
      {[](auto& pod) { pod.mutable_sketch()->set_gpu_count(-1); }, kInvalidArgument, "pod.sketch"},
      {[](auto& pod) { pod.mutable_sketch()->set_gpu_cores_percent(101); }, kInvalidArgument, "pod.sketch"},
  };
  for (const auto& [edit, code, text] : cases) {
    v1::ReserveRequest reserve;
    v1::FilterRequest filter;
    edit(*reserve.mutable_pod());
    edit(*filter.mutable_pod());
    EXPECT_THAT(api().Reserve(reserve), FailsWith(code, text));
    EXPECT_THAT(api().Filter(filter), FailsWith(code, text));
  }
  EXPECT_EQ(Reserve("p").passed_node(), "n1");
}

TEST_F(ApiTest, OtherBadRequestsChangeNothing) {
  Apply(HamiNode("n1"));
  Add({{"p"}});
  v1::ApplyObjectsRequest broken;
  broken.set_text(HamiNode("n2") + "\n{\"kind\": ");
  EXPECT_THAT(api().ApplyObjects(broken), FailsWith(kInvalidArgument, "text: line 2"));
  v1::DeleteObjectsRequest unknown;
  unknown.set_text(HamiNode("n1"));
  unknown.add_objects()->set_kind("Teapot");
  unknown.mutable_objects(0)->set_name("t");
  EXPECT_THAT(api().DeleteObjects(unknown), FailsWith(kInvalidArgument, "objects[0].kind"));
  EXPECT_EQ(Must(api().GetStatus()).node_count(), 1);

  auto filter = About<v1::FilterRequest>("p");
  filter.mutable_candidates()->add_json("[]");
  EXPECT_THAT(api().Filter(filter), FailsWith(kInvalidArgument, "candidates.json[0]"));
  for (int i = 0; i < 100'000; ++i) filter.mutable_candidates()->add_names("n");
  EXPECT_THAT(api().Filter(filter), FailsWith(kInvalidArgument, "the limit is 100000"));
  auto loner = About<v1::ReserveRequest>("p");
  loner.add_gang_members()->set_name("p");
  EXPECT_THAT(api().Reserve(loner), FailsWith(kInvalidArgument, "declares no gang"));
  EXPECT_THAT(api().Release({}), FailsWith(kInvalidArgument, "target"));
  EXPECT_THAT(Bind("p", ""), FailsWith(kInvalidArgument, "node"));
  EXPECT_THAT(Bind("p", "n9"), FailsWith(kFailedPrecondition, "no node \"n9\""));
  EXPECT_THAT(Bind("p", "n1"), FailsWith(kFailedPrecondition, "no room is held"));
}

TEST_F(ApiTest, AMalformedRequestIsAnOutcomeAndNoError) {
  Apply(HamiNode("n1"));
  v1::ReserveRequest request;
  request.mutable_pod()->set_json(R"(spec: {containers: [{resources: {limits: {nvidia.com/gpumem: 4Gi}}}]})");
  request.mutable_filter_offer()->add_nodes("n1");
  const v1::ReserveResponse reply = Must(api().Reserve(request));
  EXPECT_EQ(reply.decision().outcome(), v1::OUTCOME_INVALID);
  EXPECT_THAT(reply.refused(0).reason(), HasSubstr("MiB"));
}

TEST_F(ApiTest, StoppingEndsAnIdleStream) {
  Apply(HamiNode("n1"));
  Add({{"p"}});
  Reserve("p");
  v1::WatchDecisionsRequest request;
  request.set_recent_count(1);
  std::jthread stopper;
  const absl::Status status = api().WatchDecisions(request, [&](const v1::WatchDecisionsResponse&) {
    stopper = std::jthread([this] { server_.reset(); });
    return true;
  });
  EXPECT_EQ(status, absl::UnavailableError("the server is stopping"));
}

}  // namespace
}  // namespace cardroom::server
