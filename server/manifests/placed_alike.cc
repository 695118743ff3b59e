#include "server/manifests/placed_alike.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "adapters/manifests/workload.h"

namespace cardroom::server {
namespace {

bool HasAll(const auto& list, const auto& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& one) { return std::ranges::count(list, one) > 0; });
}

bool SuitsNode(const PendingSpec& wanted, const PendingSpec* had, const Node& node) {
  const auto is_dropped = [&](const Taint& taint) {
    return !taint.IsFault() && had != nullptr && Tolerates(*had, taint) && !Tolerates(wanted, taint);
  };
  return node.Matches(wanted.node_selector) && node.Matches(wanted.node_affinity) &&
         std::ranges::none_of(node.taints, is_dropped);
}

bool WantsSameCards(const PendingSpec& wanted, const PendingSpec& had) {
  const auto wishes = [](const GpuRequest& request) {
    return std::tie(request.filter, request.same_numa, request.empty_cards);
  };
  // The webhook's defaults may leave fewer dialects that can serve a pod.
  return std::ranges::all_of(wanted.gpu, [&](const GpuRequest& request) {
    const auto old = std::ranges::find(had.gpu, request.dialect, &GpuRequest::dialect);
    return old != had.gpu.end() && wishes(*old) == wishes(request);
  });
}

// A pod of Volcano's shows its claims only once it is bound, and only a bound pod has one without a name.
bool HasSameClaims(const Pod& pod, const Pod& sample) {
  const auto sources = [](const Pod& of) {
    std::set<std::tuple<std::string, std::string, std::string>> all;
    for (const DeviceClaimRef& ref : of.device_claims) {
      if (!ref.name.empty())
        all.emplace(ref.name, ref.from_template, ref.from_template.empty() ? ref.claim : "");
    }
    return all;
  };
  return sample.by_volcano || sources(pod) == sources(sample);
}

// But for their selectors, which may hold the hash of a revision.
bool HasSamePodRules(const Pod& pod, const PendingSpec& had, const Pod& sample) {
  const auto term = [](const PodTerm& t) { return std::tie(t.topology_key, t.weight); };
  const auto spread = [](const SpreadConstraint& s) {
    return std::tie(s.topology_key, s.max_skew, s.min_domains, s.required);
  };
  return std::ranges::equal(pod.terms, sample.terms, {}, term, term) &&
         std::ranges::equal(had.affinity, sample.pending->affinity, {}, term, term) &&
         std::ranges::equal(had.spread, sample.pending->spread, {}, spread, spread);
}

}  // namespace

bool IsPlacedAlike(const Pod& pod, const Pod& sample, const Store& store) {
  const PendingSpec& wanted = *sample.pending;
  const PendingSpec* had = DemandOf(pod);
  if (pod.host_ports != sample.host_ports || !HasSameClaims(pod, sample)) return false;
  if (!pod.node.empty()) {
    const auto node = store.nodes.find(pod.node);
    if (node == store.nodes.end() || !SuitsNode(wanted, had, *node->second)) return false;
  }
  if (had == nullptr) return true;
  const std::vector<Requirement>& selected = had->node_selector.requirements;
  if (!HasAll(selected, wanted.node_selector.requirements) || had->node_affinity != wanted.node_affinity ||
      !HasAll(had->tolerations, wanted.tolerations) || !WantsSameCards(wanted, *had))
    return false;
  // For an exclusive topology, that controller gives its leaders terms and its workers a node selector.
  if (pod.labels.Get(manifests::kLeaderWorkerSetLabel)) return true;
  // A wider selector is what a pending pod may have been waiting for.
  return HasSamePodRules(pod, *had, sample) &&
         (!pod.node.empty() || HasAll(wanted.node_selector.requirements, selected));
}

}  // namespace cardroom::server
