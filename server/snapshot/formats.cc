#include "server/snapshot/formats.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "adapters/kube/converter.h"
#include "core/base/text.h"
#include "core/model/team.h"
#include "core/what_if/replacement.h"
#include "server/config/config.h"

namespace cardroom::snapshot {
namespace {

using FormatTable = absl::flat_hash_map<absl::string_view, Format>;
using WordSet = absl::flat_hash_set<absl::string_view>;

// The lists in this file are words with spaces between them.
WordSet Words(const char* list) { return absl::StrSplit(list, ' '); }

FormatTable TableOf(std::initializer_list<std::pair<Format, const char*>> rows) {
  FormatTable table;
  for (const auto& [format, keys] : rows) {
    for (const absl::string_view key : Words(keys)) table.emplace(key, format);
  }
  return table;
}

std::optional<Format> FindFormat(const FormatTable& table, std::string_view key) {
  const auto found = table.find(Absl(key));
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

bool IsWithin(std::string_view domain, std::string_view parent) {
  return domain.ends_with(parent) &&
         (domain.size() == parent.size() || domain[domain.size() - parent.size() - 1] == '.');
}

bool IsPublicDomain(std::string_view domain) {
  static constexpr auto kProjects = std::to_array<std::string_view>(
      {"kubernetes.io", "nvidia.com", "k8s.io", "x-k8s.io", "cardroom.io", "hami.io", "volcano.sh",
       "koordinator.sh", "kubeflow.org", "ray.io", "kai.scheduler", "run.ai", "kruise.io"});
  // In these a cluster's owner makes the names up.
  static constexpr auto kOpen = std::to_array<std::string_view>(
      {"node-role.kubernetes.io", "node-restriction.kubernetes.io", "feature.node.kubernetes.io",
       "storageclass.storage.k8s.io", "deviceclass.resource.k8s.io", "deviceclass.resource.kubernetes.io"});
  const auto has_it = [&](std::string_view parent) { return IsWithin(domain, parent); };
  return std::ranges::any_of(kProjects, has_it) && std::ranges::none_of(kOpen, has_it);
}

bool HasPublicDomain(std::string_view key) {
  const size_t slash = key.find('/');
  return slash != std::string_view::npos && IsPublicDomain(key.substr(0, slash));
}

// HAMi makes these keys from a vendor's or a chip's word, which its device config may choose.
std::optional<Format> VendorAnnotationFormat(std::string_view key) {
  constexpr std::string_view kDomain = "hami.io/";
  if (!key.starts_with(kDomain)) return std::nullopt;
  key.remove_prefix(kDomain.size());
  if (key.ends_with("-devices-allocated") || key.ends_with("-devices-to-allocate"))
    return Format::kCardRecords;
  if (key.starts_with("node-register-") || (key.starts_with("node-") && key.ends_with("-register")))
    return Format::kRegistration;
  if ((key.starts_with("use-") || key.starts_with("no-use-")) && key.ends_with("-uuid"))
    return Format::kCardIds;
  return std::nullopt;
}

// What NVIDIA's feature discovery says of a resource, such as nvidia.com/mig-1g.10gb.slices.gi.
bool IsDiscoveryLabel(std::string_view label) {
  static constexpr auto kFacts = std::to_array<std::string_view>(
      {".count", ".memory", ".product", ".replicas", ".sharing-strategy", ".slices.ci", ".slices.gi"});
  return label.starts_with("nvidia.com/") &&
         std::ranges::any_of(kFacts, [&](std::string_view fact) { return label.ends_with(fact); });
}

}  // namespace

Format FieldFormat(std::string_view key) {
  using enum Format;
  static const auto& table = *new FormatTable(TableOf({
      // Choices.
      {kKept,
       "accessModes allocatePolicy choice dialect disruptionMode effect family mode nodeAffinityPolicy "
       "nodeTaintsPolicy operator phase preemptibility preemptionPolicy protocol requiredTopologyScope "
       "resize restartPolicy scopeName scopes state status strategy type unhealthyPodEvictionPolicy "
       "volumeBindingMode volumeMode whenUnsatisfiable"},
      // Times.
      {kKept,
       "creationTimestamp deletionTimestamp lastTransitionTime maxExitTime minVictimRuntime minWait plan "
       "resourceVersion startTime until"},
      // Numbers and booleans, which a hand-written file may quote.
      {kKept,
       "activeDeadlineSeconds "
       "allocationScore allowCrossNamespace containerPort controller count currentHealthy "
       "deletionGracePeriodSeconds desiredHealthy devcore devmem disruptionsAllowed exitCode generation "
       "globalDefault health highestTierAllowed hostNetwork hostPort index maxSkew maxVictims minCount "
       "minDomains minGroupCount minMember minSubGroups minor minors nodeID numa observedGeneration "
       "podCountMultiple priority reclaimable ringBusBandwidth storageCapacity subGroupSize "
       "terminationGracePeriodSeconds tier unschedulable weight cardroom.io/node-count"},
      {kSetting,
       "computeInstanceID containerIndex core deviceIndex gpuInstanceID memoryMB size sliceCount start"},
      {kKey,
       "finalizers key labelKey matchLabelKeys mismatchLabelKeys nodeLabel preferredTopologyLevel "
       "provisioner requiredTopologyLevel topologyKey"},
      {kLabels, "labels matchLabels nodeSelector"},
      {kLabelValue, "value values"},
      {kAmounts,
       "allocatable allocated allocatedResources capability capacity hard limits max min overhead "
       "requests resources used"},
      {kByName, "disruptedPods minTaskMember score"},
      {kAnnotations, "annotations"},
      {kApiVersion, "apiVersion"},
      {kKind, "kind"},
      {kVersion, "kubeletVersion"},
      {kReason, "reason"},
      {kFreeText, "cause"},
      {kMessage, "message"},
      {kPattern, "pattern"},
      {kCardId, "gpuUUID id uuid"},
      {kProfile, "profile"},
      {kProfiles, "migProfiles"},
      {kResource, "resourceName"},
  }));
  return FindFormat(table, key).value_or(kName);
}

Format DeviceFieldFormat(std::string_view key, Format of_mapping) {
  using enum Format;
  static const auto& table = *new FormatTable(TableOf({
      {kName, "nodeSelector taint taints tolerations"},  // As in a node or a pod.
      {kReason, "allocationMode"},
      {kSetting,
       "adminAccess allNodes allowMultipleAllocations bool count default generation int max min "
       "perDeviceNodeSelection resourceSliceCount step validValues value"},
      {kDeviceMap, "attributes consumedCapacity counters"},
      {kDriver, "driver"},
      {kExpression, "expression"},
      {kResource, "extendedResourceName"},
      {kSemanticVersion, "version"},
  }));
  if (key == "capacity" && of_mapping == kOfSlice) return kDeviceMap;
  return FindFormat(table, key).value_or(of_mapping);
}

std::optional<Format> DescriptiveFormat(std::string_view name) {
  using enum Format;
  static const auto& table = *new FormatTable(TableOf({{kOfModel, "model modelName product productName"},
                                                       {kOfProfile, "profile"},
                                                       {kOfSlice, "cores memory"}}));
  return FindFormat(table, name);
}

std::optional<Format> AnnotationFormat(std::string_view key) {
  using enum Format;
  static const auto& table = *new FormatTable(TableOf({
      {kKept,
       "amd.com/nouse-gputype amd.com/use-gputype hygon.com/nouse-dcutype hygon.com/use-dcutype "
       "nvidia.com/nouse-gputype nvidia.com/use-gputype"},
      {kSetting,
       "cardroom.io/last-checkpoint gang.scheduling.koordinator.sh/min-available "
       "hami.io/device-scoring-weights hami.io/gpu-scheduler-policy hami.io/node-scheduler-policy "
       "hami-vnpu-core huawei.com/vnpu-mode "
       "kueue.x-k8s.io/pod-group-total-count leaderworkerset.sigs.k8s.io/size "
       "nvidia.com/numa-bind nvidia.com/vgpu-mode "
       "scheduling.koordinator.sh/reserve-pod storageclass.beta.kubernetes.io/is-default-class "
       "storageclass.kubernetes.io/is-default-class volcano.sh/cooldown-time volcano.sh/gpu-assigned "
       "volcano.sh/gpu-index volcano.sh/gpu-unhealthy-ids volcano.sh/preemptable volcano.sh/task-priority "
       "volcano.sh/vgpu-mode volcano.sh/vgpu-podgroup-policy"},
      {kName,
       "gang.scheduling.koordinator.sh/name hami.io/mutex.lock hami.io/node-handshake "
       "kueue.x-k8s.io/pod-group-name pod-group-name scheduling.k8s.io/group-name "
       "scheduling.koordinator.sh/device-joint-allocate scheduling.koordinator.sh/reservation-affinity "
       "volcano.sh/task-spec"},
      {kKey,
       "kueue.x-k8s.io/podset-preferred-topology kueue.x-k8s.io/podset-required-topology "
       "kueue.x-k8s.io/podset-slice-required-topology"},
      {kCardIds,
       "amd.com/nouse-gpu-uuid amd.com/use-gpu-uuid birentech.com/nouse-gpuuuid birentech.com/use-gpuuuid "
       "hygon.com/nouse-gpuuuid hygon.com/use-gpuuuid vastaitech.com/nouse-gpuuuid "
       "vastaitech.com/use-gpuuuid "
       "hami.io/device-cordon nvidia.com/nouse-gpuuuid nvidia.com/use-gpuuuid "
       "volcano.sh/vgpu-nouse-gpuuuid volcano.sh/vgpu-use-gpuuuid"},
      {kCardRecords, "volcano.sh/devices-to-allocate volcano.sh/node-vgpu-register volcano.sh/vgpu-ids-new"},
      {kJson,
       "cardroom.io/rest gang.scheduling.koordinator.sh/groups "
       "gang.scheduling.koordinator.sh/network-topology-spec hami.io/node-nvidia-score "
       "hami.io/vgpu-mig-allocations "
       "quota.scheduling.koordinator.sh/namespaces scheduling.koordinator.sh/device-allocate-hint "
       "scheduling.koordinator.sh/device-allocated scheduling.koordinator.sh/gpu-partition-spec "
       "scheduling.koordinator.sh/gpu-partitions"},
      {kJsonAmounts, "quota.scheduling.koordinator.sh/runtime"},
  }));
  const std::optional<Format> listed = FindFormat(table, key);
  return listed ? listed : VendorAnnotationFormat(key);
}

Format LabelValueFormat(std::string_view label) {
  using enum Format;
  static const auto& table = *new FormatTable(TableOf({
      {kKept,
       "cardroom.io/dialect kubernetes.io/arch kubernetes.io/os node.koordinator.sh/gpu-model "
       "node.koordinator.sh/gpu-partition-policy node.koordinator.sh/gpu-vendor nvidia.com/mig.strategy "
       "nvidia.com/mps.capable"},
      {kSetting,
       "cardroom.io/one-replica koordinator.sh/gpu-isolation-provider "
       "pod-group.scheduling.sigs.k8s.io/min-available "
       "volcano.sh/cooldown-time volcano.sh/preemptable"},
  }));
  return FindFormat(table, label).value_or(IsDiscoveryLabel(label) ? kKept : kName);
}

bool IsMigProfile(std::string_view text) {
  static const auto& profile = *new RE2(R"((\d+c\.)?\d+g\.\d+gb([-+.](me|gfx|all))*)");
  return RE2::FullMatch(std::string(text), profile);
}

bool IsSetting(std::string_view text) {
  static const auto& known = *new WordSet(Words(
      "aware binpack core false hami memory mig mps mutex numa off slot spread tight topology true yes"));
  const std::string lower = absl::AsciiStrToLower(Absl(text));
  const std::vector<absl::string_view> words = absl::StrSplit(lower, absl::ByAnyChar("0123456789 +-.,:="));
  return std::ranges::all_of(words,
                             [](absl::string_view word) { return word.size() <= 2 || known.contains(word); });
}

bool IsPublicApiVersion(std::string_view api_version) {
  return api_version.find('.') == std::string_view::npos || HasPublicDomain(api_version);
}

bool IsCommonKind(std::string_view kind) {
  return kind == "DaemonSet" || kind == "Node" || ReplacesItsPods({.kind = std::string(kind)});
}

bool IsPublicDriver(std::string_view name) {
  static const auto& drivers = *new WordSet(Words(
      "cinder.csi.openstack.org disk.csi.azure.com ebs.csi.aws.com pd.csi.storage.gke.io pxd.portworx.com"));
  return name.find('.') != std::string_view::npos && drivers.contains(Absl(name));
}

Vocabulary::Vocabulary(const server::Config& config, const kube::Converter& converter)
    : card_drivers_(config.dialects.kube.card_drivers),
      names_(absl::StrSplit(
          "ClusterTopologyLayer NodeTopologyLayer default-scheduler false kai-resource-reservation "
          "koordinator-default-quota koordinator-root-quota koordinator-system-quota "
          "kube-system master pods reservations.koordinator.sh system-cluster-critical "
          "system-node-critical true",
          ' ')),
      keys_(absl::StrSplit("app controller-revision-hash controller-uid job-name metadata.name "
                           "pod-group.scheduling.sigs.k8s.io pod-template-hash runai-gpu-group",
                           ' ')),
      resources_(converter.GpuResourceNames()) {
  resources_.insert(resources_.end(), {"count/pods", "huawei.com/npu-core"});
  names_.insert(config.admission.scheduler_name);
  for (const kube::Options& options : {kube::Options(), config.dialects.kube}) {
    for (const auto& names :
         {options.volcano_schedulers, options.koord_schedulers, options.capacity_schedulers,
          options.kai_schedulers, options.kai_reservation_namespaces})
      names_.insert(names.begin(), names.end());
    for (const kube::VictimGroupRule& rule : options.victim_groups) {
      keys_.insert(rule.labels.begin(), rule.labels.end());
      keys_.insert(rule.role_label);
      names_.insert(rule.spare_roles.begin(), rule.spare_roles.end());
    }
  }
}

bool Vocabulary::IsReserved(std::string_view name) const { return names_.contains(Absl(name)); }

// Every word that marks cards stays, so that no code happens to be one.
std::vector<std::string_view> Vocabulary::KeptFor(std::string_view driver) const {
  static const auto& known = *new WordSet(
      Words("compute-domain.nvidia.com dra.net gaudi.intel.com gpu.amd.com gpu.example.com gpu.intel.com "
            "gpu.nvidia.com hami-core-gpu.project-hami.io"));
  std::vector<std::string_view> kept;
  if (known.contains(Absl(driver))) kept.push_back(driver);
  // A team's quota counts its cards together with those of the vendor's resources, whose names stay.
  const std::string_view vendor = VendorOf(driver);
  if (driver.ends_with(vendor) && std::ranges::count(resources_, vendor, VendorOf) > 0)
    kept.push_back(vendor);
  for (const std::string_view pattern : card_drivers_) {
    if (!pattern.ends_with('*')) {
      kept.push_back(pattern);
    } else if (pattern.size() > 1 && driver.starts_with(pattern.substr(0, pattern.size() - 1))) {
      kept.push_back(driver.substr(0, driver.find_first_of(".-", pattern.size() - 2)));
    }
  }
  return kept;
}

bool Vocabulary::IsPublicKey(std::string_view key) const {
  // A taint may be named after the resource that it reserves its node for.
  return HasPublicDomain(key) || keys_.contains(Absl(key)) ||
         (key.find('/') != std::string_view::npos && IsPublicResource(key));
}

bool Vocabulary::IsPublicResource(std::string_view name) const {
  if (name.find('/') == std::string_view::npos) return !name.starts_with("attachable-volumes-");
  if (name.starts_with("requests.") || name.starts_with("limits.")) name.remove_prefix(name.find('.') + 1);
  return HasPublicDomain(name) || std::ranges::any_of(resources_, [&](std::string_view known) {
           return known.ends_with('*') ? name.starts_with(known.substr(0, known.size() - 1)) : name == known;
         });
}

}  // namespace cardroom::snapshot
