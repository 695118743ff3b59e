// Internal: every spelling of a gang, on pods and in group objects. docs/gangs.md lists them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "adapters/kube/readers.h"

namespace cardroom::kube {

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

// The gang that the pod names. Of several spellings on one pod only one counts.
std::optional<Membership> ReadGang(const PodView& view, const Pod& pod, const Options& options);

// The pod's place in the first of `rules` whose labels it has.
std::optional<Membership> ReadVictimGroup(const PodView& view, const Pod& pod,
                                          const std::vector<VictimGroupRule>& rules);

}  // namespace cardroom::kube
