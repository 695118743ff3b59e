#include "clients/ctl/plan_table.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "adapters/documents/tenant_text.h"

namespace cardroom::ctl {
namespace {

// A runner-up takes several searches, so only the first plans get theirs.
constexpr int kMaxRunnersUp = 20;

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

void AddPods(Table& table, const v1::PlanBacklogResponse& entry, const Context& context,
             const PlanTableOptions& options) {
  const v1::Decision& decision = entry.decision();
  const int shown = static_cast<int>(std::min<size_t>(entry.pods_size(), context.list_limit()));
  for (int i = 0; i < shown; ++i) {
    const v1::Placement& placement = PlacementOf(decision, entry.pods(i));
    table.Row({{entry.pods(i).name(), Tone::kStrong},
               absl::StrCat(PriorityOf(entry, i)),
               options.from ? options.from(entry.pods(i)) : "",
               OutcomeText(decision.outcome()),
               placement.node(),
               context.flags.wide ? placement.dialect() : "",
               placement.dialect() == "none"
                   ? "none, so its scheduler may choose another node"
                   : CardsText(placement, &context.part_names, context.flags.wide)});
  }
  if (entry.outcome_before() != v1::OUTCOME_UNSPECIFIED) {
    AddDetail(table, "before",
              OutcomeText(entry.outcome_before()) +
                  (entry.outcome_before() == decision.outcome() ? ", with other victims" : ""));
  }
  if (entry.pods_size() == 1) return;
  AddDetail(table, "gang",
            absl::StrCat(decision.gang(), ": one decision for ", Counted(entry.pods_size(), "member"),
                         shown < entry.pods_size() ? "; --all lists them" : ""));
}

// A line of its own says all that there is to say.
bool IsPlain(const v1::PlanBacklogResponse& entry) {
  const v1::Decision& decision = entry.decision();
  const auto said_by_row =
      static_cast<size_t>(std::ranges::count(decision.reasons(), "WANTS_NO_GPU", &v1::Reason::code));
  return decision.outcome() == v1::OUTCOME_PLACE && entry.pods_size() == 1 &&
         entry.outcome_before() == v1::OUTCOME_UNSPECIFIED && Remarks(decision).size() == said_by_row;
}

}  // namespace

bool IsIn(const v1::PodRef& pod, const std::string& name_space) {
  return name_space.empty() || documents::IsIn(pod.name(), name_space);
}

bool HasPodIn(const v1::PlanBacklogResponse& entry, const std::string& name_space) {
  return std::ranges::any_of(entry.pods(), [&](const v1::PodRef& pod) { return IsIn(pod, name_space); });
}

void PrintPlanTable(const Context& context, std::span<const v1::PlanBacklogResponse> entries,
                    const PlanTableOptions& options) {
  const size_t limit = context.list_limit();
  Table table(
      {{"POD"}, {"PRIORITY", Align::kRight}, {"FROM"}, {"OUTCOME"}, {"NODE"}, {"DIALECT"}, {"CARDS"}});
  int runners_up = 0;
  for (const v1::PlanBacklogResponse& entry : entries) {
    AddPods(table, entry, context, options);
    if (!IsPlain(entry)) {
      AddDetails(table, entry.decision(), {.now = context.now, .limit = limit, .placements = false});
      if (options.runners_up && !entry.decision().victims().empty() && ++runners_up <= kMaxRunnersUp) {
        AddRunnerUp(table, context.client, entry);
      }
    }
    if (&entry == &entries.back() || !IsPlain(entry) || !IsPlain(*(&entry + 1))) table.Note({});
  }
  table.Print(context.terminal);
}

void PrintAffected(const Context& context, std::span<const v1::PlanBacklogResponse> affected) {
  if (affected.empty()) return;
  context.terminal.Line({"Pending pods that would fare otherwise", Tone::kStrong});
  const size_t shown = std::min(affected.size(), context.list_limit());
  PrintPlanTable(context, affected.first(shown), {});
  if (shown < affected.size())
    context.terminal.Line(absl::StrCat("and ", affected.size() - shown, " more; --all lists them"));
}

std::string AffectedInShort(std::span<const v1::PlanBacklogResponse> affected) {
  int64_t pods = 0;
  int64_t victims = 0;
  for (const v1::PlanBacklogResponse& entry : affected) {
    pods += entry.pods_size();
    victims += entry.decision().victims_size();
  }
  return absl::StrCat(Counted(pods, "pending pod"), " would fare otherwise",
                      victims == 0 ? "" : ", and evict " + Counted(victims, "pod"), ".");
}

}  // namespace cardroom::ctl
