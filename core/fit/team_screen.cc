#include "core/fit/team_screen.h"

#include <algorithm>
#include <limits>

#include "core/fit/guarantees.h"
#include "core/fit/protection.h"

namespace cardroom {
namespace {

// The largest amount that takes no team below its guarantee.
int32_t MostOf(int32_t team, int32_t vendor, const Request& request) {
  int64_t most = std::numeric_limits<int32_t>::max();
  ForEachLender(team, request, [&](int32_t lender) {
    if (!request.view->teams->teams[lender].problem.empty()) most = 0;
    if (vendor != kNoVendor) most = std::clamp<int64_t>(SurplusOf(lender, vendor, *request.view), 0, most);
  });
  return static_cast<int32_t>(most);
}

}  // namespace

std::optional<TeamScreen> TeamScreen::For(const Request& request) {
  return request.standing ? std::optional(TeamScreen(request)) : std::nullopt;
}

TeamScreen::TeamScreen(const Request& request)
    : columns_(static_cast<int32_t>(request.view->teams->vendors.size()) + 1) {
  const int64_t limit = HighestVictimPriority(request);
  for (int32_t team = kNoTeam; team < std::ssize(request.view->teams->teams); ++team) {
    for (int32_t vendor = kNoVendor; vendor < columns_ - 1; ++vendor) {
      const TeamUse use{team, vendor == kNoVendor ? 0 : 1, static_cast<int16_t>(vendor)};
      const bool only_lower = request.standing->reclaims() && !IsBorrower(use, request);
      rows_.push_back({limit - int{only_lower}, MostOf(team, vendor, request)});
    }
  }
}

}  // namespace cardroom
