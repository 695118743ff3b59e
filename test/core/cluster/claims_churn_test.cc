// Pods with claims arrive, reserve, evict, bind, give up and exit in a random order. The test plays the API
// server and the controller, and the events of claims come late.
#include <gtest/gtest.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "core/plan/planner.h"
#include "test/core/support/brute_force_claims.h"
#include "test/core/support/claims.h"
#include "test/core/support/random_claims.h"

namespace cardroom::testing {
namespace {

class ClaimChurn {
 public:
  explicit ClaimChurn(int seed) : dice_(seed), world_(RandomWorld(dice_)) {
    world_.pods.push_back(RandomPending(dice_, "model", 100));
    UseClaims(dice_, world_);
    cluster_ = world_.Load();
  }

  void Step() {
    now_ += absl::Seconds(dice_.Between(0, 10));
    cluster_.Publish(now_);
    const int roll = dice_.Between(0, 11);
    if (roll < 3) Arrive();
    if (roll == 3 || roll == 4) Evict();
    if (roll == 5 || roll == 6) Exit();
    if (roll == 7 || roll == 8) FreeClaims();
    if (roll > 8) BindOrRelease();
    for (const std::string& name : std::set(unseen_)) {
      if (dice_.Percent(50)) Deliver(name);
    }
  }

  const World& world() const { return world_; }
  int bound_after_evicting() const { return bound_after_evicting_; }

 private:
  DeviceClaim& ClaimNamed(const std::string& name) {
    return *std::ranges::find(world_.device_claims, name, &DeviceClaim::name);
  }

  void Deliver(const std::string& claim) {
    if (unseen_.erase(claim) > 0) cluster_.Apply(ClaimNamed(claim));
  }

  void Arrive() {
    const size_t known = world_.device_claims.size();
    Pod pod = RandomRival(dice_, world_, absl::StrCat("p", ++arrived_));
    pod.priority = dice_.Between(5, 120);
    for (size_t i = known; i < world_.device_claims.size(); ++i) cluster_.Apply(world_.device_claims[i]);
    cluster_.Apply(pod);
    const Request request = cluster_.RequestFor(cluster_.store().FindPod(pod.ns, pod.name), now_);
    const Decision decision = Decide(request);
    if (!decision.has_plan()) return;
    EXPECT_EQ(cluster_.Commit(request, decision, now_).status(), absl::OkStatus()) << Summary(decision);
  }

  void Evict() {
    for (const Claim& claim : DueEvictions(cluster_)) {
      if (!dice_.Percent(70) || !cluster_.MarkEvicted(claim.victim.pod->uid)) continue;
      Pod& pod = *std::ranges::find(world_.pods, claim.victim.pod->uid, &Pod::uid);
      pod.deadline = now_ + pod.grace_period;
      cluster_.Apply(pod);
    }
  }

  // No event is as late as a pod's whole life.
  void Exit() {
    std::erase_if(world_.pods, [&](const Pod& pod) {
      if (pod.node.empty() || !dice_.Percent(pod.deadline ? 70 : 4)) return false;
      for (const DeviceClaimRef& ref : pod.device_claims) Deliver(ref.claim);
      cluster_.RemovePod(pod.ns, pod.name, pod.uid);
      return true;
    });
  }

  void FreeClaims() {
    for (DeviceClaim& claim : world_.device_claims) {
      if (claim.pods.empty() || claim.other_consumers) continue;
      const std::vector<std::string> before = std::exchange(claim.pods, {});
      for (const Pod& pod : world_.pods) {
        const bool names = std::ranges::count(pod.device_claims, claim.name, &DeviceClaimRef::claim) > 0;
        if (std::ranges::count(before, pod.uid) > 0 || (names && !pod.node.empty()))
          claim.pods.push_back(pod.uid);
      }
      if (claim.pods == before) continue;
      unseen_.insert(claim.name);
      if (!claim.pods.empty() || !claim.finalizer) continue;
      claim.allocated = claim.finalizer = false;
      claim.devices.clear();
      claim.nodes.clear();
    }
  }

  // A write fails if it rests on an old version of the claim.
  bool WriteClaims(const Placement& placement) {
    const auto is_unseen = [&](const ClaimGrant& grant) { return unseen_.contains(grant.claim); };
    if (std::ranges::any_of(placement.claims, is_unseen)) return false;
    for (const ClaimGrant& grant : placement.claims) {
      DeviceClaim& claim = ClaimNamed(grant.claim);
      if (!claim.allocated) claim = Allocated(claim, placement.node, grant.devices, {});
      EXPECT_EQ(claim.devices, grant.devices) << claim.name;
      EXPECT_EQ(claim.devices.front().pool, placement.node) << claim.name;
      claim.pods.push_back(placement.pod->uid);
      unseen_.insert(claim.name);
    }
    return true;
  }

  void BindOrRelease() {
    for (const auto& [id, reservation] : std::map(cluster_.ledger().reservations())) {
      const Placement& held = reservation->holds.front().placement;
      if (dice_.Percent(8)) cluster_.Release(id, "given up");
      cluster_.Publish(now_);
      const absl::StatusOr<Placement> placement = cluster_.BeginBind(held.pod->uid, held.node, now_);
      if (!placement.ok() || dice_.Percent(20)) continue;
      if (!WriteClaims(*placement)) {
        cluster_.AbortBind(held.pod->uid);
        continue;
      }
      Pod& pod = world_.pods.emplace_back(Bound(*placement));
      pod.granted = {};  // A watch knows nothing of it.
      cluster_.Apply(pod);
      bound_after_evicting_ += int{!reservation->plan->victims.empty()};
    }
  }

  Dice dice_;
  World world_;
  Cluster cluster_;
  std::set<std::string> unseen_;  // The claims whose latest version the cluster lacks.
  absl::Time now_ = kNow;
  int arrived_ = 0;
  int bound_after_evicting_ = 0;
};

TEST(ClaimChurnTest, NoDeviceIsEverOverCommitted) {
  int bound = 0;
  for (int seed = 0; seed < Seeds() / 5 && !HasFailure(); ++seed) {
    ClaimChurn churn(seed);
    for (int step = 0; step < 100 && !HasFailure(); ++step) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", step ", step));
      churn.Step();
      EXPECT_EQ(OverCommittedDevice(churn.world()), "");
    }
    bound += churn.bound_after_evicting();
  }
  EXPECT_GT(bound, Seeds() / 20);
}

}  // namespace
}  // namespace cardroom::testing
