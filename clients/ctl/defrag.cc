#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/json.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

// A snapshot may have names that no API server would take.
std::string ShellWord(const std::string& word) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.'; };
  return std::ranges::all_of(word, plain) ? word : "'" + absl::StrReplaceAll(word, {{"'", "'\\''"}}) + "'";
}

// "n1 (#0, #1)", or several nodes.
std::string RoomText(const v1::Decision& decision, const Context& context) {
  std::vector<std::string> places;
  for (const v1::Placement& placement : decision.placements()) {
    const std::string cards = CardsText(placement, &context.part_names, context.flags.wide);
    places.push_back(placement.node() + (cards.empty() ? "" : " (" + cards + ")"));
  }
  return Listing(places, kListLimit);
}

void PrintMoveTable(const Context& context, const v1::DefragResponse& defrag) {
  Table table({{"STEP", Align::kRight},
               {"POD"},
               {"PRIORITY", Align::kRight},
               {"AT RISK"},
               {"FROM"},
               {"TO"},
               {"CARDS"}});
  for (const v1::Move& move : defrag.moves()) {
    const v1::Victim& victim = move.victim();
    table.Row({absl::StrCat(move.step()),
               {victim.pod().name(), Tone::kStrong},
               absl::StrCat(victim.priority()),
               FormatGpuHours(victim.gpu_hours_at_risk()),
               victim.node(),
               move.placement().node(),
               CardsText(move.placement(), &context.part_names, context.flags.wide)});
  }
  const v1::Decision& decision = defrag.decision();
  table.Note({});
  AddDetail(
      table, "cost",
      absl::StrCat(Counted(defrag.moves_size(), "move"), ", ", Cards(decision.cost().gpu_share_millis()),
                   ", ", FormatGpuHours(decision.cost().gpu_hours_at_risk()), " at risk; ") +
          (decision.proven_optimal() ? Text("proven cheapest", Tone::kGood)
                                     : Text("not proven cheapest", Tone::kWarning)));
  for (const v1::Reason& reason : decision.reasons()) {
    if (reason.code() != "MOVES" && reason.code() != "PROVEN") AddDetail(table, "note", reason.text());
  }
  table.Print(context.terminal);
}

void PrintMoveCommands(const Context& context, const v1::DefragResponse& defrag) {
  const server::EmbeddedOptions& source = context.flags.source.embedded;
  std::string kubectl = "  kubectl ";
  if (!source.kubeconfig.empty()) kubectl += "--kubeconfig " + ShellWord(source.kubeconfig) + " ";
  if (!source.context.empty()) kubectl += "--context " + ShellWord(source.context) + " ";
  Terminal& terminal = context.terminal;
  const auto on_nodes = [&](const std::string& verb) {
    for (const std::string& node : defrag.cordoned_nodes())
      terminal.Line(kubectl + verb + " " + ShellWord(node));
  };
  terminal.Heading("To make these moves, waiting where it says so");
  bool cordoned = false;
  for (auto move = defrag.moves().begin(); move != defrag.moves().end();) {
    if (!std::exchange(cordoned, true)) on_nodes("cordon");
    for (const int step = move->step(); move != defrag.moves().end() && move->step() == step; ++move) {
      const std::string& name = move->victim().pod().name();
      const size_t slash = name.find('/');
      // kubectl waits by name, and so for ever if a StatefulSet is quick to replace its pod.
      terminal.Line(kubectl + "delete pod --wait=false -n " + ShellWord(name.substr(0, slash)) + " " +
                    ShellWord(name.substr(slash + 1)));
      cordoned = cordoned && !move->needs_uncordon();
    }
    if (!cordoned) {
      terminal.Line({"  # Wait until that is gone. What replaces it needs the node.", Tone::kFaint});
      on_nodes("uncordon");
    }
    terminal.Line({"  # Wait until what replaces it runs.", Tone::kFaint});
  }
  if (cordoned) on_nodes("uncordon");
  terminal.Line();
}

void PrintDefrag(const Context& context, const v1::DefragResponse& defrag) {
  Terminal& terminal = context.terminal;
  const v1::Decision& decision = defrag.decision();
  const int cards = context.flags.card_count;
  const std::string goal = cards > 0                 ? Counted(cards, "whole card")
                           : decision.gang().empty() ? context.target_pod()
                                                     : "gang " + decision.gang();
  // The reasons speak of a pod, which --cards only makes up.
  const std::string reason =
      cards == 0
          ? decision.reason()
          : absl::StrReplaceAll(
                decision.reason(),
                {{"does not match the pod's node selector or affinity", "has other labels or another model"},
                 {"its cards are asked for by other resource names", "has another kind of cards"},
                 {"match the pod's model, mode or UUID filter", "are of that model"}});
  const std::string room = RoomText(decision, context);
  if (!defrag.moves().empty()) {
    terminal.Paragraph(Text(Counted(defrag.moves_size(), "move"), Tone::kStrong) + " would " +
                       (cards > 0 ? "free " : "make room for ") + goal + " on " + room + ".");
    terminal.Line();
    PrintMoveTable(context, defrag);
    PrintMoveCommands(context, defrag);
  } else if (!decision.placements().empty()) {
    terminal.Paragraph(Text("No move is needed", Tone::kGood) + " for " + goal + " on " + room + ": " +
                       reason + ".");
  } else {
    terminal.Paragraph(
        Text(decision.proven_optimal() ? "No moves would make room" : "No moves were found that make room",
             Tone::kBad) +
        " for " + goal + ": " + reason + ".");
    PrintPods(terminal, "In the way, on the node that comes closest", defrag.fixed_pods(),
              defrag.fixed_pods_size(), context.list_limit());
    if (!defrag.fixed_pods().empty()) terminal.Line();
  }
  terminal.Line("Nothing was changed.");
}

}  // namespace

absl::Status RunDefrag(const Context& context) {
  const Invocation& flags = context.flags;
  v1::DefragRequest request;
  if (flags.card_count > 0) {
    request.set_card_count(flags.card_count);
  } else {
    request.mutable_pod()->set_name(context.target_pod());
  }
  request.set_node_selector(flags.node_selector);
  request.set_model(flags.model);
  v1::DefragResponse defrag;
  CARDROOM_RETURN_IF_ERROR(context.embedded->PlanDefrag(request, &defrag));
  if (flags.json) {
    PrintDefragJson(context.out, defrag);
  } else {
    PrintDefrag(context, defrag);
  }
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
