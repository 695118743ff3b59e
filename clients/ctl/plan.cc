#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/json.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

using Backlog = std::vector<v1::PlanBacklogResponse>;

// A runner-up takes several searches, so only the first plans get theirs.
constexpr int kMaxRunnersUp = 20;

bool InNamespace(const v1::PlanBacklogResponse& entry, const std::string& name) {
  return name.empty() || std::ranges::any_of(entry.pods(), [&](const auto& pod) {
           return pod.name().starts_with(name + "/");
         });
}

absl::StatusOr<Backlog> Fetch(const Context& context) {
  Backlog backlog;
  ProgressLine progress;
  int64_t planned = 0;
  CARDROOM_RETURN_IF_ERROR(context.client.PlanBacklog([&](const v1::PlanBacklogResponse& entry) {
    planned += entry.pods_size();
    progress.Show("Planning: " + Counted(planned, "pod"), planned, entry.pending_count());
    if (!entry.pods().empty() && InNamespace(entry, context.flags.pod_namespace)) backlog.push_back(entry);
    return true;
  }));
  return backlog;
}

// Explain judges a pod as if it were first in line, so its runner-up speaks for this plan only if it
// arrives at the same victims.
void AddRunnerUp(Table& table, const client::Client& client, const v1::PlanBacklogResponse& entry) {
  v1::ExplainRequest request;
  request.mutable_pod()->set_name(entry.pods(0).name());
  const absl::StatusOr<v1::ExplainResponse> explained = client.Explain(request);
  const auto uid = [](const v1::Victim& victim) { return victim.pod().uid(); };
  if (!explained.ok() || !explained->has_runner_up() ||
      !std::ranges::equal(explained->decision().victims(), entry.decision().victims(), {}, uid, uid)) {
    return;
  }
  // An unproven plan need not beat it.
  AddDetail(table, explained->decision().proven_optimal() ? "beats" : "or", Brief(explained->runner_up()));
  AddDetail(table, "", explained->decided_by());
}

void AddPods(Table& table, const v1::PlanBacklogResponse& entry, size_t limit) {
  const v1::Decision& decision = entry.decision();
  const int shown = static_cast<int>(std::min<size_t>(entry.pods_size(), limit));
  for (int i = 0; i < shown; ++i) {
    const v1::Placement& placement = PlacementOf(decision, entry.pods(i));
    table.Row({{entry.pods(i).name(), Tone::kStrong},
               absl::StrCat(entry.priority()),
               OutcomeText(decision.outcome()),
               placement.node(),
               CardsText(placement)});
  }
  if (entry.pods_size() == 1) return;
  AddDetail(table, "gang",
            absl::StrCat(decision.gang(), ": one decision for ", Counted(entry.pods_size(), "member"),
                         shown < entry.pods_size() ? "; --all lists them" : ""));
}

// A line of its own says all that there is to say.
bool IsPlain(const v1::PlanBacklogResponse& entry) {
  const v1::Decision& decision = entry.decision();
  return decision.outcome() == v1::OUTCOME_PLACE && entry.pods_size() == 1 && Remarks(decision).empty();
}

void PrintTable(const Context& context, const Backlog& backlog) {
  const size_t limit = context.flags.all ? SIZE_MAX : kListLimit;
  Table table({{"POD"}, {"PRIORITY", Align::kRight}, {"OUTCOME"}, {"NODE"}, {"CARDS"}});
  int runners_up = 0;
  for (const v1::PlanBacklogResponse& entry : backlog) {
    AddPods(table, entry, limit);
    if (!IsPlain(entry)) {
      AddDetails(table, entry.decision(), {.now = context.now, .limit = limit, .placements = false});
      if (!entry.decision().victims().empty() && ++runners_up <= kMaxRunnersUp) {
        AddRunnerUp(table, context.client, entry);
      }
    }
    if (&entry == &backlog.back() || !IsPlain(entry) || !IsPlain(*(&entry + 1))) table.Note({});
  }
  table.Print(context.terminal);
}

void PrintTotals(Terminal& terminal, const Backlog& backlog) {
  std::map<v1::Outcome, int64_t> outcomes;
  std::set<std::string> victims;
  int64_t pods = 0;
  int64_t share = 0;
  for (const v1::PlanBacklogResponse& entry : backlog) {
    pods += entry.pods_size();
    outcomes[entry.decision().outcome()] += entry.pods_size();
    for (const v1::Victim& victim : entry.decision().victims()) {
      if (victims.insert(victim.pod().uid()).second) share += victim.gpu_share_millis();
    }
  }
  Text line = Counted(pods, "pending pod");
  const char* separator = ": ";
  for (const auto& [outcome, count] : outcomes) {
    line += absl::StrCat(std::exchange(separator, ", "), count, " ") + OutcomeText(outcome);
  }
  terminal.Paragraph(line + ".");
  const auto leaving = static_cast<int64_t>(victims.size());
  terminal.Paragraph((leaving == 0 ? "Nobody" : Counted(leaving, "pod") + " with " + Cards(share)) +
                     " would leave. Nothing was changed. `cardroomctl explain POD` says more.");
}

}  // namespace

absl::Status RunPlan(const Context& context) {
  CARDROOM_ASSIGN(backlog, Fetch(context));
  if (context.flags.json) {
    PrintPlanJson(context.out, backlog);
  } else if (backlog.empty()) {
    const std::string& name = context.flags.pod_namespace;
    context.terminal.Line("No GPU pod is pending" + (name.empty() ? "" : " in the namespace " + name) + ".");
  } else {
    PrintTable(context, backlog);
    PrintTotals(context.terminal, backlog);
  }
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
