#include <algorithm>

#include "clients/ctl/plan_table.h"
#include "clients/ctl/report/page.h"
#include "core/base/status.h"
#include "core/model/gpu.h"

namespace cardroom::ctl {
namespace {

// Explain judges every node, so only the first pods without a plan get their nearest miss.
constexpr int kMaxNearestMisses = 20;

absl::Status FetchNodes(const Context& context, report::Contents& contents) {
  v1::ListCardsRequest request;
  request.set_pod_namespace(context.flags.pod_namespace);
  request.set_node_selector(context.flags.node_selector);
  return context.client.ListCards(request, [&](const v1::ListCardsResponse& part) {
    contents.cards.MergeFrom(part);
    return true;
  });
}

// The room is that of all nodes with the labels, whichever are drawn.
absl::Status FetchPartShares(const Context& context, report::Contents& contents) {
  if (context.flags.pod_namespace.empty() && !HasCountedDevices(contents.cards.summary()))
    return absl::OkStatus();
  v1::ListCardsRequest request;
  request.set_node_selector(context.flags.node_selector);
  CARDROOM_ASSIGN(parts, FetchCardParts(context.client, request));
  contents.part_shares = std::move(parts.shares);
  return absl::OkStatus();
}

// A plain node has no cards to name its model, so it is found by the label that the usage goes by.
absl::Status FetchPlainModels(const Context& context, report::Contents& contents) {
  const auto& drawn = contents.cards.summary().models();
  if (std::ranges::count(drawn, "", &v1::CardTotals::model) == 0) return absl::OkStatus();
  for (const v1::ModelRoom& room : contents.usage.room()) {
    const auto shared = std::ranges::find(drawn, room.model(), &v1::CardTotals::model);
    if (room.model().empty() || (shared != drawn.end() && shared->node_count() == room.node_count()))
      continue;
    v1::ListCardsRequest request;
    (*request.mutable_node_labels())[std::string(kProductLabel)] = room.model();
    CARDROOM_RETURN_IF_ERROR(context.client.ListCards(request, [&](const v1::ListCardsResponse& part) {
      for (const v1::NodeCards& node : part.nodes()) contents.plain_models[node.node()] = room.model();
      return true;
    }));
  }
  return absl::OkStatus();
}

report::Pending InWords(const v1::PlanBacklogResponse& entry, const Context& context) {
  const absl::Time now = context.now;
  const v1::Decision& decision = entry.decision();
  const bool gated = std::ranges::count(decision.reasons(), "GATED", &v1::Reason::code) > 0;
  report::Pending pending{.entry = entry,
                          .outcome = gated ? "GATED" : OutcomeText(decision.outcome()).Render(false)};
  for (const v1::Placement& placement : decision.placements())
    pending.cards.push_back(CardsText(placement, &context.part_names));
  for (const v1::Victim& victim : decision.victims()) {
    const bool elsewhere = decision.placements_size() != 1 || victim.node() != decision.placements(0).node();
    pending.victim_facts.push_back(VictimFacts(victim, now, /*with_node=*/elsewhere).Render(false));
  }
  for (const Detail& detail : CostAndNotes(decision, now))
    pending.notes.emplace_back(detail.label, detail.text.Render(false));
  return pending;
}

absl::Status FetchPending(const Context& context, report::Contents& contents) {
  ProgressLine progress;
  int64_t planned = 0;
  return context.client.PlanBacklog([&](const v1::PlanBacklogResponse& entry) {
    planned += entry.pods_size();
    progress.Show("Planning: " + Counted(planned, "pod"), planned, entry.pending_count());
    if (HasPodIn(entry, context.flags.pod_namespace)) contents.pending.push_back(InWords(entry, context));
    return true;
  });
}

absl::Status FetchNearestMisses(const Context& context, report::Contents& contents) {
  int asked = 0;
  for (report::Pending& pending : contents.pending) {
    if (pending.outcome != "UNSCHEDULABLE") continue;
    if (++asked > kMaxNearestMisses) break;
    v1::ExplainRequest request;
    request.mutable_pod()->set_name(pending.entry.pods(0).name());
    request.set_nodes_only(true);
    const absl::StatusOr<v1::ExplainResponse> explained = context.client.Explain(request);
    // The pod has been deleted or bound since.
    if (absl::IsNotFound(explained.status()) || absl::IsFailedPrecondition(explained.status())) continue;
    CARDROOM_RETURN_IF_ERROR(explained.status());
    pending.nearest_miss = explained->nearest_miss();
  }
  return absl::OkStatus();
}

// Broken quotas have a table of their own, and do not put the figures in doubt.
std::vector<std::string> WarningsOfReading(std::vector<std::string> warnings,
                                           const v1::GetUsageResponse& usage) {
  for (const v1::TeamUsage& team : usage.teams()) {
    if (team.problem().empty()) continue;
    std::erase_if(warnings, [&](const std::string& warning) { return warning.ends_with(team.problem()); });
  }
  return warnings;
}

}  // namespace

absl::Status RunReport(const Context& context) {
  const Invocation& flags = context.flags;
  v1::GetUsageRequest request;
  request.set_pod_namespace(flags.pod_namespace);
  request.set_node_selector(flags.node_selector);
  request.set_list_stranded(true);
  CARDROOM_ASSIGN(usage, context.client.GetUsage(request));
  report::Contents contents{.time = context.now,
                            .pod_namespace = flags.pod_namespace,
                            .node_selector = flags.node_selector,
                            .warnings = WarningsOfReading(context.warnings, usage)};
  contents.usage = std::move(usage);
  for (const auto fetch : {FetchNodes, FetchPartShares, FetchPlainModels, FetchPending, FetchNearestMisses})
    CARDROOM_RETURN_IF_ERROR(fetch(context, contents));
  report::WritePage(contents, context.out);
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
