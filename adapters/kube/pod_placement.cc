// Where a pod may run: node selectors, tolerations, host ports and volumes.
#include <algorithm>
#include <array>
#include <span>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"

namespace cardroom::kube {
namespace {

void ReadNodeAffinity(const Field& affinity, PendingSpec& pending) {
  pending.node_affinity = ReadNodeTerms(affinity[kRequired]);
  for (const Field& term : affinity[kPreferred].Items()) {
    pending.preferred_nodes.push_back({static_cast<int32_t>(term["weight"].Integer(0, 100).value_or(1)),
                                       ReadNodeSelectorTerm(term["preference"])});
  }
}

void ReadUnmodelled(const PodView& view, std::vector<std::string>& unmodelled) {
  // The disks that are bound to a zone, limited per node, or exclusive.
  static constexpr auto kDisks =
      std::to_array<std::string_view>({"awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk",
                                       "iscsi", "portworxVolume", "rbd", "vsphereVolume"});
  for (const Field& volume : view.spec["volumes"].Items()) {
    if (volume.FirstOf(kDisks).present())
      unmodelled.push_back("inline volume " + documents::Printable(volume["name"].Text()));
  }
}

bool HasAny(std::string_view message, std::span<const std::string_view> phrases) {
  return std::ranges::any_of(
      phrases, [&](std::string_view words) { return message.find(words) != std::string_view::npos; });
}

// A scheduler's own preemption takes no pod of equal priority, so with teams it may find nobody for a pod
// that is short of room or quota, where a reclaim would.
bool RefusedForRules(const Field& scheduled, bool may_reclaim) {
  static constexpr auto kShortages =
      std::to_array<std::string_view>({"Insufficient ", "Too many pods", "free ports"});
  const std::string_view message = scheduled["message"].Text();
  return scheduled["reason"].Text() == "Unschedulable" &&
         (HasAny(message, kRuleRefusals) ||
          (may_reclaim && (HasAny(message, kShortages) || HasAny(message, kCapacityRefusals))));
}

// What a quota has left is known only inside koord-scheduler, which shows it in its reason for refusing.
void ReadElasticQuota(const Field& scheduled, const Pod& pod, bool teams, PendingSpec& pending) {
  const std::string label(kElasticQuotaLabel);
  const std::optional<std::string_view> quota = pod.labels.Get(label);
  const std::string_view reason = scheduled["message"].Text();
  pending.under_quota = quota || pod.by_koordinator;
  if (!HasAny(reason, kQuotaRefusals)) return;
  PodSelection& mates = pending.quota_mates.emplace();
  // A quota above its own is full. With teams those are counted, and the pods of other quotas may help.
  if (teams && reason.find("quotaNameTopo") != std::string_view::npos) return;
  pending.unmodelled.emplace_back("its ElasticQuota");
  Requirement& labelled = mates.selector.requirements.emplace_back(Requirement{.key = label});
  if (quota) {
    labelled.values.emplace_back(*quota);
  } else {
    // Without the label, its namespace decides which quota it is in.
    labelled.op = Requirement::Op::kDoesNotExist;
    mates.namespaces.push_back(pod.ns);
  }
}

// With teams the plugin's limits are counted. Without, only the victims that it names are known to help.
void ReadCapacityRefusal(const PodView& view, const Field& scheduled, const Options& options,
                         PendingSpec& pending) {
  const bool refused = HasAny(scheduled["message"].Text(), kCapacityRefusals);
  pending.under_capacity =
      refused || std::ranges::count(options.capacity_schedulers, view.spec["schedulerName"].Text()) > 0;
  if (!refused || options.teams) return;
  pending.unmodelled.emplace_back("its ElasticQuota");
  pending.quota_mates.emplace();
}

}  // namespace

Toleration ReadToleration(const Field& field) {
  using Op = Toleration::Op;
  Toleration toleration{.key = field["key"].String(), .value = field["value"].String()};
  if (const Field op = field["operator"]; !op.Text().empty()) {
    toleration.op =
        op.OneOf<Op>({{"Equal", Op::kEqual}, {"Exists", Op::kExists}, {"Gt", Op::kGt}, {"Lt", Op::kLt}})
            .value_or(Op::kEqual);
  }
  if (const Field effect = field["effect"]; !effect.Text().empty())
    toleration.effect = ReadTaintEffect(effect);
  return toleration;
}

void ReadPlacementRules(const PodView& view, const Pod& pod, const Context& context, PendingSpec& pending) {
  pending.node_selector = ReadLabelMap(view.spec["nodeSelector"]);
  ReadNodeAffinity(view.spec["affinity"]["nodeAffinity"], pending);
  for (const Field& toleration : view.spec["tolerations"].Items())
    pending.tolerations.push_back(ReadToleration(toleration));
  ReadAffinityAndSpread(view, pod, pending);
  ReadUnmodelled(view, pending.unmodelled);
  ReadClaimDemand(view, pod, context, pending);
  const Field scheduled =
      pod.node.empty() ? FindCondition(view.status, "PodScheduled") : view.status.Absent();
  ReadElasticQuota(scheduled, pod, context.options.teams, pending);
  ReadCapacityRefusal(view, scheduled, context.options, pending);
  pending.no_eviction = KueueSliceProblem(view);
  pending.refused_for_rules = RefusedForRules(scheduled, context.options.teams && pending.unmodelled.empty());
}

std::vector<ClaimUse> ReadClaims(const PodView& view, const Pod& pod) {
  std::vector<ClaimUse> claims;
  for (const Field& volume : view.spec["volumes"].Items()) {
    const Field claim = volume["persistentVolumeClaim"];
    if (claim.present() && claim["claimName"].Text().empty()) claim["claimName"].WarnExpected("a name");
    if (claim.present()) claims.push_back({claim["claimName"].String()});
    if (volume["ephemeral"].present()) claims.push_back({pod.name + "-" + volume["name"].String(), true});
  }
  std::ranges::stable_sort(claims, {}, &ClaimUse::name);
  claims.erase(std::ranges::unique(claims).begin(), claims.end());
  return claims;
}

std::vector<HostPort> ReadHostPorts(const PodView& view) {
  const bool host_network = view.spec["hostNetwork"].Bool().value_or(false);
  std::vector<HostPort> ports;
  for (const ContainerView& container : view.containers) {
    if (container.kind == ContainerKind::kInit) continue;
    for (const Field& field : container.spec["ports"].Items()) {
      int64_t number = field["hostPort"].Integer(0, 65535).value_or(0);
      if (number == 0 && host_network) number = field["containerPort"].Integer(0, 65535).value_or(0);
      if (number == 0) continue;
      HostPort port{.port = static_cast<int32_t>(number), .ip = field["hostIP"].String()};
      if (const std::string_view protocol = field["protocol"].Text(); !protocol.empty())
        port.protocol = protocol;
      if (port.ip == "0.0.0.0") port.ip.clear();
      ports.push_back(std::move(port));
    }
  }
  return ports;
}

}  // namespace cardroom::kube
