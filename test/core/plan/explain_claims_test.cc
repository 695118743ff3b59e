// What Explain says of a pod whose claims do not fit.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "core/plan/explain.h"
#include "test/core/support/claims.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int64_t kOneGi = int64_t{1000} << 30;

// The node a has only a NIC, b has one card of 24Gi, and c has four of 40Gi.
class ExplainClaimsTest : public Scene {
 protected:
  ExplainClaimsTest() {
    for (const char* name : {"a", "b", "c"}) {
      Node node = SharedNode(name, 0);
      node.gpus = {};
      Add(node);
    }
    DeviceSlice nics = SliceOn("a", kNicDriver);
    AddDevice(nics, "nic-0", "nic");
    Add(nics, Cards("b", 1, 24), Cards("c", 4, 40), ClassOf("gpu"));
  }

  static DeviceSlice Cards(const std::string& node, int count, int gi) {
    DeviceSlice slice = SliceOn(node);
    for (int i = 0; i < count; ++i) {
      PublishedDevice& card = AddDevice(slice, absl::StrCat("gpu-", i), "gpu");
      SetAttribute(card, "model", std::string("A100"));
      AddCapacity(card, "memory", gi * kOneGi);
    }
    return slice;
  }
  static DeviceAlternative CardWith(const std::string& capacity, int64_t amount) {
    DeviceAlternative card = Exactly("gpu");
    card.capacity = {{capacity, amount}};
    return card;
  }

  Explanation ExplainClaim(DeviceClaimSpec spec) {
    Add(ClaimOf("P", std::move(spec)));
    return Explain(RequestFor(PodBuilder("P", 100).Claiming("P")), 0);
  }
  std::string MissOf(DeviceClaimSpec spec) {
    const std::optional<NearestMiss> miss = ExplainClaim(std::move(spec)).nearest_miss;
    return miss ? absl::StrCat(miss->node, ": ", miss->text) : "none";
  }
  std::string MissOf(DeviceAlternative request) { return MissOf({.requests = {{std::move(request)}}}); }
};

TEST_F(ExplainClaimsTest, TheNearestMissIsTheNodeWithTheMostDevices) {
  EXPECT_EQ(MissOf(Exactly("gpu", 8)),
            "c: request gpu of its claim ref0 needs 8 devices, and the node has 4 that would do");
}

TEST_F(ExplainClaimsTest, TheCheckThatTheClosestDeviceFailsIsNamed) {
  EXPECT_THAT(MissOf(CardWith("memory", 80 * kOneGi)), EndsWith("the closest has 40Gi of memory, not 80Gi"));
  EXPECT_THAT(MissOf(CardWith("mem", kOneGi)), EndsWith("the closest has no capacity named mem"));
  DeviceAlternative other = Exactly("gpu");
  other.selectors = {AttributeIs("model", std::string("H100"))};
  EXPECT_THAT(MissOf(other), EndsWith("does not pass the selector " + other.selectors.front()->expression()));
  EXPECT_THAT(
      MissOf({.requests = {{Exactly("gpu", 2)}}, .constraints = {{.domain = kCommonDomain, .name = "rack"}}}),
      EndsWith("the closest lacks the attribute resource.kubernetes.io/rack of a constraint"));
  DeviceSlice tainted = Cards("c", 4, 40);
  tainted.devices.back().taints = {{.key = "hot", .effect = TaintEffect::kNoSchedule}};
  Add(tainted);
  EXPECT_THAT(MissOf(Exactly("gpu", 4)),
              EndsWith("3 that would do; another has the taint hot, which the claim does not tolerate"));
}

TEST_F(ExplainClaimsTest, TheCapacityThatIsShortIsNamedEvenIfTheClaimDoesNotNameIt) {
  DeviceSlice shared = Cards("b", 1, 80);
  shared.devices.front().shareable = true;
  AddCapacity(shared.devices.front(), "cores", 100'000);
  AllocatedDevice share = ResultFor("gpu", shared, "gpu-0");
  share.shared = true;
  share.consumed = {{"cores", 10'000}, {"memory", kOneGi}};
  Add(shared, PodBuilder("v", 500).On("b").Claiming("v"),
      Allocated(ClaimOf("v", {.requests = {{Exactly("gpu")}}}), "b", {share}, {"v"}));
  EXPECT_THAT(
      MissOf(CardWith("memory", 60 * kOneGi)),
      EndsWith("the roomiest has 90 of cores free, not 100, which a claim gets if it names no amount"));
}

TEST_F(ExplainClaimsTest, AClaimThatNoEvictionFreesIsNamed) {
  DeviceClaim stuck = Allocated(ClaimOf("v", {.requests = {{Exactly("gpu")}}}), "c",
                                {ResultFor("gpu", SliceOn("c"), "gpu-0")}, {"v"});
  stuck.finalizer = false;
  Add(PodBuilder("v", 10).On("c").Claiming("v"), stuck);
  const Explanation explanation = ExplainClaim({.requests = {{Exactly("gpu", 4)}}});
  ASSERT_EQ(explanation.protected_pods.size(), 1);
  EXPECT_THAT(explanation.protected_pods.front().reason,
              HasSubstr("no eviction frees the ResourceClaim ns/v"));
  EXPECT_THAT(MissOf(Exactly("gpu", 4)), HasSubstr("no eviction frees the ResourceClaim ns/v"));
}

TEST_F(ExplainClaimsTest, NoNodeIsBlamedForAClaimThatIsRefused) {
  DeviceAlternative typo = Exactly("gpu");
  typo.selectors = {AttributeIs("modle", std::string("A100"))};
  for (const auto& [request, code] : {std::pair(Exactly("pgu"), "CLAIM_MISSING"),
                                      {typo, "SELECTOR_FAILS"},
                                      {Exactly("gpu", 33), "CLAIM_UNUSABLE"}}) {
    const Explanation explanation = ExplainClaim({.requests = {{request}}});
    EXPECT_EQ(explanation.decision.reasons.front().code, code);
    EXPECT_THAT(explanation.groups, IsEmpty());
    EXPECT_FALSE(explanation.nearest_miss);
  }
}

TEST_F(ExplainClaimsTest, AMistypedClassInAResourcesNameIsNamed) {
  const Pod pod = PodBuilder("P", 100).WithPending([](PendingSpec& pending) {
    pending.extended_uses = {{.resource = "deviceclass.resource.kubernetes.io/pgu", .count = 1}};
  });
  EXPECT_THAT(Ask(pod).reasons.front().InWords(), HasSubstr("the DeviceClass pgu of its resource"));
}

TEST_F(ExplainClaimsTest, ANodeWhoseCardsGoByClaimsIsNotSaidToHaveNone) {
  const Explanation explanation = Explain(RequestFor(PodBuilder("P", 100).Wanting(1000)), 0);
  ASSERT_TRUE(explanation.nearest_miss);
  EXPECT_THAT(explanation.nearest_miss.value_or(NearestMiss{}).text,
              HasSubstr("given out by resource claims"));
}

}  // namespace
}  // namespace cardroom::testing
