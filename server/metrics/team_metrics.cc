#include "server/metrics/team_metrics.h"

#include <algorithm>
#include <array>
#include <span>

#include "adapters/documents/printable.h"
#include "core/usage/team_shares.h"

namespace cardroom::server {
namespace {

constexpr size_t kLongestTeamLabel = 500;

struct ShareGauge {
  const char* name;
  const char* help;
  int64_t TeamShare::*field;
};

constexpr std::array<ShareGauge, 5> kShareGauges = {{
    {"cardroom_team_min_cards", "A team's guarantee.", &TeamShare::min},
    {"cardroom_team_used_cards", "What the bound pods of a team and of those below it have.",
     &TeamShare::used},
    {"cardroom_team_leaving_cards", "The part of that which terminates or is to be evicted.",
     &TeamShare::leaving},
    {"cardroom_team_held_cards", "What is held for a team's pending pods.", &TeamShare::held},
    {"cardroom_team_borrowed_cards", "What a team keeps beyond its guarantee.", &TeamShare::borrowed},
}};

struct ReclaimCounter {
  const char* name;
  const char* help;
  double (*value)(const Reclaims&);
};

constexpr std::array<ReclaimCounter, 3> kReclaimCounters = {{
    {"cardroom_team_reclaimed_pods_total",
     "Pods evicted for a team's guarantee, or from a team that borrowed.",
     [](const Reclaims& reclaims) { return static_cast<double>(reclaims.victims); }},
    {"cardroom_team_reclaimed_cards_total", "Their GPU share, in cards.",
     [](const Reclaims& reclaims) { return static_cast<double>(reclaims.share) / 1000; }},
    {"cardroom_team_reclaimed_gpu_hours_total", "Their work at risk, in GPU-hours.",
     [](const Reclaims& reclaims) { return reclaims.gpu_hours; }},
}};

std::string TeamLabel(std::string_view text) { return documents::Printable(text, kLongestTeamLabel); }

// By team and vendor. A team that has no series of its own has only such teams below it, and includes them.
std::map<std::pair<std::string, std::string>, TeamShare> SharesBySeries(const View& view) {
  std::map<std::pair<std::string, std::string>, TeamShare> shares;
  const std::vector<Team>& teams = view.teams->teams;
  for (int32_t id = 0; id < std::ssize(teams);) {
    const bool named = id < static_cast<int32_t>(kMostTeamsInMetrics);
    for (const TeamShare& share : SharesOfTeam(view, id)) {
      TeamShare& sum = shares[{named ? TeamLabel(teams[id].name) : kOtherTeams, TeamLabel(share.vendor)}];
      for (const ShareGauge& gauge : kShareGauges) sum.*gauge.field += share.*gauge.field;
      if (named) sum.max = share.max;
    }
    id = named ? id + 1 : teams[id].end;
  }
  return shares;
}

void TeamShareGauges(const View& view, MetricSink sink) {
  const auto shares = SharesBySeries(view);
  const auto send = [&](const char* name, const char* help, const auto& amount_of) {
    prometheus::MetricFamily family = {name, help, prometheus::MetricType::Gauge};
    for (const auto& [series, share] : shares) {
      const std::optional<int64_t> amount = amount_of(share);
      if (!amount) continue;
      family.metric.push_back({.label = {{"team", series.first}, {"vendor", series.second}},
                               .gauge = {static_cast<double>(*amount) / 1000}});
    }
    sink(std::move(family));
  };
  for (const ShareGauge& gauge : kShareGauges)
    send(gauge.name, gauge.help, [&](const TeamShare& share) { return share.*gauge.field; });
  send("cardroom_team_max_cards", "A team's limit, if it has one.",
       [](const TeamShare& share) { return share.max; });
}

void TeamTreeGauges(const std::vector<Team>& teams, MetricSink sink) {
  prometheus::MetricFamily info = {"cardroom_team_info", "Always 1.", prometheus::MetricType::Gauge};
  prometheus::MetricFamily broken = {"cardroom_team_broken",
                                     "1 if a team's quota, or one above it, is malformed or contradictory.",
                                     prometheus::MetricType::Gauge};
  const auto add_broken = [&](const std::string& team, int64_t count) {
    broken.metric.push_back({.label = {{"team", team}}, .gauge = {static_cast<double>(count)}});
  };
  const auto is_broken = [](const Team& team) { return !team.problem.empty(); };
  const std::span named = std::span(teams).first(std::min(teams.size(), kMostTeamsInMetrics));
  for (const Team& team : named) {
    info.metric.push_back(
        {.label = {{"team", TeamLabel(team.name)},
                   {"parent", team.parent == kNoTeam ? "" : TeamLabel(teams[team.parent].name)},
                   {"quota", TeamLabel(team.object)},
                   {"problem", TeamLabel(team.problem)}},
         .gauge = {1}});
    add_broken(TeamLabel(team.name), int{is_broken(team)});
  }
  if (named.size() < teams.size())
    add_broken(kOtherTeams, std::ranges::count_if(std::span(teams).subspan(named.size()), is_broken));
  sink(std::move(info));
  sink(std::move(broken));
}

}  // namespace

void TeamGauges(const View& view, MetricSink sink) {
  if (view.teams == nullptr) return;
  TeamTreeGauges(view.teams->teams, sink);
  TeamShareGauges(view, sink);
}

std::map<std::string, TeamReclaims> TeamCounters::Count(const View& view,
                                                        const std::map<std::string, TeamReclaims>& reclaims) {
  const MutexLock lock(mutex_);
  const auto name = [&](const std::string& team) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    scraped_.try_emplace(kOtherTeams);
    if (!team.empty() && scraped_.size() <= kMostTeamsInMetrics) scraped_.try_emplace(team);
  };
  for (const auto& entry : reclaims) name(entry.first);
  if (view.teams != nullptr) {
    for (const Team& team : view.teams->teams) name(team.name);
  }
  std::map<std::string, TeamReclaims> counts;
  for (const auto& [team, its] : reclaims) {
    const std::string series = scraped_.contains(team) ? team : kOtherTeams;
    if (!scraped_.at(series)) continue;
    counts[series].for_it += its.for_it;
    counts[series].from_it += its.from_it;
  }
  for (auto& [team, scraped] : scraped_) {
    counts.try_emplace(team);
    scraped = true;
  }
  return counts;
}

void TeamCounters::Scrape(const View& view, const std::map<std::string, TeamReclaims>& reclaims,
                          MetricSink sink) {
  const std::map<std::string, TeamReclaims> counts = Count(view, reclaims);
  if (counts.empty()) return;
  for (const ReclaimCounter& counter : kReclaimCounters) {
    prometheus::MetricFamily family = {counter.name, counter.help, prometheus::MetricType::Counter};
    for (const auto& [team, its] : counts) {
      for (const auto& [direction, side] : {std::pair("for", its.for_it), std::pair("from", its.from_it)}) {
        family.metric.push_back({.label = {{"team", TeamLabel(team)}, {"direction", direction}},
                                 .counter = {counter.value(side)}});
      }
    }
    sink(std::move(family));
  }
}

}  // namespace cardroom::server
