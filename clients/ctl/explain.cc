#include <algorithm>

#include "absl/strings/str_cat.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/json.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

constexpr size_t kNodeLimit = 5;

void Heading(Terminal& terminal, const std::string& title) {
  terminal.Line();
  terminal.Line({title, Tone::kStrong});
}

void PrintNodes(Terminal& terminal, const v1::ExplainResponse& explained, size_t limit) {
  if (explained.nodes().empty()) return;
  Heading(terminal, "Nodes, as they are now");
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
  Heading(terminal, "Nearest miss");
  terminal.Paragraph(explained.nearest_miss().node() + ": " + explained.nearest_miss().text(), Spaces(2));
}

void PrintPlan(Terminal& terminal, const v1::ExplainResponse& explained, const DetailOptions& options) {
  const v1::Decision& decision = explained.decision();
  Heading(terminal, decision.placements().empty()     ? "No plan"
                    : explained.reservation_id() != 0 ? "Plan, with its room held"
                                                      : "Plan");
  Table plan;
  if (!decision.gang().empty()) AddDetail(plan, "gang", decision.gang());
  AddDetails(plan, decision, options);
  plan.Print(terminal);
  if (!explained.has_runner_up()) return;

  Heading(terminal, "Runner-up");
  Table runner_up;
  AddAlternative(runner_up, explained.runner_up(), options);
  AddDetail(runner_up, "decider", explained.decided_by());
  runner_up.Print(terminal);
}

// `count` includes the pods that the server has left out.
void PrintPods(Terminal& terminal, const std::string& title, const auto& pods, int64_t count, size_t limit) {
  if (pods.empty()) return;
  Heading(terminal, title);
  Table table({{}, {}, {}}, 2);
  const int shown = static_cast<int>(std::min<size_t>(pods.size(), limit));
  for (int i = 0; i < shown; ++i) table.Row({pods[i].pod().name(), pods[i].node(), pods[i].reason()});
  if (const int64_t more = count - shown; more > 0) {
    table.Note(absl::StrCat("and ", more, " more", limit == SIZE_MAX ? "" : "; --all lists them"), Spaces(2));
  }
  table.Print(terminal);
}

}  // namespace

absl::Status RunExplain(const Context& context) {
  const Invocation& flags = context.flags;
  const bool qualify = !flags.pod_namespace.empty() && flags.target.find('/') == std::string::npos;
  v1::ExplainRequest request;
  request.mutable_pod()->set_name(qualify ? flags.pod_namespace + "/" + flags.target : flags.target);
  CARDROOM_ASSIGN(explained, context.client.Explain(request));
  if (flags.json) {
    PrintJson(context.out, explained);
    return absl::OkStatus();
  }
  Terminal& terminal = context.terminal;
  const size_t limit = flags.all ? SIZE_MAX : kListLimit;
  terminal.Paragraph(Text(explained.pod().name(), Tone::kStrong) +
                     absl::StrCat(", priority ", explained.priority(), ": ") +
                     OutcomeText(explained.decision().outcome()));
  PrintNodes(terminal, explained, flags.all ? SIZE_MAX : kNodeLimit);
  PrintPlan(terminal, explained, {.now = context.now, .limit = limit});
  PrintPods(terminal, "Protected pods, on the nodes that lack only room", explained.protected_pods(),
            explained.protected_pod_count(), limit);
  PrintPods(terminal, "Checkpoints that are ignored", explained.ignored_checkpoints(),
            explained.ignored_checkpoint_count(), limit);
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
