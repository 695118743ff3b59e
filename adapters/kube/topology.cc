// Each system's way to keep a gang within one domain, and the objects that say what its domains are.
#include <re2/re2.h>

#include <algorithm>
#include <limits>

#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"

namespace cardroom::kube {
namespace {

constexpr std::string_view kNodeLayer = "NodeTopologyLayer";
constexpr std::string_view kClusterLayer = "ClusterTopologyLayer";

std::string NotModelled(const Field& field) {
  return "it asks for slices of members that each share a domain (" + field.Path() +
         "), and that is not modelled";
}

std::optional<int32_t> ReadTier(const Field& tier) {
  const std::optional<int64_t> number = tier.Integer(0, std::numeric_limits<int32_t>::max() - 1);
  return number ? std::optional(static_cast<int32_t>(*number)) : std::nullopt;
}

void ReadNamespace(const Field& object, Namespace& ns) {
  ns.labels = ReadLabels(object["metadata"]["labels"]);
}

template <TopologySource kSource>
void ReadLabelLevels(const Field& object, Topology& topology) {
  topology.name = Topology::Key(kSource, topology.name);
  for (const Field& level : object["spec"]["levels"].Items()) {
    const Field label = level["nodeLabel"];
    if (label.Text().empty()) label.WarnExpected("a node label");
    topology.levels.push_back({label.String(), {label.String()}});
  }
}

// The layers form a chain from the node up. A node without a label of the layer above it is alone there.
void ReadLayers(const Field& object, Topology& topology) {
  topology.name = Topology::Key(TopologySource::kKoordinator, topology.name);
  const Field list = object["spec"]["networkTopologySpec"];
  const std::vector<Field> layers = list.Items();
  for (std::string_view name = kNodeLayer; topology.levels.size() < layers.size();) {
    const auto layer =
        std::ranges::find(layers, name, [](const Field& l) { return l["topologyLayer"].Text(); });
    if (layer == layers.end()) return list.Warn("its layers form no chain up from NodeTopologyLayer");
    Topology::Level level{std::string(name),
                          name == kNodeLayer ? std::vector<std::string>() : (*layer)["labelKey"].Strings()};
    if (topology.levels.size() < 2) level.keys.emplace_back(kNodeNameField);
    topology.levels.insert(topology.levels.begin(), std::move(level));
    name = (*layer)["parentTopologyLayer"].Text();
  }
}

void ReadHyperNode(const Field& object, HyperNode& domain) {
  const Field spec = object["spec"];
  domain.tier = ReadTier(spec["tier"]).value_or(0);
  domain.tier_name = spec["tierName"].String();
  Requirement named{.key = std::string(kNodeNameField)};
  for (const Field& member : spec["members"].Items()) {
    const Field selector = member["selector"];
    const bool is_node = member["type"].OneOf<bool>({{"Node", true}, {"HyperNode", false}}).value_or(false);
    if (const Field name = selector["exactMatch"]["name"]; name.present())
      (is_node ? named.values : domain.children).push_back(name.String());
    if (is_node && selector["labelMatch"].present())
      domain.nodes.push_back(ReadLabelSelector(selector["labelMatch"]));
    if (const Field pattern = selector["regexMatch"]["pattern"]; is_node && pattern.present()) {
      if (!RE2(pattern.String(), RE2::Quiet).ok()) pattern.WarnExpected("a regular expression");
      domain.node_patterns.push_back(pattern.String());
    }
  }
  if (!named.values.empty()) domain.nodes.push_back({{std::move(named)}});
}

}  // namespace

void ReadKubernetesTopology(const Field& constraints, GangSpec& spec) {
  for (const Field& constraint : constraints["topology"].Items()) {
    if (constraint["key"].Text().empty()) constraint["key"].WarnExpected("a node label");
    spec.gather_rules.push_back({.required = constraint["key"].String()});
  }
}

void ReadKoordinatorTopology(const Field& annotation, GangSpec& spec) {
  if (annotation.Text().empty()) return;
  annotation.ReadJsonOrWarn([&](const Field& topology) {
    for (const Field& gather : topology["gatherStrategy"].Items()) {
      GatherRule rule{.source = TopologySource::kKoordinator, .topology = "default", .with_linked = true};
      if (gather["podCountMultiple"].Int32().value_or(0) > 1) spec.no_eviction = NotModelled(annotation);
      if (!gather["strategy"].present() || gather["layer"].Text() == kClusterLayer) continue;
      const bool must =
          gather["strategy"].OneOf<bool>({{"MustGather", true}, {"PreferGather", false}}).value_or(true);
      (must ? rule.required : rule.preferred) = gather["layer"].String();
      spec.gather_rules.push_back(std::move(rule));
    }
  });
}

void ReadVolcanoTopology(const Field& topology, GatherRule whom, GangSpec& spec) {
  if (!topology.present()) return;
  whom.source = TopologySource::kVolcano;
  const Field mode = topology["mode"];
  if (!mode.present() || mode.OneOf<bool>({{"hard", true}, {"soft", false}}).value_or(true)) {
    whom.required_tier = ReadTier(topology["highestTierAllowed"]);
    if (!whom.required_tier) whom.required = topology["highestTierName"].String();
  }
  spec.gather_rules.push_back(std::move(whom));
}

void ReadKaiTopology(const Field& constraint, GatherRule whom, GangSpec& spec) {
  whom.source = TopologySource::kKai;
  whom.topology = constraint["topology"].String();
  whom.required = constraint["requiredTopologyLevel"].String();
  whom.preferred = constraint["preferredTopologyLevel"].String();
  if (!whom.required.empty() || !whom.preferred.empty()) spec.gather_rules.push_back(std::move(whom));
}

std::vector<GatherRule> ReadKueueTopology(const PodView& view) {
  const Field required = view.annotations["kueue.x-k8s.io/podset-required-topology"];
  const Field preferred = view.annotations["kueue.x-k8s.io/podset-preferred-topology"];
  if (required.Text().empty() && preferred.Text().empty()) return {};
  GatherRule rule{
      .source = TopologySource::kKueue, .required = required.String(), .preferred = preferred.String()};
  for (const Field& part :
       {view.annotations["kueue.x-k8s.io/podset-group-name"], view.labels["kueue.x-k8s.io/podset"],
        view.annotations["kueue.x-k8s.io/role-hash"]}) {
    if (rule.part.empty()) rule.part = part.String();
  }
  return {std::move(rule)};
}

// Once Kueue has admitted the pod, its node selector says where its slice is.
std::string KueueSliceProblem(const PodView& view) {
  const Field slices = view.annotations["kueue.x-k8s.io/podset-slice-required-topology"];
  if (slices.Text().empty()) return "";
  const Field selected = view.spec["nodeSelector"];
  return selected[slices.Text()].present() || selected[kHostNameLabel].present() ? "" : NotModelled(slices);
}

std::vector<KindReader> TopologyKinds() {
  std::vector<KindReader> kinds = {
      RuleObjectReader({"v1", "Namespace", "namespaces"}, ReadNamespace),
      RuleObjectReader({"topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes"}, ReadHyperNode),
      RuleObjectReader(
          {"scheduling.koordinator.sh/v1alpha1", "ClusterNetworkTopology", "clusternetworktopologies"},
          ReadLayers),
      RuleObjectReader({"kai.scheduler/v1alpha1", "Topology", "topologies"},
                       ReadLabelLevels<TopologySource::kKai>),
  };
  for (const std::string version : {"v1beta2", "v1beta1", "v1alpha1"}) {
    kinds.push_back(RuleObjectReader({"kueue.x-k8s.io/" + version, "Topology", "topologies"},
                                     ReadLabelLevels<TopologySource::kKueue>));
  }
  return kinds;
}

}  // namespace cardroom::kube
