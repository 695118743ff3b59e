#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "clients/ctl/card_map.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/json.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

constexpr int kMaxDrawnNodes = 20;
constexpr int kMaxNamedNodes = 5;

v1::ListCardsRequest Filters(const Invocation& flags) {
  v1::ListCardsRequest request;
  request.mutable_nodes()->Assign(flags.cards.nodes.begin(), flags.cards.nodes.end());
  request.set_node_selector(flags.node_selector);
  request.set_model(flags.model);
  request.set_pod_namespace(flags.pod_namespace);
  for (const std::string& state : flags.cards.states) {
    const std::string name =
        "CARD_CONDITION_" + absl::AsciiStrToUpper(absl::StrReplaceAll(state, {{"-", "_"}}));
    if (v1::CardCondition condition{}; v1::CardCondition_Parse(name, &condition))
      request.add_conditions(condition);
  }
  return request;
}

absl::StatusOr<v1::ListCardsResponse> Fetch(const client::Client& client,
                                            const v1::ListCardsRequest& request) {
  v1::ListCardsResponse whole;
  CARDROOM_RETURN_IF_ERROR(client.ListCards(request, [&](const v1::ListCardsResponse& part) {
    whole.MergeFrom(part);
    return true;
  }));
  return whole;
}

// Names the nodes too where one more filter finds them, since they may not be among those drawn.
void PrintOverCommitted(const Context& context, const v1::CardSummary& summary) {
  const int64_t count = summary.total().over_committed_count();
  if (count == 0) return;
  Text line(Counted(count, "card") + (count == 1 ? " is" : " are") + " over-committed", Tone::kBad);
  v1::ListCardsRequest request = Filters(context.flags);
  request.clear_conditions();
  request.add_conditions(v1::CARD_CONDITION_OVER_COMMITTED);
  request.set_limit(kMaxNamedNodes);
  if (const auto found = Fetch(context.client, request);
      found.ok() && found->summary().total().over_committed_count() == count) {
    std::vector<std::string> names;
    for (const v1::NodeCards& node : found->nodes()) names.push_back(node.node());
    line += " on " + Listing(names, kMaxNamedNodes, found->summary().total().node_count());
  }
  context.terminal.Line();
  context.terminal.Paragraph(line + ": pods there were promised more than the card has.");
}

void PrintMap(const Context& context, const v1::ListCardsResponse& cards, const CardParts& parts,
              bool filtered) {
  Terminal& terminal = context.terminal;
  const v1::CardSummary& summary = cards.summary();
  const int64_t passed = summary.total().node_count();
  if (passed == 0 && cards.nodes().empty()) {
    if (summary.gpu_node_count() == 0) return terminal.Line("No node has GPUs.");
    return terminal.Line("No GPU node passes the filters, of " + absl::StrCat(summary.gpu_node_count()) +
                         ".");
  }
  // The first few of thousands of nodes would tell nothing.
  const int drawn = filtered || passed <= cards.nodes_size() ? cards.nodes_size() : 0;
  for (int i = 0; i < drawn; ++i) {
    PrintNodeCards(terminal, cards.nodes(i), context.flags.wide);
    terminal.Line();
  }
  if (drawn > 0) {
    PrintLegend(terminal, cards.nodes());
    terminal.Line();
  }
  PrintCardSummary(terminal, summary, parts.shares);
  PrintOverCommitted(context, summary);
  if (drawn >= passed || context.flags.cards.summary) return;
  terminal.Line();
  terminal.Paragraph(absl::StrCat(Counted(passed - drawn, "node"),
                                  " not drawn. Name nodes, filter with --only, ",
                                  "--model, -l or -n, or add --all."));
}

}  // namespace

absl::Status RunCards(const Context& context) {
  const Invocation& flags = context.flags;
  v1::ListCardsRequest request = Filters(flags);
  const bool filtered = request.ByteSizeLong() != 0;
  request.set_summary_only(flags.cards.summary);
  if (!flags.json && !flags.all && flags.cards.nodes.empty()) request.set_limit(kMaxDrawnNodes);
  CARDROOM_ASSIGN(cards, Fetch(context.client, request));
  if (flags.json) {
    PrintJson(context.out, cards);
    return absl::OkStatus();
  }
  CARDROOM_ASSIGN(parts,
                  HasCountedDevices(cards.summary()) ? FetchCardParts(context.client, request) : CardParts{});
  PrintMap(context, cards, parts, filtered);
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
