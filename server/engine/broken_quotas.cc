#include "server/engine/broken_quotas.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "server/journal/log.h"

namespace cardroom::server {

std::vector<std::string> WarningsOfBrokenQuotas(const View& view) {
  constexpr size_t kLongestWarning = 1500;
  if (view.teams == nullptr) return {};
  const std::vector<Team>& teams = view.teams->teams;
  std::vector<std::string> warnings;
  for (const Team& team : teams) {
    if (team.problem.empty() || (team.parent != kNoTeam && team.problem == teams[team.parent].problem))
      continue;
    warnings.push_back(documents::Printable(
        absl::StrCat(
            "team ", team.name,
            " evicts nobody, and no other team evicts its pods, until its quota is mended: ", team.problem),
        kLongestWarning));
  }
  return warnings;
}

std::jthread LogBrokenQuotas(Engine& engine) {
  return std::jthread([&engine](const std::stop_token& stop) {
    std::shared_ptr<const TeamTree> seen;
    std::set<std::string> logged;
    do {
      if (!engine.health().cold.empty()) continue;
      const ViewPtr view = engine.view();
      if (std::exchange(seen, view->teams) == view->teams) continue;
      const std::vector<std::string> warnings = WarningsOfBrokenQuotas(*view);
      for (const std::string& warning : warnings) {
        if (!logged.contains(warning)) Log(Severity::kWarning, warning);
      }
      if (warnings.empty() && !logged.empty()) Log(Severity::kInfo, "no team's quota is broken any more");
      logged = {warnings.begin(), warnings.end()};
    } while (Pause(absl::Milliseconds(250), stop));
  });
}

}  // namespace cardroom::server
