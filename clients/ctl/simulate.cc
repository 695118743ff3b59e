#include "clients/ctl/simulate.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/ctl/table.h"
#include "clients/simulate/mig.h"
#include "clients/simulate/plot.h"
#include "clients/simulate/starvation.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

using Json = nlohmann::ordered_json;
using simulate::Sample;

// What either mode has found, ready to be shown in any form.
struct Report {
  struct Figure {
    const char* key;  // In JSON.
    const char* title;
    int decimals;
  };
  struct Row {
    std::string policy;
    std::vector<Sample> samples;  // Beside `figures`.
    std::vector<Sample> curve;
  };

  std::string caption;
  std::string legend;
  std::vector<Figure> figures;
  std::vector<Row> rows;
  std::string plot;
};

std::vector<uint64_t> SeedsOf(const SimulateFlags& flags) {
  std::vector<uint64_t> seeds(flags.runs);
  std::iota(seeds.begin(), seeds.end(), flags.first_seed);
  return seeds;
}

std::string Caption(const SimulateFlags& flags, const std::string& setting) {
  return absl::StrCat(
      flags.pods.empty() ? "A generated workload" : std::filesystem::path(flags.pods).filename().string(),
      " on ", setting, "; ", flags.runs > 1 ? "mean of seeds " : "seed ", flags.first_seed,
      flags.runs > 1 ? absl::StrCat(" to ", flags.first_seed + flags.runs - 1) : "");
}

absl::StatusOr<Report> Packing(const SimulateFlags& flags, const simulate::Workload& workload,
                               const simulate::OnProgress& progress) {
  const simulate::PackingOptions options{flags.policies, SeedsOf(flags), flags.spread_cpu_pods, flags.burst};
  CARDROOM_ASSIGN(results, SimulatePacking(workload, options, progress));
  Report report{
      .caption = Caption(
          flags, absl::StrCat(Counted(std::ssize(workload.machines), "node"), " with ",
                              Counted(CapacityOf(workload.machines) / simulate::kWholeCard, "card"),
                              flags.spread_cpu_pods ? ", pods without a GPU spread" : "",
                              flags.burst > 0 ? absl::StrCat(", ", flags.burst, " pods in line") : "")),
      .legend = "Percent of all GPUs allocated, once the pods so far have asked for that much of them.",
      .figures = {{"allocatedAt90", "AT 90%", 2},
                  {"allocatedAt100", "AT 100%", 2},
                  {"allocatedAt130", "AT 130%", 2}}};
  for (const auto& [policy, allocated] : results)
    report.rows.push_back({policy, {allocated[90], allocated[100], allocated[130]}, allocated});
  report.plot = PlotPacking(results, report.caption);
  return report;
}

simulate::Traffic TrafficOf(const SimulateFlags& flags) {
  using enum simulate::Lifetimes;
  const std::map<std::string, simulate::Lifetimes> lifetimes = {{"lognormal", kLogNormal},
                                                                {"exponential", kExponential},
                                                                {"heavy-tailed", kHeavyTailed},
                                                                {"fixed", kFixed}};
  return {flags.hours,
          flags.load_percent,
          flags.gang_percent,
          lifetimes.at(flags.lifetimes),
          flags.checkpoint_minutes,
          flags.one_priority};
}

std::string TrafficCaption(const SimulateFlags& flags, const simulate::Workload& workload) {
  std::string unusual = flags.lifetimes == "lognormal" ? "" : ", " + flags.lifetimes + " lifetimes";
  if (flags.checkpoint_minutes > 0)
    absl::StrAppend(&unusual, ", checkpoints every ", flags.checkpoint_minutes, " min");
  if (flags.one_priority) unusual += ", one priority";
  const int64_t nodes = std::min<int64_t>(std::ssize(workload.machines), flags.max_nodes);
  return Caption(flags, absl::StrCat(Counted(nodes, "node"), ", ", flags.hours, " h at ", flags.load_percent,
                                     "% load, ", flags.gang_percent, "% gangs", unusual));
}

absl::StatusOr<Report> Preemption(const SimulateFlags& flags, const simulate::Workload& workload,
                                  const simulate::OnProgress& progress) {
  const simulate::PreemptionOptions options{flags.policies, SeedsOf(flags), TrafficOf(flags),
                                            flags.max_nodes};
  CARDROOM_ASSIGN(results, SimulatePreemption(workload, options, progress));
  Report report{
      .caption = TrafficCaption(flags, workload),
      .legend =
          "GPU-hours lost to eviction and finished; pods and cards evicted; urgent jobs' wait in seconds.",
      .figures = {{"lostGpuHours", "LOST", 0},
                  {"finishedGpuHours", "FINISHED", 0},
                  {"victims", "VICTIMS", 0},
                  {"evictedCards", "CARDS", 0},
                  {"urgentWaitMeanSeconds", "MEAN WAIT", 1},
                  {"urgentWaitP99Seconds", "P99 WAIT", 0}}};
  for (const simulate::PreemptionResult& r : results) {
    report.rows.push_back({r.policy,
                           {r.lost_gpu_hours, r.finished_gpu_hours, r.victims, r.evicted_cards,
                            r.urgent_wait_mean_seconds, r.urgent_wait_p99_seconds}});
  }
  report.plot = PlotPreemption(results, report.caption);
  return report;
}

absl::StatusOr<Report> Starvation(const SimulateFlags& flags, const simulate::Workload& workload,
                                  const simulate::OnProgress& progress) {
  const Settings settings{.starved_after = absl::Minutes(flags.starved_after_minutes),
                          .max_kept_time = absl::Hours(flags.max_kept_hours),
                          .max_kept_percent = flags.max_kept_percent};
  const simulate::StarvationOptions options{flags.policies, SeedsOf(flags), TrafficOf(flags), flags.max_nodes,
                                            settings};
  CARDROOM_ASSIGN(results, SimulateStarvation(workload, options, progress));
  Report report{.caption = TrafficCaption(flags, workload),
                .legend =
                    "Hours that jobs with pods of 8 cards wait, and the percent of them not started at the "
                    "end; the p99 "
                    "of the other GPU jobs; GPU-hours finished, lost to eviction, and idle on kept nodes.",
                .figures = {{"largeWaitP99Hours", "P99", 1},
                            {"largeWaitMeanHours", "MEAN", 1},
                            {"largeUnstartedPercent", "UNSTARTED", 0},
                            {"otherWaitP99Hours", "OTHERS", 1},
                            {"finishedGpuHours", "FINISHED", 0},
                            {"lostGpuHours", "LOST", 0},
                            {"keptIdleGpuHours", "IDLE", 0}}};
  for (const simulate::StarvationResult& r : results) {
    report.rows.push_back(
        {r.policy,
         {r.large_wait_p99_hours, r.large_wait_mean_hours, r.large_unstarted_percent, r.other_wait_p99_hours,
          r.finished_gpu_hours, r.lost_gpu_hours, r.kept_idle_gpu_hours}});
  }
  return report;
}

absl::StatusOr<Report> Mig(const SimulateFlags& flags, const simulate::OnProgress& progress) {
  CARDROOM_ASSIGN(results, simulate::SimulateMig(
                               {flags.policies, SeedsOf(flags), flags.hours, flags.load_percent}, progress));
  Report report{
      .caption = Caption(
          flags, absl::StrCat(simulate::kMigNodes, " nodes with ", simulate::kMigCardsPerNode,
                              " MIG cards each, ", flags.hours, " h at ", flags.load_percent, "% load")),
      .legend =
          "Percent of all slices that are free on cards without a place for the next pod, and that are "
          "allocated; percent turned away of the slices, and of the whole cards, that were asked for.",
      .figures = {{"strandedPercent", "STRANDED", 2},
                  {"allocatedPercent", "ALLOCATED", 2},
                  {"turnedAwayPercent", "TURNED AWAY", 2},
                  {"wholeCardsTurnedAwayPercent", "WHOLE CARDS", 2}}};
  for (const simulate::MigResult& r : results)
    report.rows.push_back({r.policy, {r.stranded, r.allocated, r.turned_away, r.whole_turned_away}});
  return report;
}

void PrintTable(const Report& report, bool deviations) {
  Terminal terminal = Terminal::Detect(std::cout, STDOUT_FILENO);
  std::vector<Table::Column> columns = {{"POLICY"}};
  for (const Report::Figure& figure : report.figures) columns.push_back({figure.title, Align::kRight});
  Table table(std::move(columns));
  for (const Report::Row& row : report.rows) {
    std::vector<Text> cells = {row.policy};
    for (size_t i = 0; i < row.samples.size(); ++i) {
      const auto format = [&](double value) {
        return absl::StrFormat("%.*f", report.figures[i].decimals, value);
      };
      Text& cell = cells.emplace_back(format(row.samples[i].Mean()));
      size_t widest = 0;
      for (const Report::Row& other : report.rows)
        widest = std::max(widest, format(other.samples[i].Deviation()).size());
      const std::string deviation = format(row.samples[i].Deviation());
      if (deviations)
        cell += Spaces(static_cast<int>(1 + widest - deviation.size())) +
                Text("(" + deviation + ")", Tone::kFaint);
    }
    table.Row(std::move(cells));
  }
  terminal.Paragraph({report.caption, Tone::kStrong});
  terminal.Line();
  table.Print(terminal);
  terminal.Line();
  terminal.Paragraph(
      {report.legend + (deviations ? " In brackets, the standard deviation between seeds." : ""),
       Tone::kFaint});
}

void PrintJson(const Report& report, const SimulateFlags& flags) {
  const auto rounded = [](double value) { return std::round(value * 1e4) / 1e4; };
  Json policies = Json::array();
  for (const Report::Row& row : report.rows) {
    Json& policy = policies.emplace_back(Json{{"policy", row.policy}});
    for (size_t i = 0; i < row.samples.size(); ++i) {
      const Sample& sample = row.samples[i];
      Json& figure = policy[report.figures[i].key];
      figure = {{"mean", rounded(sample.Mean())}, {"deviation", rounded(sample.Deviation())}};
      for (const double value : sample.values) figure["bySeed"].push_back(rounded(value));
    }
    for (const Sample& point : row.curve) policy["allocatedByLoad"].push_back(rounded(point.Mean()));
  }
  const Json all = {{"mode", flags.mode}, {"seeds", SeedsOf(flags)}, {"policies", policies}};
  std::cout << all.dump(2) << '\n';
}

absl::Status PlotError(const std::string& path) {
  return absl::InvalidArgumentError(absl::StrCat("--plot: cannot write ", path, ": ", std::strerror(errno)));
}

// Before the wait, and without touching the file.
absl::Status CheckPlotPath(const SimulateFlags& flags) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  if (fs::equivalent(flags.plot, flags.nodes, ignored) || fs::equivalent(flags.plot, flags.pods, ignored))
    return absl::InvalidArgumentError("--plot names one of the input files");
  const fs::path path = fs::exists(flags.plot, ignored) ? fs::path(flags.plot)
                                                        : fs::absolute(flags.plot, ignored).parent_path();
  return access(path.c_str(), W_OK) == 0 ? absl::OkStatus() : PlotError(flags.plot);
}

}  // namespace

absl::Status RunSimulate(const SimulateFlags& flags, bool json,
                         const std::function<void(const std::string&)>& warn) {
  CARDROOM_ASSIGN(workload, flags.nodes.empty() ? simulate::GeneratedWorkload()
                                                : simulate::ReadWorkload(flags.nodes, flags.pods));
  for (const std::string& warning : workload.warnings) warn(warning);
  if (!flags.plot.empty()) CARDROOM_RETURN_IF_ERROR(CheckPlotPath(flags));

  ProgressLine line;
  const std::string label = "Simulating " + Counted(std::ssize(flags.policies) * flags.runs, "run");
  const auto progress = [&](int64_t done, int64_t total) { line.Show(label, done, total); };
  const auto on_workload = flags.mode == "preemption"   ? Preemption
                           : flags.mode == "starvation" ? Starvation
                                                        : Packing;
  const absl::StatusOr<Report> report =
      flags.mode == "mig" ? Mig(flags, progress) : on_workload(flags, workload, progress);
  line.Clear();
  if (!report.ok()) return report.status();

  if (json) {
    PrintJson(*report, flags);
  } else {
    PrintTable(*report, flags.runs > 1);
  }
  if (flags.plot.empty()) return absl::OkStatus();
  std::ofstream file(flags.plot);
  return (file << report->plot).flush() ? absl::OkStatus() : PlotError(flags.plot);
}

}  // namespace cardroom::ctl
