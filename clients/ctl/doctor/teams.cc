// Whether the teams that the config asks for exist, and whether their quotas are sound.
#include <algorithm>

#include "clients/cpp/client.h"
#include "clients/ctl/doctor/checks.h"
#include "core/base/status.h"
#include "server/live/watch/feed.h"

namespace cardroom::doctor {
namespace {

Findings WhyNoTeam(kubeapi::Client& api, const kube::Converter& converter) {
  std::vector<std::string> missing;
  for (const kubeapi::Source& source : server::SourcesOf(converter)) {
    if (source.plural != kQuotaPlural) continue;
    CARDROOM_ASSIGN(served, IsServed(api, source));
    if (served) {
      return std::vector<Finding>{{.severity = Severity::kWarning,
                                   .summary = "teams.quotas is on, but no ElasticQuota makes a team",
                                   .advice = "Create one for each team. Until then only priority preempts."}};
    }
    missing.push_back(source.At("").Name());
  }
  return std::vector<Finding>{
      {.severity = Severity::kWarning,
       .summary = "teams.quotas is on, but the cluster has neither kind of ElasticQuota",
       .items = missing,
       .advice =
           "Install the CRD of scheduler-plugins or of Koordinator. Until then only priority preempts."}};
}

}  // namespace

Findings CheckTeams(kubeapi::Client& api, const kube::Converter& converter, const client::Client& server,
                    std::vector<std::string>& load_warnings) {
  CARDROOM_ASSIGN(usage, server.GetUsage({}));
  if (usage.teams().empty()) return WhyNoTeam(api, converter);
  std::set<std::string> problems;
  for (const v1::TeamUsage& team : usage.teams()) {
    if (!team.problem().empty()) problems.insert(team.problem());
  }
  std::erase_if(load_warnings, [&](const std::string& warning) {
    return std::ranges::any_of(problems,
                               [&](const std::string& problem) { return warning.ends_with(problem); });
  });
  std::vector<Finding> findings;
  AddIfAny(findings,
           {.severity = Severity::kProblem,
            .summary = "Teams' quotas are broken",
            .items = {problems.begin(), problems.end()},
            .advice = "Mend them. Until then the pods of these teams, and of those below them, evict "
                      "nobody, and no other team evicts them."});
  return findings;
}

}  // namespace cardroom::doctor
