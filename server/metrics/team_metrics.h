// What each team is due, uses and borrows, and the reclaims for it and from it.
#pragma once

#include <map>
#include <string>

#include "server/metrics/gauges.h"

namespace cardroom::server {

inline constexpr size_t kMostTeamsInMetrics = 1000;  // Later ones count together, as kOtherTeams.
inline constexpr char kOtherTeams[] = "_other";      // No team can have this name.

// Gives nothing for a view without teams.
void TeamGauges(const View& view, MetricSink sink);

// A counter that began at 1 would show no increase. So a team gets its series once it exists, and they show 0
// in their first scrape. Thread-safe.
class TeamCounters {
 public:
  // Gives nothing until there has been a team.
  void Scrape(const View& view, const std::map<std::string, TeamReclaims>& reclaims, MetricSink sink);

 private:
  std::map<std::string, TeamReclaims> Count(const View& view,
                                            const std::map<std::string, TeamReclaims>& reclaims);

  Mutex mutex_;
  std::map<std::string, bool> scraped_ ABSL_GUARDED_BY(mutex_);  // For each team that has series.
};

}  // namespace cardroom::server
