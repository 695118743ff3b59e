// Holds and bound pods whose devices come from claims, while the claims' events lag behind or go astray.
#include "test/core/support/claims.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "core/plan/validate_plan.h"
#include "test/core/support/scene.h"

namespace cardroom::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using P = PodBuilder;

DeviceSlice Gpus(const std::string& node, int count) {
  DeviceSlice slice = SliceOn(node);
  for (int i = 0; i < count; ++i) AddDevice(slice, absl::StrCat("gpu-", i), "gpu");
  return slice;
}

Node NodeWithoutCards(const std::string& name) {
  Node node = SharedNode(name, 0);
  node.gpus = {};
  return node;
}

// One GPU, which the claim of a holds. Each pod has a claim of its own name, unless it says otherwise.
class ClaimsTest : public Scene {
 protected:
  ClaimsTest() { Reset(); }

  void Reset() {
    cluster_ = Cluster();
    Add(NodeWithoutCards("n"), Gpus("n", 1), ClassOf("gpu"), a_, Given("a", {"a"}), p_, Unallocated("P"),
        Unallocated("other"));
  }

  static DeviceClaim Unallocated(const std::string& name) {
    return ClaimOf(name, {.requests = {{Exactly("gpu")}}});
  }
  static DeviceClaim Given(const std::string& name, std::vector<std::string> pods,
                           const std::string& device = "gpu-0", const std::string& node = "n") {
    return Allocated(Unallocated(name), node, {ResultFor("gpu", SliceOn(node), device)}, std::move(pods));
  }

  // As the controller does after a pod has gone.
  void RemoveA() {
    cluster_.RemovePod("ns", "a", "a");
    Add(Unallocated("a"));
  }

  std::vector<std::string> Due() {
    cluster_.Publish(now_);
    std::vector<std::string> names;
    for (const Claim& claim : DueEvictions(cluster_)) names.push_back(claim.victim.pod->name);
    return names;
  }

  std::string PlanOfOther(int32_t priority) { return Plan(P("other", priority).Claiming("other")); }

  P a_ = P("a", 10).On("n").Claiming("a");
  P p_ = P("P", 100).Claiming("P");
};

TEST_F(ClaimsTest, AHoldWaitsUntilTheVictimsClaimHasLostItsAllocation) {
  Reserve(p_);
  EXPECT_THAT(Due(), ElementsAre("a"));
  Add(a_.Terminating());
  EXPECT_EQ(HoldOf("P"), "waiting");
  cluster_.RemovePod("ns", "a", "a");
  EXPECT_EQ(HoldOf("P"), "waiting");
  EXPECT_EQ(cluster_.BeginBind("P", "n", now_).status().code(), absl::StatusCode::kFailedPrecondition);
  now_ += absl::Seconds(30);
  EXPECT_EQ(HoldOf("P"), "waiting") << "a slow controller is waited for";
  Add(Unallocated("a"));
  EXPECT_EQ(HoldOf("P"), "ready");
  EXPECT_EQ(PlanOfOther(10), "UNSCHEDULABLE");
  const absl::StatusOr<Placement> placement = cluster_.BeginBind("P", "n", now_);
  ASSERT_TRUE(placement.ok());
  EXPECT_THAT(placement->claims, ElementsAre(ClaimGrant{"ref0", "P", "claim-P", Given("P", {}).devices}));
}

TEST_F(ClaimsTest, AHoldWaitsForAPodWhoseClaimIsSeenFreedFirst) {
  Reserve(p_);
  Add(a_.Terminating());
  cluster_.Publish(now_);
  Add(Unallocated("a"));
  EXPECT_EQ(HoldOf("P"), "waiting");
  cluster_.RemovePod("ns", "a", "a");
  EXPECT_EQ(HoldOf("P"), "ready");
}

TEST_F(ClaimsTest, ADeviceIsFreedOnlyWithTheLastPodOfItsClaim) {
  Add(P("b", 20).On("n").Claiming("a"), Given("a", {"a", "b"}));
  EXPECT_EQ(PlanOfOther(20), "UNSCHEDULABLE");
  const ReservationPtr reservation = Reserve(p_);
  EXPECT_THAT(Due(), ElementsAre("a", "b"));
  EXPECT_EQ(reservation->plan->cost.share, 1000);
  cluster_.RemovePod("ns", "a", "a");
  Add(Given("a", {"b"}));
  EXPECT_EQ(HoldOf("P"), "waiting");
  cluster_.RemovePod("ns", "b", "b");
  Add(Unallocated("a"));
  EXPECT_EQ(HoldOf("P"), "ready");
}

TEST_F(ClaimsTest, AClaimThatNobodyDeallocatesIsNotWaitedForForever) {
  cluster_.RemovePod("ns", "a", "a");
  EXPECT_EQ(Plan(p_), "WAIT n:gpu-0");
  now_ += absl::Minutes(10);
  EXPECT_EQ(Plan(p_), "UNSCHEDULABLE");
  Add(Unallocated("a"));
  EXPECT_EQ(Plan(p_), "PLACE n:gpu-0");
}

TEST_F(ClaimsTest, APodSeenBoundBeforeItsClaimsEventKeepsItsDevices) {
  RemoveA();
  Reserve(p_);
  ASSERT_TRUE(cluster_.BeginBind("P", "n", now_).ok());
  Add(p_.On("n"));
  EXPECT_EQ(HoldOf("P"), "none");
  EXPECT_EQ(PlanOfOther(10), "UNSCHEDULABLE");
  Add(p_.App("relabelled"));
  EXPECT_EQ(PlanOfOther(500), "PREEMPT n:gpu-0 victims P");
  Add(Given("P", {"P"}));
  EXPECT_EQ(Ask(P("other", 500).Claiming("other")).cost.share, 1000) << "the device counts once";
}

TEST_F(ClaimsTest, AHoldOutlivesTheWritingOfItsOwnClaim) {
  RemoveA();
  Reserve(p_);
  ASSERT_TRUE(cluster_.BeginBind("P", "n", now_).ok());
  Add(Given("P", {"P"}));
  EXPECT_EQ(HoldOf("P"), "ready");
  cluster_.AbortBind("P");
  EXPECT_EQ(HoldOf("P"), "ready") << "the Binding failed, and may be tried again";
  cluster_.Release(cluster_.ledger().FindByPod("P")->id, "");
  EXPECT_EQ(Plan(p_), "PLACE n:gpu-0");
  EXPECT_EQ(PlanOfOther(500), "UNSCHEDULABLE") << "no eviction frees the claim of a pod that is not bound";
}

TEST_F(ClaimsTest, AClaimDeletedUnderARunningPodKeepsItsDevices) {
  cluster_.Publish(now_);
  cluster_.Remove(Unallocated("a"));
  EXPECT_EQ(Plan(p_), "PREEMPT n:gpu-0 victims a");
  Add(a_.App("relabelled"), Unallocated("a"));
  EXPECT_EQ(PlanOfOther(10), "UNSCHEDULABLE");
  cluster_.RemovePod("ns", "a", "a");
  EXPECT_EQ(Plan(p_), "PLACE n:gpu-0");
}

TEST_F(ClaimsTest, AForceDeletedPodsRemnantKeepsItsDevicesAfterItsClaimIsFreed) {
  Reserve(p_);
  cluster_.Publish(now_);
  const PodPtr removed = cluster_.store().FindPod("ns", "a");
  cluster_.RemovePod("ns", "a", "a");
  cluster_.AddRemnant(*removed, now_ + absl::Seconds(30));
  EXPECT_EQ(HoldOf("P"), "waiting");
  Add(Unallocated("a"));
  now_ += absl::Seconds(29);
  EXPECT_EQ(HoldOf("P"), "waiting");
  now_ += absl::Seconds(1);
  EXPECT_EQ(HoldOf("P"), "ready");
}

TEST_F(ClaimsTest, ASecondPodJoinsAClaimThatOnlyAHoldHasAndIsNotReadyBeforeIt) {
  Reserve(p_);
  Add(NodeWithoutCards("free"), Gpus("free", 1));
  const P second = P("Q", 100).Claiming("P");
  Add(second);
  EXPECT_EQ(Plan(second), "WAIT n:gpu-0");
  Reserve(second);
  EXPECT_THAT(Due(), ElementsAre("a"));
  cluster_.RemovePod("ns", "a", "a");
  EXPECT_EQ(HoldOf("Q"), "waiting");
  Add(Unallocated("a"));
  EXPECT_EQ(HoldOf("P"), "ready");
  EXPECT_EQ(HoldOf("Q"), "ready");
  cluster_.RemovePod("ns", "P", "P");
  cluster_.RemoveNode("free");
  EXPECT_EQ(HoldOf("Q"), "ready");
  EXPECT_EQ(PlanOfOther(10), "UNSCHEDULABLE") << "the second hold keeps the device by itself";
}

TEST_F(ClaimsTest, NobodyOfLowerPriorityJoinsAClaimWhoseDeviceIsHeld) {
  Reserve(p_);
  EXPECT_EQ(Plan(P("joiner", 10).Claiming("a")), "UNSCHEDULABLE");
}

TEST_F(ClaimsTest, AHigherPodTakesAHeldDeviceOver) {
  Reserve(p_);
  EXPECT_EQ(PlanOfOther(100), "UNSCHEDULABLE");
  Reserve(P("other", 200).Claiming("other"));
  EXPECT_EQ(HoldOf("P"), "none");
  EXPECT_EQ(HoldOf("other"), "waiting");
  EXPECT_THAT(Due(), ElementsAre("a"));
}

TEST_F(ClaimsTest, AHoldEndsAndSparesItsVictimsWhenItsDeviceOrItsClaimIsLost) {
  const auto changed = [&](const std::function<void(DeviceSlice&)>& edit) {
    return [=, this] {
      DeviceSlice slice = Gpus("n", 1);
      edit(slice);
      Add(slice);
    };
  };
  DeviceClaim recreated = Unallocated("P");
  recreated.uid = "recreated";
  const std::map<std::string, std::function<void()>> mishaps = {
      {"tainted", changed([](DeviceSlice& slice) { slice.devices[0].taints = {{.key = "hot"}}; })},
      {"tainted by a rule", [&] { Add(DeviceTaintRule{.name = "r", .device = "gpu-0", .taint = {"hot"}}); }},
      {"renamed", changed([](DeviceSlice& slice) { slice.devices[0].name = "gpu-1"; })},
      {"of another type", changed([](DeviceSlice& slice) { SetAttribute(slice.devices[0], "type", false); })},
      {"superseded", changed([](DeviceSlice& slice) { slice = {"newer", slice.driver, "n", 2, 1, "n"}; })},
      {"unpublished", [&] { cluster_.Remove(Gpus("n", 1)); }},
      {"taken", [&] { Add(P("other", 0).On("n").Claiming("other"), Given("other", {"other"})); }},
      {"joined",
       [&] {
         Add(P("joiner", 500).On("n").Claiming("a"), Given("a", {"a", "joiner"}));
       }},
      {"claim deleted", [&] { cluster_.Remove(Unallocated("P")); }},
      {"claim recreated", [&] { Add(recreated); }},
      {"claim allocated elsewhere",
       [&] { Add(NodeWithoutCards("m"), Gpus("m", 1), Given("P", {}, "gpu-0", "m")); }},
  };
  for (const auto& [name, mishap] : mishaps) {
    Reset();
    Reserve(p_);
    ASSERT_EQ(HoldOf("P"), "waiting");
    mishap();
    EXPECT_EQ(HoldOf("P"), "none") << name;
    EXPECT_THAT(Due(), IsEmpty()) << name;
  }
}

TEST_F(ClaimsTest, AReadyHoldEndsWhenAnotherSchedulerTakesItsDevice) {
  RemoveA();
  Reserve(p_);
  ASSERT_EQ(HoldOf("P"), "ready");
  Add(P("other", 0).Claiming("other"), Given("other", {"other"}));
  EXPECT_EQ(HoldOf("P"), "none");
}

TEST_F(ClaimsTest, AHoldOutlivesChangesToOtherDevices) {
  Reserve(p_);
  DeviceSlice slice = SliceOn("n");
  slice.generation = 2;
  AddDevice(slice, "added", "gpu").taints = {{.key = "hot"}};
  AddDevice(slice, "gpu-0", "gpu");
  Add(slice, DeviceTaintRule{.name = "r", .pool = "m", .taint = {"hot"}});
  EXPECT_EQ(HoldOf("P"), "waiting");
  RemoveA();
  EXPECT_EQ(HoldOf("P"), "ready");
}

TEST_F(ClaimsTest, AStoredHoldWithClaimsIsCheckedWhenItIsTakenUp) {
  const Reservation stored = *Reserve(p_);
  const auto restore = [&](const std::function<void(std::vector<ClaimGrant>&)>& change) {
    Reset();
    cardroom::Plan plan = *stored.plan;
    change(plan.placements.front().claims);
    Reservation edited = stored;
    edited.holds.clear();
    edited.plan = std::make_shared<const cardroom::Plan>(std::move(plan));
    return RestoreReservation(edited, now_, cluster_).ok();
  };
  EXPECT_TRUE(restore([](auto&) {}));
  EXPECT_THAT(Due(), ElementsAre("a"));
  EXPECT_EQ(cluster_.ledger().FindByPod("P")->Find("P")->placement.claims, stored.holds[0].placement.claims);
  EXPECT_TRUE(restore([&](auto&) { cluster_.RemovePod("ns", "a"); }));
  EXPECT_EQ(HoldOf("P"), "waiting");
  EXPECT_TRUE(restore([&](auto&) { RemoveA(); }));
  EXPECT_EQ(HoldOf("P"), "ready");
  EXPECT_TRUE(restore([&](auto&) {
    RemoveA();
    Add(Given("P", {"P"}));
  })) << "the earlier process had written the claim";
  EXPECT_EQ(HoldOf("P"), "ready");

  EXPECT_FALSE(restore([&](auto&) { Add(P("b", 500).On("n").Claiming("a"), Given("a", {"a", "b"})); }));
  EXPECT_FALSE(restore([&](auto&) { Add(DeviceTaintRule{.name = "r", .taint = {"hot"}}); }));
  EXPECT_FALSE(restore([&](auto&) { cluster_.Remove(Unallocated("P")); }));
  EXPECT_FALSE(restore([](auto& grants) { grants.clear(); }));
  EXPECT_FALSE(restore([](auto& grants) { grants[0].devices.clear(); }));
  EXPECT_FALSE(restore([](auto& grants) { grants[0].devices[0].device = "unknown"; }));
  EXPECT_FALSE(restore([](auto& grants) { grants[0].devices[0].request = "unknown"; }));
  EXPECT_THAT(Due(), IsEmpty());

  // A record only names the devices. The rest follows from the claim.
  const auto mends = [&](const std::function<void(std::vector<ClaimGrant>&)>& change) {
    return restore(change) &&
           cluster_.ledger().FindByPod("P")->Find("P")->placement.claims == stored.holds[0].placement.claims;
  };
  EXPECT_TRUE(mends([](auto& grants) { grants[0].uid = "earlier"; }));
  EXPECT_TRUE(mends([](auto& grants) { grants[0].devices[0].admin = true; }));
  EXPECT_TRUE(mends([](auto& grants) { grants[0].devices[0].shared = true; }));
  EXPECT_TRUE(mends([&](auto& grants) {
    Add(Gpus("n", 2));
    grants[0].devices.push_back(ResultFor("gpu", SliceOn("n"), "gpu-1"));
  }));
}

TEST_F(ClaimsTest, ACommitIsRefusedIfAClaimOrADeviceHasChanged) {
  Add(NodeWithoutCards("m"), Gpus("m", 1), P("b", 500).On("m").Claiming("b"),
      Given("b", {"b"}, "gpu-0", "m"));
  const Request request = RequestFor(p_);
  const Decision decision = Decide(request);
  const auto commit_after = [&](const std::function<void(Cluster&)>& change) {
    Cluster copy = cluster_;
    change(copy);
    return copy.Commit(request, decision, now_).status().code();
  };
  const auto applying = [](const DeviceObject& object) { return [=](Cluster& copy) { copy.Apply(object); }; };
  DeviceClaim recreated = Unallocated("P");
  recreated.uid = "recreated";
  DeviceClaim deleting = Unallocated("P");
  deleting.deleting = true;
  DeviceClaim fixed = Given("a", {"a"});
  fixed.other_consumers = true;

  EXPECT_EQ(commit_after(applying(Unallocated("unrelated"))), absl::StatusCode::kOk);
  EXPECT_EQ(commit_after(applying(Given("P", {}, "gpu-0", "m"))), absl::StatusCode::kAborted);
  EXPECT_EQ(commit_after(applying(recreated)), absl::StatusCode::kAborted);
  EXPECT_EQ(commit_after(applying(deleting)), absl::StatusCode::kAborted);
  EXPECT_EQ(commit_after([](Cluster& copy) { copy.Remove(Unallocated("P")); }), absl::StatusCode::kAborted);
  EXPECT_EQ(commit_after(applying(fixed)), absl::StatusCode::kAborted);
  EXPECT_EQ(commit_after(applying(Gpus("n", 0))), absl::StatusCode::kAborted);
}

TEST_F(ClaimsTest, TwoPlansForOneClaimOnDifferentNodesAreNotBothCommitted) {
  Add(NodeWithoutCards("m"), Gpus("m", 1));
  Request request = RequestFor(P("Q", 100).Claiming("P"));
  request.members[0].ruled_out = {"m"};
  const Decision decision = Decide(request);
  ASSERT_EQ(Summary(decision), "PREEMPT n:gpu-0 victims a");
  ASSERT_EQ(Reserve(p_)->holds[0].placement.node, "m");
  EXPECT_EQ(cluster_.Commit(request, decision, now_).status().code(), absl::StatusCode::kAborted);
}

TEST_F(ClaimsTest, NobodyIsEvictedForARequestThatMatchesADeviceWhichIsNotServed) {
  DeviceSlice slice = Gpus("n", 2);
  slice.devices[1].unserved = "has binding conditions";
  Add(slice);
  EXPECT_EQ(Plan(p_), "UNSCHEDULABLE");
  EXPECT_THAT(Ask(p_).reason(), ::testing::HasSubstr("has binding conditions"));
  RemoveA();
  EXPECT_EQ(Plan(p_), "PLACE n:gpu-0");
}

TEST_F(ClaimsTest, ASelectorErrorOnAnyAllowedNodeFailsThePod) {
  RemoveA();
  DeviceSlice described = Gpus("n", 1);
  SetAttribute(described.devices[0], "index", int64_t{0});
  DeviceAlternative first = Exactly("gpu");
  first.selectors = {AttributeIs("index", int64_t{0})};
  Node other = NodeWithoutCards("m");
  Add(described, other, Gpus("m", 1), ClaimOf("P", {.requests = {{first}}}));
  EXPECT_FALSE(Ask(p_).has_plan());
  EXPECT_THAT(Ask(p_).reason(), ::testing::HasSubstr("no such key: index"));
  other.taints = {{.key = "reserved"}};
  Add(other);
  EXPECT_EQ(Plan(p_), "PLACE n:gpu-0");
}

TEST_F(ClaimsTest, AHoldOutlivesTheClaimThatACutShortBindMadeForExtendedResources) {
  RemoveA();
  const Pod pod = P("P", 100).WithPending([](PendingSpec& pending) {
    pending.extended_uses = {{.resource = "deviceclass.resource.kubernetes.io/gpu", .count = 1}};
  });
  DeviceClaim left =
      Allocated(Unallocated("left"), "n", {ResultFor("container-0-request-0", SliceOn("n"), "gpu-0")}, {"P"});
  left.extended = true;
  left.owner = "P";
  Add(pod, left);
  ASSERT_EQ(Reserve(pod)->holds.front().placement.claims.front().claim, "left");
  cluster_.Remove(left);
  EXPECT_EQ(HoldOf("P"), "ready");
  EXPECT_EQ(PlanOfOther(10), "UNSCHEDULABLE");
}

TEST_F(ClaimsTest, AClaimHasAtMost32Devices) {
  RemoveA();
  DeviceAlternative all = Exactly("gpu");
  all.all = true;
  Add(Gpus("n", 32), ClaimOf("P", {.requests = {{all}}}));
  EXPECT_EQ(Ask(p_).outcome, Outcome::kPlace);
  Add(Gpus("n", 33));
  EXPECT_EQ(Ask(p_).outcome, Outcome::kUnschedulable);
}

}  // namespace
}  // namespace cardroom::testing
