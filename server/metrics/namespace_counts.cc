#include "server/metrics/namespace_counts.h"

#include "absl/container/flat_hash_set.h"

namespace cardroom::server {
namespace {

struct NamespaceFamily {
  const char* name;
  const char* label;  // Not "namespace", which Prometheus gives to the server's own.
  const char* help;
};

constexpr std::array<NamespaceFamily, 4> kNamespaceFamilies = {{
    {"cardroom_namespace_evictions_total", "victim_namespace", "A namespace's pods that were evicted."},
    {"cardroom_namespace_evicted_gpu_hours_total", "victim_namespace", "Their work at risk, in GPU-hours."},
    {"cardroom_namespace_caused_evictions_total", "preemptor_namespace", "Pods evicted for a namespace."},
    {"cardroom_namespace_caused_gpu_hours_total", "preemptor_namespace", "Their work at risk, in GPU-hours."},
}};

absl::flat_hash_set<std::string_view> NamespacesWithGpus(const View& view) {
  absl::flat_hash_set<std::string_view> found;
  for (const NodeId id : view.index->order) {
    for (const Resident& resident : view.nodes[id]->residents) {
      if (resident.share > 0 && !resident.pod->ns.empty()) found.insert(resident.pod->ns);
    }
  }
  return found;
}

}  // namespace

NamespaceCounts::Counts& NamespaceCounts::CountsOf(const std::string& ns) {
  const bool has_room = !ns.empty() && (counts_.size() <= kMostNamespaces || counts_.contains(ns));
  return counts_[has_room ? ns : kOverflow];
}

void NamespaceCounts::Add(const Event& eviction) {
  if (!eviction.victim) return;
  const MutexLock lock(mutex_);
  const auto add = [hours = eviction.victim->gpu_hours_at_risk()](Counts& counts, size_t family) {
    counts.values.at(family) += 1;
    counts.values.at(family + 1) += hours;
  };
  add(CountsOf(eviction.victim->pod->ns), 0);
  add(CountsOf(eviction.pod->ns), 2);
}

std::vector<prometheus::MetricFamily> NamespaceCounts::Scrape(const View& view) {
  const absl::flat_hash_set<std::string_view> present = NamespacesWithGpus(view);
  std::vector<prometheus::MetricFamily> families;
  families.reserve(kNamespaceFamilies.size());
  for (const NamespaceFamily& family : kNamespaceFamilies)
    families.push_back({family.name, family.help, prometheus::MetricType::Counter});
  const MutexLock lock(mutex_);
  for (const std::string_view ns : present) {
    if (counts_.size() <= kMostUncounted) counts_.try_emplace(std::string(ns));
  }
  for (auto& [ns, counts] : counts_) {
    for (size_t i = 0; i < families.size(); ++i) {
      families[i].metric.push_back({.label = {{kNamespaceFamilies.at(i).label, ns}},
                                    .counter = {counts.scraped ? counts.values.at(i) : 0}});
    }
    counts.scraped = true;
  }
  return families;
}

}  // namespace cardroom::server
