// Where a pod may run: node selectors, tolerations, host ports, and its relations to other pods.
#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"

namespace cardroom::kube {
namespace {

constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
constexpr std::string_view kPreferred = "preferredDuringSchedulingIgnoredDuringExecution";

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

void ReadNodeAffinity(const Field& affinity, PendingSpec& pending) {
  const Field required = affinity[kRequired];
  for (const Field& term : required["nodeSelectorTerms"].Items())
    pending.node_affinity.push_back(ReadNodeSelectorTerm(term));
  if (required.present() && pending.node_affinity.empty())
    pending.node_affinity.push_back({.matches_nothing = true});
  for (const Field& term : affinity[kPreferred].Items()) {
    pending.preferred_nodes.push_back({static_cast<int32_t>(term["weight"].Integer(0, 100).value_or(1)),
                                       ReadNodeSelectorTerm(term["preference"])});
  }
}

// The term's selector, narrowed by the pod's own values of the labels that it lists.
Selector ReadPodSelector(const Field& term, const Pod& pod) {
  Selector selector = ReadLabelSelector(term["labelSelector"]);
  for (const auto& [list, op] : {std::pair("matchLabelKeys", Requirement::Op::kIn),
                                 std::pair("mismatchLabelKeys", Requirement::Op::kNotIn)}) {
    for (const std::string& key : term[list].Strings()) {
      const std::optional<std::string_view> value = pod.labels.Get(key);
      if (value) selector.requirements.push_back({key, op, {std::string(*value)}});
    }
  }
  return selector;
}

// Adds the namespaces that `selector` picks, if it picks them by name alone.
bool AddNamedNamespaces(const Selector& selector, std::vector<std::string>& namespaces) {
  if (selector.requirements.size() != 1) return false;
  const Requirement& only = selector.requirements.front();
  if (only.key != "kubernetes.io/metadata.name" || only.op != Requirement::Op::kIn || only.values.empty())
    return false;
  namespaces.insert(namespaces.end(), only.values.begin(), only.values.end());
  return true;
}

PodTerm ReadPodTerm(const Field& field, const Pod& pod) {
  PodTerm term{.selector = ReadPodSelector(field, pod),
               .namespaces = field["namespaces"].Strings(),
               .by_host = field["topologyKey"].Text() == "kubernetes.io/hostname"};
  if (const Field by_labels = field["namespaceSelector"]; by_labels.present()) {
    const Selector selector = ReadLabelSelector(by_labels);
    if (!AddNamedNamespaces(selector, term.namespaces)) {
      term.namespaces.clear();
      term.by_host = term.by_host && selector.requirements.empty();
    }
  } else if (term.namespaces.empty()) {
    term.namespaces = {pod.ns};
  }
  return term;
}

void ReadRelatedPods(const PodView& view, const Pod& pod, PendingSpec& pending) {
  for (const Field& field : view.spec["affinity"]["podAffinity"][kRequired].Items()) {
    pending.unmodelled.emplace_back("pod affinity");
    pending.related_pods.push_back(ReadPodTerm(field, pod));
    pending.related_pods.back().by_host = false;
  }
  for (const Field& field : view.spec["topologySpreadConstraints"].Items()) {
    if (field["whenUnsatisfiable"].Text() == "ScheduleAnyway") continue;
    pending.unmodelled.emplace_back("topology spread");
    pending.related_pods.push_back({.selector = ReadPodSelector(field, pod), .namespaces = {pod.ns}});
  }
}

void ReadClaims(const PodView& view, std::vector<std::string>& unmodelled) {
  const auto add = [&](std::string_view what, const Field& name) {
    unmodelled.push_back(std::string(what) + " " + documents::Printable(name.Text()));
  };
  for (const Field& volume : view.spec["volumes"].Items()) {
    if (const Field claim = volume["persistentVolumeClaim"]; claim.present())
      add("volume claim", claim["claimName"]);
    // The volumes that are bound to a zone, limited per node, or exclusive.
    for (const std::string_view source :
         {"ephemeral", "awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "iscsi",
          "portworxVolume", "rbd", "vsphereVolume"}) {
      if (volume[source].present()) add("volume", volume["name"]);
    }
  }
  for (const Field& claim : view.spec["resourceClaims"].Items()) {
    add("resource claim", claim["resourceClaimName"].present() ? claim["resourceClaimName"] : claim["name"]);
  }
}

// What a quota has left is known only inside koord-scheduler, which shows it in its reason for refusing.
void ReadElasticQuota(const PodView& view, const Pod& pod, PendingSpec& pending) {
  const std::string label(kElasticQuotaLabel);
  const std::optional<std::string_view> quota = pod.labels.Get(label);
  const std::string_view reason = FindCondition(view.status, "PodScheduled")["message"].Text();
  const bool exceeded = reason.find("Insufficient quotas") != std::string_view::npos ||
                        reason.find("Insufficient non-preemptible quotas") != std::string_view::npos;
  pending.under_quota = quota || pod.by_koordinator;
  if (!exceeded) return;
  pending.unmodelled.emplace_back("its ElasticQuota");
  PodTerm& mates = pending.quota_mates.emplace();
  Requirement& labelled = mates.selector.requirements.emplace_back(Requirement{.key = label});
  if (quota) {
    labelled.values.emplace_back(*quota);
  } else {
    // Without the label, its namespace decides which quota it is in.
    labelled.op = Requirement::Op::kDoesNotExist;
    mates.namespaces.push_back(pod.ns);
  }
}

}  // namespace

void ReadPlacementRules(const PodView& view, const Pod& pod, PendingSpec& pending) {
  pending.node_selector = ReadLabelMap(view.spec["nodeSelector"]);
  ReadNodeAffinity(view.spec["affinity"]["nodeAffinity"], pending);
  for (const Field& toleration : view.spec["tolerations"].Items())
    pending.tolerations.push_back(ReadToleration(toleration));
  ReadRelatedPods(view, pod, pending);
  ReadClaims(view, pending.unmodelled);
  ReadElasticQuota(view, pod, pending);
  pending.unmodelled.erase(std::unique(pending.unmodelled.begin(), pending.unmodelled.end()),
                           pending.unmodelled.end());
}

std::vector<PodTerm> ReadAntiAffinity(const PodView& view, const Pod& pod) {
  std::vector<PodTerm> terms;
  const auto problem = view.root.reader().FirstWarningOf([&] {
    for (const Field& term : view.spec["affinity"]["podAntiAffinity"][kRequired].Items())
      terms.push_back(ReadPodTerm(term, pod));
  });
  // Keeping its namespace off its node is cautious, and leaves the other nodes alone.
  if (problem) return {{.namespaces = {pod.ns}, .by_host = true}};
  return terms;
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
