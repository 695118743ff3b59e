// Short ways to write a cluster down.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/cluster/cluster.h"

namespace cardroom::testing {

inline const absl::Time kNow = absl::FromUnixSeconds(1'800'000'000);

inline constexpr DialectTraits kSharedCards{
    .index = 2, .name = "hami", .resource_quota = true, .instances = true};

// A HAMi node whose cards g0, g1, ... have that many MiB and 10 slots. Everything else is ample.
Node SharedNode(std::string name, int cards, int64_t mib = 16000);
Node PlainNode(std::string name, int gpus);

// What a pod's kubelet counts it by: one for each card of each container.
inline constexpr char kCountResource[] = "nvidia.com/gpu";
// That of a pod with this request, as Kubernetes sums its containers up.
int64_t EffectiveCount(const GpuRequest& request);
// The shared node, with that much of kCountResource in its allocatable.
Node WithAllocatable(Node node, int64_t count);

// A pod in the namespace "ns", whose UID is its name.
class PodBuilder {
 public:
  PodBuilder(std::string name, int32_t priority);

  // Binds it. It has run for an hour.
  PodBuilder& On(std::string node);
  PodBuilder& Holding(int card, int64_t mib, int32_t cores = 0);
  PodBuilder& HoldingWhole(int gpus);    // With no record, as under a plain plugin.
  PodBuilder& AfterInitWith(int cards);  // Its init container had that many, and has ended.
  PodBuilder& Terminating(absl::Duration in = absl::Seconds(30));

  // Adds a GPU container to a pending pod.
  PodBuilder& Wanting(int64_t mib, int32_t cores = 0, int32_t cards = 1,
                      ContainerKind kind = ContainerKind::kApp);
  PodBuilder& WantingWhole(int gpus);  // From HAMi or from a plain plugin.

  PodBuilder& Claiming(const std::string& claim);  // Names a ResourceClaim, bound or not.

  PodBuilder& Cpus(int64_t cpus);
  PodBuilder& App(const std::string& app);
  PodBuilder& InGang(const std::string& gang, const std::string& role = "");
  PodBuilder& InTeam(const std::string& team);
  PodBuilder& InJob(const std::string& job, bool essential);
  PodBuilder& With(const std::function<void(Pod&)>& edit);
  PodBuilder& WithPending(const std::function<void(PendingSpec&)>& edit);
  PodBuilder& Requesting(const std::function<void(GpuRequest&)>& edit);

  Pod Build() const;
  operator Pod() const { return Build(); }  // NOLINT(google-explicit-constructor)

 private:
  Pod pod_;
  PendingSpec pending_;
};

inline constexpr char kHost[] = "kubernetes.io/hostname";

// The pods of that app in the namespace "ns".
PodTerm Term(const std::string& app, const std::string& topology_key, int32_t weight = 0);
Selector AppIs(const std::string& app);
Budget BudgetFor(const std::string& app, int32_t allowed);

// A team with these thousandths of NVIDIA's cards, and the pods of the namespace of its name.
TeamQuota TeamOf(const std::string& name, int64_t min, std::optional<int64_t> max = std::nullopt,
                 const std::string& parent = "");

// Plain objects, to be read by the engine and by the brute force alike.
struct World {
  Settings settings;
  std::vector<Node> nodes;
  std::vector<Pod> pods;
  std::vector<Budget> budgets;
  std::vector<GangSpec> gangs;
  std::vector<PreemptionPolicy> policies;
  std::vector<Quota> quotas;
  std::vector<Queue> queues;
  std::vector<ElasticQuota> elastic_quotas;
  std::vector<TeamQuota> teams;  // A pod names its team in Pod::elastic_quota.
  std::vector<RuleObject> rule_objects;
  std::vector<DeviceSlice> slices;
  std::vector<DeviceTaintRule> taint_rules;
  std::vector<DeviceClass> device_classes;
  std::vector<DeviceClaim> device_claims;

  Cluster Load() const;
  // The same objects in a random order, published now and then, and among others that come and go.
  Cluster LoadShuffled(uint64_t seed) const;
};

// The pod as it is once bound as placed.
Pod Bound(const Placement& placement);

// Such as "PREEMPT n1:g0 victims a b", or "PLACE n1:g0 n2:g1,g2" for a gang.
std::string Summary(const Decision& decision);

// The evictions that are still to be made.
std::vector<Claim> DueEvictions(const Cluster& cluster);

}  // namespace cardroom::testing
