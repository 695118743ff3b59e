#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "clients/ctl/json.h"
#include "clients/ctl/plan_table.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

struct Backlog {
  std::vector<v1::PlanBacklogResponse> entries;
  std::vector<v1::PlanBacklogResponse> affected;
  v1::PlanManifestsResponse about_manifests;
};

absl::StatusOr<Backlog> FetchBacklog(const Context& context) {
  const Invocation& flags = context.flags;
  Backlog backlog;
  ProgressLine progress;
  int64_t planned = 0;
  const auto add = [&](const v1::PlanBacklogResponse& entry) {
    planned += entry.pods_size();
    progress.Show("Planning: " + Counted(planned, "pod"), planned, entry.pending_count());
    if (backlog.about_manifests.has_workload() || HasPodIn(entry, flags.pod_namespace))
      backlog.entries.push_back(entry);
    return true;
  };
  if (context.manifests.empty()) {
    v1::PlanBacklogRequest request;
    request.set_pod_selector(flags.pod_selector);
    CARDROOM_RETURN_IF_ERROR(context.client.PlanBacklog(request, add));
    return backlog;
  }
  v1::PlanManifestsRequest request;
  request.mutable_manifests()->Add(context.manifests.begin(), context.manifests.end());
  request.set_default_namespace(context.default_namespace());
  request.set_pod_selector(flags.pod_selector);
  CARDROOM_RETURN_IF_ERROR(context.client.PlanManifests(request, [&](const v1::PlanManifestsResponse& part) {
    if (part.has_entry()) return add(part.entry());
    if (part.has_affected()) {
      backlog.affected.push_back(part.affected());
    } else {
      backlog.about_manifests = part;
    }
    return true;
  }));
  return backlog;
}

void PrintTotals(Terminal& terminal, const Backlog& backlog) {
  std::map<v1::Outcome, int64_t> outcomes;
  std::set<std::string> victims;
  int64_t pods = 0;
  int64_t share = 0;
  for (const v1::PlanBacklogResponse& entry : backlog.entries) {
    pods += entry.pods_size();
    outcomes[entry.decision().outcome()] += entry.pods_size();
    for (const v1::Victim& victim : entry.decision().victims()) {
      if (victims.insert(victim.pod().uid()).second) share += victim.gpu_share_millis();
    }
  }
  const bool is_new = backlog.about_manifests.has_workload();
  Text line = Counted(pods, is_new ? "new pod" : "pending pod");
  const char* separator = ": ";
  for (const auto& [outcome, count] : outcomes) {
    line += absl::StrCat(std::exchange(separator, ", "), count, " ") + OutcomeText(outcome);
  }
  terminal.Paragraph(line + ".");
  const auto leaving = static_cast<int64_t>(victims.size());
  terminal.Paragraph(
      (leaving == 0 ? "Nobody" : Counted(leaving, "pod") + " with " + Cards(share)) + " would leave" +
      (backlog.affected.empty() ? "." : " for the new pods. " + AffectedInShort(backlog.affected)) +
      " Nothing was changed." + (is_new ? "" : " `cardroomctl explain POD` says more."));
}

std::string NothingToPlan(const Invocation& flags, const Backlog& backlog) {
  const std::string selected = flags.pod_selector.empty() ? "" : " with the labels " + flags.pod_selector;
  if (backlog.about_manifests.has_workload()) return "No pod" + selected + " would be created.";
  const std::string& name = flags.pod_namespace;
  return "No GPU pod" + selected + " is pending" + (name.empty() ? "" : " in the namespace " + name) + ".";
}

}  // namespace

absl::Status RunPlan(const Context& context) {
  CARDROOM_ASSIGN(backlog, FetchBacklog(context));
  const v1::PlanManifestsResponse& about = backlog.about_manifests;
  for (const std::string& warning : about.warnings()) Warn(warning);
  if (context.flags.json) {
    for (const std::string& note : about.notes()) Note(note);
    PrintPlanJson(context.out, backlog.entries, about.has_workload() ? &backlog.affected : nullptr);
    return absl::OkStatus();
  }
  for (const std::string& note : about.notes()) context.terminal.Paragraph(note, {"note: ", Tone::kFaint});
  if (!about.notes().empty()) context.terminal.Line();
  if (backlog.entries.empty()) {
    context.terminal.Line(NothingToPlan(context.flags, backlog));
    PrintAffected(context, backlog.affected);
  } else {
    PrintPlanTable(context, backlog.entries, {.runners_up = context.manifests.empty()});
    PrintAffected(context, backlog.affected);
    PrintTotals(context.terminal, backlog);
  }
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
