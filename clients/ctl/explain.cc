#include <algorithm>

#include "absl/strings/str_cat.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/json.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

constexpr size_t kNodeLimit = 5;

void PrintNodes(Terminal& terminal, const v1::ExplainResponse& explained, size_t limit) {
  if (explained.nodes().empty()) return;
  terminal.Heading("Nodes, as they are now");
  Table table({{"", Align::kRight}, {}}, 2);
  for (const v1::ExplainedNodes& group : explained.nodes()) {
    Text reason(group.reason(), group.cause() == "FITS" ? Tone::kGood : Tone::kPlain);
    if (const int helped = group.eviction_could_help_count(); helped > 0 && group.cause() != "FITS") {
      reason += helped == group.nodes_size() ? "; evicting or waiting could help"
                                             : absl::StrCat("; evicting or waiting could help on ", helped);
    }
    table.Row({Counted(group.nodes_size(), "node"), reason});
    table.Row({{}, {Listing({group.nodes().begin(), group.nodes().end()}, limit), Tone::kFaint}});
  }
  table.Print(terminal);
  if (!explained.has_nearest_miss()) return;
  terminal.Heading("Nearest miss");
  terminal.Paragraph(explained.nearest_miss().node() + ": " + explained.nearest_miss().text(), Spaces(2));
}

void PrintPlan(Terminal& terminal, const v1::ExplainResponse& explained, const DetailOptions& options) {
  const v1::Decision& decision = explained.decision();
  terminal.Heading(decision.placements().empty()     ? "No plan"
                   : explained.reservation_id() != 0 ? "Plan, with its room held"
                                                     : "Plan");
  Table plan;
  if (!decision.gang().empty()) AddDetail(plan, "gang", decision.gang());
  AddDetails(plan, decision, options);
  plan.Print(terminal);
  if (!explained.has_runner_up()) return;

  terminal.Heading("Runner-up");
  Table runner_up;
  AddAlternative(runner_up, explained.runner_up(), options);
  AddDetail(runner_up, "decider", explained.decided_by());
  runner_up.Print(terminal);
}

}  // namespace

absl::Status RunExplain(const Context& context) {
  const Invocation& flags = context.flags;
  v1::ExplainRequest request;
  request.mutable_pod()->set_name(context.target_pod());
  CARDROOM_ASSIGN(explained, context.client.Explain(request));
  if (flags.json) {
    PrintJson(context.out, explained);
    return absl::OkStatus();
  }
  Terminal& terminal = context.terminal;
  const size_t limit = context.list_limit();
  terminal.Paragraph(Text(explained.pod().name(), Tone::kStrong) +
                     absl::StrCat(", priority ", explained.priority(), ": ") +
                     OutcomeText(explained.decision().outcome()));
  PrintNodes(terminal, explained, limit == SIZE_MAX ? limit : kNodeLimit);
  PrintPlan(terminal, explained, {.now = context.now, .limit = limit, .names = &context.part_names});
  PrintPods(terminal, "Protected pods, on the nodes that lack only room", explained.protected_pods(),
            explained.protected_pod_count(), limit);
  PrintPods(terminal, "Checkpoints that are ignored", explained.ignored_checkpoints(),
            explained.ignored_checkpoint_count(), limit);
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
