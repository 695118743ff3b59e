// Evictions and the work that they lost, by the namespaces of the victim and of the preemptor.
#pragma once

#include <prometheus/metric_family.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "core/view/view.h"
#include "server/journal/journal.h"

namespace cardroom::server {

// A counter that began at 1 would show no increase. So a namespace gets its series as soon as it runs a GPU
// pod, and one that is counted before that shows 0 in its first scrape. Thread-safe.
class NamespaceCounts {
 public:
  static constexpr size_t kMostNamespaces = 1000;  // Later ones count as kOverflow.
  static constexpr size_t kMostUncounted = 500;    // Beyond so many, only an eviction adds one.
  static constexpr char kOverflow[] = "_other";    // No namespace can have this name.

  void Add(const Event& eviction);
  std::vector<prometheus::MetricFamily> Scrape(const View& view);

 private:
  struct Counts {
    std::array<double, 4> values = {};  // In the order of the families.
    bool scraped = false;
  };

  Counts& CountsOf(const std::string& ns) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  std::map<std::string, Counts> counts_ ABSL_GUARDED_BY(mutex_) = {{kOverflow, {}}};
};

}  // namespace cardroom::server
