// A pod's affinity, anti-affinity and topology spread.
#include <limits>

#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"

namespace cardroom::kube {
namespace {

constexpr int64_t kMostSkew = 1'000'000'000;

// Narrows the selector by the pod's own values of the labels that `keys` lists.
void AddOwnLabels(const Field& keys, Requirement::Op op, const Pod& pod, Selector& selector) {
  for (const std::string& key : keys.Strings()) {
    if (const std::optional<std::string_view> value = pod.labels.Get(key))
      selector.requirements.push_back({key, op, {std::string(*value)}});
  }
}

std::string ReadTopologyKey(const Field& owner) {
  const Field key = owner["topologyKey"];
  if (key.Text().empty()) key.WarnExpected("a node label");
  return key.String();
}

PodTerm ReadTerm(const Field& field, const PodView& view, const Pod& pod, int32_t weight) {
  PodTerm term{.pods = {field["namespaces"].Strings(), ReadLabelSelector(field["labelSelector"])},
               .topology_key = ReadTopologyKey(field),
               .weight = weight};
  // The API server has added these to the selector, with the labels that the pod had when it was created.
  if (!view.served()) {
    AddOwnLabels(field["matchLabelKeys"], Requirement::Op::kIn, pod, term.pods.selector);
    AddOwnLabels(field["mismatchLabelKeys"], Requirement::Op::kNotIn, pod, term.pods.selector);
  }
  if (const Field by_labels = field["namespaceSelector"]; by_labels.present()) {
    term.namespace_selector = ReadLabelSelector(by_labels);
    if (term.namespace_selector == Selector{}) {
      term.namespace_selector.reset();
      term.pods.namespaces.clear();
    }
  } else if (term.pods.namespaces.empty()) {
    term.pods.namespaces = {pod.ns};
  }
  return term;
}

bool Honours(const Field& policy, bool otherwise) {
  return policy.present() ? policy.OneOf<bool>({{"Honor", true}, {"Ignore", false}}).value_or(otherwise)
                          : otherwise;
}

SpreadConstraint ReadSpread(const Field& field, const Pod& pod) {
  SpreadConstraint spread{
      .pods = {{pod.ns}, ReadLabelSelector(field["labelSelector"])},
      .topology_key = ReadTopologyKey(field),
      .max_skew = static_cast<int32_t>(
          std::min(field["maxSkew"].Integer(1, std::numeric_limits<int32_t>::max()).value_or(1), kMostSkew)),
      .min_domains = static_cast<int32_t>(
          field["minDomains"].Integer(1, std::numeric_limits<int32_t>::max()).value_or(1)),
      .honours_node_affinity = Honours(field["nodeAffinityPolicy"], true),
      .honours_taints = Honours(field["nodeTaintsPolicy"], false)};
  if (const Field when = field["whenUnsatisfiable"]; when.present())
    spread.required = when.OneOf<bool>({{"DoNotSchedule", true}, {"ScheduleAnyway", false}}).value_or(true);
  Selector& selector = spread.pods.selector;
  AddOwnLabels(field["matchLabelKeys"], Requirement::Op::kIn, pod, selector);
  // kube-scheduler counts no pod for an empty selector.
  selector.matches_nothing = selector.matches_nothing || selector.requirements.empty();
  return spread;
}

}  // namespace

void ReadAffinityAndSpread(const PodView& view, const Pod& pod, PendingSpec& pending) {
  for (const Field& field : view.spec["affinity"]["podAffinity"][kRequired].Items())
    pending.affinity.push_back(ReadTerm(field, view, pod, 0));
  for (const Field& field : view.spec["topologySpreadConstraints"].Items())
    pending.spread.push_back(ReadSpread(field, pod));
}

std::vector<PodTerm> ReadPodTerms(const PodView& view, const Pod& pod) {
  const Field affinity = view.spec["affinity"];
  std::vector<PodTerm> terms;
  if (!affinity.present()) return terms;
  const auto problem = view.root.reader().FirstWarningOf([&] {
    for (const Field& term : affinity["podAntiAffinity"][kRequired].Items())
      terms.push_back(ReadTerm(term, view, pod, 0));
  });
  // Keeping its namespace off its node is cautious, and leaves the other nodes alone.
  if (problem) return {{.pods = {.namespaces = {pod.ns}}, .topology_key = std::string(kHostNameLabel)}};
  for (const auto& [kind, sign] : {std::pair("podAffinity", 1), std::pair("podAntiAffinity", -1)}) {
    for (const Field& term : affinity[kind][kPreferred].Items()) {
      const auto weight = static_cast<int32_t>(term["weight"].Integer(1, 100).value_or(1));
      terms.push_back(ReadTerm(term["podAffinityTerm"], view, pod, sign * weight));
    }
  }
  return terms;
}

}  // namespace cardroom::kube
