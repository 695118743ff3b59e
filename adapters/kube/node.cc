#include <algorithm>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"

namespace cardroom::kube {
namespace {

// The node controller taints a node that is not ready, but a snapshot may be older or hand-written.
std::vector<Taint> ReadTaints(const Field& node) {
  std::vector<Taint> taints;
  for (const Field& taint : node["spec"]["taints"].Items()) {
    const Field effect = taint["effect"];
    taints.push_back(
        {taint["key"].String(), taint["value"].String(),
         (effect.present() ? ReadTaintEffect(effect) : std::nullopt).value_or(TaintEffect::kNoSchedule)});
  }
  const std::string_view ready = FindCondition(node["status"], "Ready")["status"].Text();
  if (ready == "False" || ready == "false" || ready == "Unknown") {
    const Taint taint{.key = ready == "Unknown" ? "node.kubernetes.io/unreachable"
                                                : "node.kubernetes.io/not-ready"};
    if (std::ranges::find(taints, taint) == taints.end()) taints.push_back(taint);
  }
  return taints;
}

// Every kubelet sets this label, so a hand-written node need not have it.
Labels WithHostName(const Node& node) {
  std::vector<Labels::Pair> pairs = node.labels.Pairs();
  pairs.emplace_back(kHostNameLabel, node.name);
  return Labels(std::move(pairs));
}

// Such as "v1.34.3-gke.100". A simulated node may have anything.
bool ReportsExits(std::string_view kubelet_version) {
  const std::vector<std::string_view> parts = Split(kubelet_version, '.');
  return parts.size() > 2 && parts[0] == "v1" && ParseCount(parts[1]) >= 27;
}

// {"version": 1, "until": TIME, "failures": N, "cause": TEXT}. One that is unreadable is no rest, or the node
// would have one for ever.
std::optional<Rest> ReadRest(const Field& annotation) {
  if (!annotation.present()) return std::nullopt;
  Rest rest;
  const bool readable = annotation.ReadJsonOrWarn([&](const Field& record) {
    record["version"].Integer(1, 1);
    if (!record["until"].present()) record["until"].WarnExpected("a time");
    rest = {.until = record["until"].Time().value_or(absl::UnixEpoch()),
            .failures = static_cast<int32_t>(record["failures"].Integer(1, 1'000'000).value_or(1)),
            .cause = documents::Printable(record["cause"].Text())};
  });
  return readable ? std::optional(std::move(rest)) : std::nullopt;
}

}  // namespace

std::optional<TaintEffect> ReadTaintEffect(const Field& effect) {
  return effect.OneOf<TaintEffect>({{"NoSchedule", TaintEffect::kNoSchedule},
                                    {"PreferNoSchedule", TaintEffect::kPreferNoSchedule},
                                    {"NoExecute", TaintEffect::kNoExecute}});
}

Node ReadNode(const Field& object, const Context& context) {
  Node node;
  std::optional<NodeView> view;
  const auto problem = object.reader().FirstWarningOf([&] {
    view.emplace(object);
    node.name = object["metadata"]["name"].String();
    node.labels = ReadLabels(view->labels);
    if (!IsServed(object)) node.labels = WithHostName(node);
    node.taints = ReadTaints(object);
    node.cordoned = object["spec"]["unschedulable"].Bool().value_or(false);
    // Unreadable annotations may hide a registration, which would make shared cards look whole.
    if (view->annotations.present() && !view->annotations.is_mapping())
      view->annotations.WarnExpected("a mapping");
  });
  if (problem) node.unusable = "it is unreadable: " + *problem;
  node.allocatable = context.ToResources(view->allocatable, kMaxAmount);
  if (view->allocatable.contains("pods"))
    node.max_pods = std::min(AmountOf(view->allocatable, "pods"), kMaxAmount);
  ReadNodeDevices(*view, context, node);
  node.reports_exits = ReportsExits(object["status"]["nodeInfo"]["kubeletVersion"].Text());
  node.rest = ReadRest(view->annotations[kRestAnnotation]);
  return node;
}

}  // namespace cardroom::kube
