// The engine's dealings with a watched cluster and with other threads, which a call from outside cannot
// stage.
#include "server/engine/engine.h"

#include "adapters/kube/apply.h"
#include "server/engine/waiting_line.h"
#include "server/extender/offers.h"
#include "test/server/support/fixture.h"

namespace cardroom::server {
namespace {

using enum absl::StatusCode;
using testing::HasSubstr;

// One node, whose card the pod "a" has at priority 10. The API server also has pods that no watch has shown.
class EngineTest : public testing::Test, public WatchedCluster {
 protected:
  EngineTest() {
    Put(HamiNode("n1") + PodText{"a", 16000, 10, "n1"}.Json());
    engine_.Watch(*this);
  }

  void Put(const std::string& text) {
    for (kube::Conversion& object : Must(engine_.converter().ConvertText(text))) {
      EXPECT_TRUE(kube::Apply(std::move(object.value), ChangeLock(engine_.guarded())->cluster()).ok());
    }
  }

  PodPtr Convert(const PodText& pod) {
    return std::make_shared<const Pod>(std::get<Pod>(Must(engine_.converter().ConvertPod(pod.Json())).value));
  }

  Answer Ask(const PodText& pod) {
    const Offer offer{.nodes = std::make_shared<const Names>(Names{"n1"})};
    return Must(ReserveForScheduler(engine_, {.pod = Convert(pod), .by_scheduler = true}, offer));
  }

  bool Holds(const std::string& pod) { return engine_.guarded().FindReservation("uid-" + pod) != nullptr; }

  Health health() const override { return health_; }
  std::vector<WatchHealth> watches() const override { return {}; }
  absl::Status Bind(const BindOrder& /*order*/) override { return absl::UnimplementedError(""); }
  absl::Status Annotate(const Pod& /*pod*/, const kube::Record& /*record*/) override {
    return absl::UnimplementedError("");
  }
  absl::Status Unannotate(const Pod& pod, const kube::Record& record) override {
    return Annotate(pod, record);
  }
  absl::StatusOr<PodPtr> FetchPod(const std::string& /*ns*/, const std::string& name) override {
    if (name == "unseen") return Convert({name, 16000, 5});
    return absl::NotFoundError("");
  }

  Health health_;
  Engine engine_{{}, *dialects::MakeConverter()};
};

TEST_F(EngineTest, TheClusterHasTheLastWordOnAPod) {
  Put(PodText{"seen", 16000, 7}.Json());
  EXPECT_EQ(Must(engine_.ResolveTrusted({Convert({"seen", 16000, 1000})}))->priority, 7);
  EXPECT_EQ(Must(engine_.ResolveTrusted({Convert({"unseen", 16000, 1000})}))->priority, 5);
  EXPECT_THAT(engine_.ResolveTrusted({Convert({"made-up", 16000, 1000})}), FailsWith(kNotFound, "made-up"));
  EXPECT_EQ(engine_.Apply({}).code(), kFailedPrecondition);
  EXPECT_EQ(engine_.Delete({}).code(), kFailedPrecondition);
}

TEST_F(EngineTest, NobodyIsEvictedOnADoubtfulPictureAndThePodIsNotForgotten) {
  const PodText p{"p", 16000, 100};
  Put(p.Json());
  health_.no_eviction = "the watch is interrupted";
  EXPECT_THAT(Ask(p).decision->reason(), HasSubstr("the watch is interrupted"));
  Revisit(engine_, {});
  EXPECT_FALSE(Holds("p"));
  health_ = {};
  Revisit(engine_, {});
  EXPECT_TRUE(Holds("p"));
}

TEST_F(EngineTest, RoomThatAppearsGoesToTheHighestOfThePodsThatWait) {
  for (const PodText& pod : {PodText{"first", 16000, 1}, {"high", 16000, 9}, {"last", 16000, 2}}) {
    Put(pod.Json());
    EXPECT_EQ(Ask(pod).reservation, nullptr);
  }
  ChangeLock(engine_.guarded())->cluster().RemovePod("default", "a");
  Revisit(engine_, {});
  EXPECT_TRUE(Holds("high"));
  EXPECT_EQ(engine_.Count().reservations, 1);
}

TEST_F(EngineTest, TheRoomOfADroppedPlanGoesByPriorityAndNotToWhoeverAsksFirst) {
  const PodText p{"p", 16000, 100};
  const PodText waiting{"waiting", 16000, 9};
  const PodText replacement{"replacement", 16000, 5};
  Put(p.Json() + waiting.Json() + replacement.Json());
  const ReservationId plan = Ask(p).reservation->id;
  EXPECT_EQ(Ask(waiting).reservation, nullptr);
  ChangeLock(engine_.guarded())->cluster().RemovePod("default", "a");
  engine_.Release({}, plan, "a card of its gang failed");
  EXPECT_EQ(Ask(replacement).reservation, nullptr);
  Revisit(engine_, {});
  EXPECT_EQ(engine_.Count().reservations, 0) << "the plan's own pod has not asked again";

  ChangeLock(engine_.guarded())->cluster().RemovePod("default", "p");
  EXPECT_EQ(Ask(replacement).reservation, nullptr);
  Revisit(engine_, {});
  EXPECT_TRUE(Holds("waiting"));
}

TEST_F(EngineTest, ASearchEndsWhenItsCallerHasGoneAndTheWaitingLineFinishesIt) {
  std::string text;
  for (int node = 0; node < 200; ++node) {
    const std::string name = "m" + std::to_string(node);
    text += HamiNode(name, 4);
    for (int i = 0; i < 16; ++i)
      text +=
          PodText{name + "-" + std::to_string(i), 3000 + (node * 37 + i * 101) % 900, 10, name, i / 4}.Json();
  }
  for (int i = 0; i < 32; ++i)
    text += PodText{.name = "g" + std::to_string(i), .mib = 9000, .priority = 100, .gang_of = 32}.Json();
  Put(text);
  const Question question{.pod = Must(engine_.Resolve({.ns = "default", .name = "g0"})),
                          .by_scheduler = true};
  const auto polls_if_gone_after = [&](int patience) {
    int polls = 0;
    engine_.SelectVictims(question, [&] { return ++polls > patience; });
    return polls;
  };
  EXPECT_LE(polls_if_gone_after(2), 5);
  const Offer offer{.nodes = std::make_shared<const Names>(Names{"n1"})};
  EXPECT_THAT(ReserveForScheduler(engine_, question, offer, [] { return true; }),
              FailsWith(kUnavailable, "cut short"));
  EXPECT_FALSE(Holds("g0"));
  EXPECT_GT(polls_if_gone_after(1'000'000), 10) << "nothing that was cut short may be remembered";
  Revisit(engine_, {});
  EXPECT_TRUE(Holds("g0"));
}

TEST_F(EngineTest, APodThatNoSchedulerHasAskedAboutIsWokenAndEvictsNobody) {
  Put(PodText{"p", 16000, 100}.Json() + PodText{"hopeless", 16000, 1}.Json());
  AdoptPending(engine_);
  Revisit(engine_, {});
  EXPECT_FALSE(Holds("p"));
  EXPECT_THAT(StateLock(engine_.guarded())->wakes, testing::ElementsAre(testing::Key("uid-p")));
}

TEST_F(EngineTest, APodWhoseBindsKeepFailingMayNotEvictForLongerEachTime) {
  const PodText p{"p", 16000, 100};
  Put(p.Json());
  for (int failures = 0; failures < 7; ++failures) NoteFailedBind(engine_, Convert(p), "n1");
  for (const int minutes : {2, 4, 8}) {
    const absl::Time before = absl::Now();
    NoteFailedBind(engine_, Convert(p), "n1");
    const Answer answer = Ask(p);
    EXPECT_THAT(answer.decision->reason(), HasSubstr("binding default/p keeps failing"));
    EXPECT_EQ(absl::ToInt64Minutes(answer.request.value_or(Request()).retry_at - before), minutes);
  }
}

TEST_F(EngineTest, APodIsWokenWhenTheReasonThatItsSchedulerShowsIsOutOfDate) {
  const PodText p{"p", 16000, 1};
  Put(p.Json());
  const auto wakes = [&] {
    Revisit(engine_, {});
    return std::exchange(StateLock(engine_.guarded())->wakes, {}).size();
  };
  Ask(p);
  Put(HamiNode("n2") + PodText{"b", 16000, 10, "n2"}.Json());
  EXPECT_EQ(wakes(), 0) << "only a count has changed";
  health_.no_eviction = "the watch is interrupted";
  EXPECT_EQ(wakes(), 1);
}

TEST_F(EngineTest, ARefusalInPreemptIsToldToThePodOnce) {
  const PodText p{"p", 16000, 1};
  Put(p.Json());
  const auto notices = [&] { return std::exchange(StateLock(engine_.guarded())->notices, {}).size(); };
  Ask(p);
  EXPECT_EQ(notices(), 0);
  const Offer offer{.phase = Offer::Phase::kPreempt, .nodes = std::make_shared<const Names>()};
  for (const size_t expected : {1, 0}) {
    Must(ReserveForScheduler(engine_, {.pod = Convert(p), .by_scheduler = true}, offer));
    EXPECT_EQ(notices(), expected);
  }
}

TEST_F(EngineTest, QuestionsAreAnsweredWhileASearchHasFrozenTheCluster) {
  const auto frozen = engine_.guarded().Freeze();
  std::jthread([&] {
    const PodPtr pod = Convert({"p", 16000, 100});
    EXPECT_EQ(JudgeNodes(engine_.BuildRequestForOne(pod)).at(0).cause, Cause::kCardMemory);
    EXPECT_EQ(engine_.SelectVictims({.pod = pod}).decision->outcome, Outcome::kPreempt);
  }).join();
}

}  // namespace
}  // namespace cardroom::server
