// Internal: the reading of each kind and of a pod's parts.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/kube/converter.h"
#include "adapters/kube/resource_names.h"
#include "adapters/kube/views.h"

namespace cardroom::kube {

inline constexpr std::string_view kElasticQuotaLabel = "quota.scheduling.koordinator.sh/name";

// What the readers share.
struct Context {
  bool IsGpuResource(std::string_view name) const { return names.RoleOf(name).any(); }
  const Dialect* Find(DialectId id, std::string_view family = {}) const;

  // Without the pod count, and with each amount cut to `most`.
  Resources ToResources(const Amounts& amounts, int64_t most) const;

  Options options;
  std::vector<std::shared_ptr<const Dialect>> dialects;
  ResourceNames names;
  bool for_requests = false;  // See Converter::ForRequests.
  bool with_replacements = false;
};

struct KindReader {
  Kind kind;
  std::function<Value(const Field& object, const Context& context)> read;
  decltype(read) read_other_version;  // If set, `read` is only for the version that `kind` has.
};

// For an object that rules refer to. Whatever `read` warns of becomes its `problem`.
template <typename T>
KindReader RuleObjectReader(Kind kind, void (*read)(const Field&, T&)) {
  kind.optional = true;
  return {std::move(kind), [read](const Field& object, const Context&) {
            T value{.name = object["metadata"]["name"].String()};
            value.problem = object.reader().FirstWarningOf([&] { read(object, value); }).value_or("");
            return RuleObject(std::move(value));
          }};
}

// Claims, volumes, and the objects of storage.k8s.io.
std::vector<KindReader> StorageKinds();
// Namespaces, and the objects that say what a rack is.
std::vector<KindReader> TopologyKinds();
// The objects of resource.k8s.io.
std::vector<KindReader> DeviceKinds();

// scheduler-plugins' ElasticQuota.
KindReader TeamKind();
// Koordinator's, which its dialect has read as `quota`.
TeamQuota ReadKoordinatorTeam(const Field& object, const ElasticQuota& quota, const Context& context);

Node ReadNode(const Field& object, const Context& context);
Pod ReadPod(const Field& object, const Context& context);
Budget ReadBudget(const Field& object);
PriorityClass ReadPriorityClass(const Field& object);
PreemptionPolicy ReadPreemptionPolicy(const Field& object);

// Sets `gpus`, `dialect_pinned` and `accepts_devices`.
void ReadNodeDevices(const NodeView& view, const Context& context, Node& node);
// What the node's plain device plugins advertise, whether or not a sharing plugin does too.
std::vector<CountedDevices> ReadCountedDevices(const NodeView& view, const Labels& labels,
                                               const Context& context);

// Sorts the cards, and empties an inventory that breaks core's limits, with a warning on `object`.
void Normalize(Inventory& inventory, const Field& object);

std::optional<TaintEffect> ReadTaintEffect(const Field& effect);
Toleration ReadToleration(const Field& field);
bool NeverPreempts(const Field& policy);

// Which nodes a pending pod accepts or prefers, and the constraints that only its scheduler checks.
void ReadPlacementRules(const PodView& view, const Pod& pod, const Context& context, PendingSpec& pending);
// Sets `affinity` and `spread`.
void ReadAffinityAndSpread(const PodView& view, const Pod& pod, PendingSpec& pending);
std::vector<PodTerm> ReadPodTerms(const PodView& view, const Pod& pod);  // For Pod::terms.
std::vector<ClaimUse> ReadClaims(const PodView& view, const Pod& pod);
std::vector<HostPort> ReadHostPorts(const PodView& view);

// Sets `claims_devices` and `extended_uses`, or else leaves the claims to the scheduler or refuses the pod.
// Call it after ReadGpuDemand.
void ReadClaimDemand(const PodView& view, const Pod& pod, const Context& context, PendingSpec& pending);
// For Pod::device_claims, once Pod::pending is set.
std::vector<DeviceClaimRef> ReadDeviceClaims(const PodView& view, const Pod& pod);
// A bound pod as if it did not ask for the extended resources that a claim gives it. Unset if there are none.
std::optional<PodView> WithoutClaimedResources(const PodView& view);

// The GPU resources that a pod asks for, and the dialects that own some or all of them, as in ResourceRole.
struct GpuNames {
  GpuNames(const PodView& view, const Context& context);

  struct Name {
    std::string_view name;
    ResourceRole role;
  };
  // The dialects of that family that own each of the names of which any of them owns one.
  uint64_t ReadersOf(std::string_view family, const Context& context) const;

  absl::InlinedVector<Name, 4> names;
  uint64_t owners = 0;
  absl::InlinedVector<std::string_view, 1> families;  // Of the owners.
};
// The pod's effective count of whole GPUs; at most one more than any node has.
int64_t WholeGpus(const PodView& view, const Context& context);

// Whether the pod asks for any GPU resource, readably or not.
bool NamesGpuResource(const PodView& view, const Context& context);
void ReadGpuDemand(const PodView& view, const Context& context, PendingSpec& pending);
// Sets `gpu` and `hand_off` of a bound pod.
void ReadGpuUse(const PodView& view, const Context& context, Pod& pod);
bool IsStopping(const PodView& view);  // For HandOff::stopping.

// Every spelling of a gang, on pods and in group objects. docs/gangs.md lists them.

// Five API groups have a kind named PodGroup, so the group is part of every key.
inline constexpr std::string_view kPluginsApi = "scheduling.x-k8s.io";
inline constexpr std::string_view kKoordinatorApi = "scheduling.sigs.k8s.io";
inline constexpr std::string_view kVolcanoApi = "scheduling.volcano.sh";
inline constexpr std::string_view kKaiApi = "scheduling.run.ai";
inline constexpr std::string_view kKubernetesApi = "scheduling.k8s.io";

inline constexpr std::string_view kKaiSubgroupLabel = "kai.scheduler/subgroup-name";

// "family/namespace/name", where the family is an API group or another word that no other spelling uses.
std::string GroupKey(std::string_view family, std::string_view ns, std::string_view name);

// What the keys of a Workload's pod groups start with.
std::string WorkloadPrefix(std::string_view ns, std::string_view name);

// Koordinator's gang groups and network topology, from the annotations of a PodGroup or a pod.
void ReadKoordinatorAnnotations(const Field& annotations, GangSpec& spec);

// PodGroup in its five API groups, Workload and CompositePodGroup.
std::vector<KindReader> GroupKinds();

// Each system's way to keep members within one domain. Each adds to `spec`.
void ReadKubernetesTopology(const Field& constraints, GangSpec& spec);
void ReadKoordinatorTopology(const Field& annotation, GangSpec& spec);
// `whom` says which members the rule binds.
void ReadVolcanoTopology(const Field& topology, GatherRule whom, GangSpec& spec);
void ReadKaiTopology(const Field& constraint, GatherRule whom, GangSpec& spec);
std::vector<GatherRule> ReadKueueTopology(const PodView& view);
// Why nobody is evicted for a pod whose slices Kueue gathers. Empty for any other.
std::string KueueSliceProblem(const PodView& view);

// The gang that the pod names. Of several spellings on one pod only one counts.
std::optional<Membership> ReadGang(const PodView& view, const Pod& pod, const Options& options);

// The pod's place in the first of `rules` whose labels it has.
std::optional<Membership> ReadVictimGroup(const PodView& view, const Pod& pod,
                                          const std::vector<VictimGroupRule>& rules);

}  // namespace cardroom::kube
