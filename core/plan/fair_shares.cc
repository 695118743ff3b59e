#include "core/plan/fair_shares.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace cardroom {
namespace {

// For each team that has borrowed, the part of its use that its fair share covers, up to 1. Empty if the
// scheduler publishes no shares.
std::map<int32_t, double> CoveredParts(const Request& request) {
  const View& view = *request.view;
  const TeamTree& tree = *view.teams;
  std::map<int32_t, double> parts;
  bool published = false;
  for (int32_t id = 0; AccountSlot(QuotaKind::kElastic, id) < view.accounts.size(); ++id) {
    const QuotaAccount* account = view.accounts.Find(AccountSlot(QuotaKind::kElastic, id));
    const auto named = account ? tree.by_label.find(account->front().limit.owner) : tree.by_label.end();
    if (named == tree.by_label.end()) continue;
    const int32_t team = named->second;
    double part = 1;
    for (const QuotaEntry& entry : *account) {
      published = published || entry.fair_share < entry.most;
      if (entry.used > 0)
        part = std::min(part, static_cast<double>(entry.fair_share) / static_cast<double>(entry.used));
    }
    for (int32_t vendor = 0; team != request.standing->team && vendor < std::ssize(tree.vendors); ++vendor) {
      if ((*view.team_use)[tree.Account(team, vendor)].running > tree.teams[team].min[vendor])
        parts[team] = part;
    }
  }
  if (!published) parts.clear();
  return parts;
}

// The request as if each team were guaranteed that part of what it has.
Request Guaranteeing(const std::map<int32_t, double>& parts, const Request& request) {
  auto tree = std::make_shared<TeamTree>(*request.view->teams);
  for (const auto& [team, part] : parts) {
    for (int32_t vendor = 0; vendor < std::ssize(tree->vendors); ++vendor) {
      const TeamTally& tally = (*request.view->team_use)[tree->Account(team, vendor)];
      int64_t& least = tree->teams[team].min[vendor];
      least =
          std::max<int64_t>(least, std::llround(part * static_cast<double>(tally.kept() + tally.leaving)));
    }
  }
  auto view = std::make_shared<View>(*request.view);
  view->teams = std::move(tree);
  Request narrower = request;
  narrower.view = std::move(view);
  return narrower;
}

}  // namespace

Decision WithinFairShares(const Request& request, absl::FunctionRef<Decision(const Request&)> search) {
  Decision cheapest = search(request);
  if (cheapest.reclaims_for.empty() || !request.members.front().pod->by_koordinator) return cheapest;
  std::map<int32_t, double> parts = CoveredParts(request);
  if (parts.size() < 2) return cheapest;

  const auto among = [&]() -> std::optional<Decision> {
    Decision plan = search(Guaranteeing(parts, request));
    plan.steps = cheapest.steps += plan.steps;
    if (plan.reclaims_for.empty()) return std::nullopt;
    if (cheapest.cost < plan.cost)
      plan.reasons.push_back(
          {"FAIR_SHARES", "cheaper victims are within koord-scheduler's fair share of their team"});
    return plan;
  };
  if (std::optional<Decision> plan = among()) return *std::move(plan);
  if (const absl::Time until = request.complete_since + ElasticQuota::kRuntimeLag; request.now < until) {
    Request waiting = request;
    waiting.ForbidEviction(
        {"QUOTA_SHARE_LAGS", "its scheduler may not have shown yet which teams are beyond their fair share"},
        until);
    return search(waiting);
  }
  for (auto& [team, part] : parts) part = part < 1 ? 0 : 1;
  return among().value_or(cheapest);
}

}  // namespace cardroom
