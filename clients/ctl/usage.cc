#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "clients/ctl/commands.h"
#include "clients/ctl/json.h"
#include "clients/ctl/team_table.h"
#include "core/base/status.h"

namespace cardroom::ctl {
namespace {

using UsageRows = google::protobuf::RepeatedPtrField<v1::UsageRow>;

std::string Gib(int64_t bytes) { return absl::StrFormat("%.1f GiB", static_cast<double>(bytes) / (1 << 30)); }

std::string ModelName(const std::string& model) { return model.empty() ? "unnamed" : model; }

// "2.50 (3 pods)", and with `wide` their memory and cores too.
Text Waiting(const v1::GpuAmount& amount, bool wide) {
  if (amount.pod_count() == 0) return {"-", Tone::kFaint};
  return absl::StrCat(
      InCards(amount.gpu_share_millis()), " (", Counted(amount.pod_count(), "pod"),
      wide ? absl::StrCat(", ", Gib(amount.memory_bytes()), ", ", amount.cores_percent(), "%") : "", ")");
}

void PrintUsageRows(const Context& context, const std::string& title, const UsageRows& rows,
                    const v1::UsageRow* total) {
  const bool by_model = title == "MODEL";
  std::vector<Table::Column> columns = {{title}};
  for (const char* name : {"PODS", "CARDS", "MEMORY", "CORES", "HELD", "PENDING"})
    columns.push_back({name, Align::kRight});
  Table table(std::move(columns));
  const auto add = [&](Text name, const v1::UsageRow& row) {
    const v1::GpuAmount& running = row.running();
    // A plain device plugin does not tell.
    const bool memory_known = running.memory_bytes() > 0 || running.pod_count() == 0;
    table.Row({std::move(name),
               absl::StrCat(running.pod_count()),
               {InCards(running.gpu_share_millis()), Tone::kStrong},
               memory_known ? Gib(running.memory_bytes()) : "?",
               absl::StrCat(running.cores_percent(), "%"),
               Waiting(row.held(), context.flags.wide),
               by_model ? Text() : Waiting(row.pending(), context.flags.wide)});
  };
  const int shown = static_cast<int>(std::min<size_t>(rows.size(), context.list_limit()));
  for (int i = 0; i < shown; ++i)
    add(title == "PRIORITY" ? absl::StrCat(rows[i].priority()) : ModelName(rows[i].name()), rows[i]);
  if (shown < rows.size()) table.Note(absl::StrCat("and ", rows.size() - shown, " more; --all lists them"));
  if (total != nullptr && rows.size() > 1) add({"all", Tone::kStrong}, *total);
  table.Print(context.terminal);
}

// With `parts`, it prints the instances and replicas, and otherwise the cards.
void PrintFreeRoom(Terminal& terminal, const v1::GetUsageResponse& usage, const CardParts& known,
                   bool parts) {
  std::vector<Table::Column> columns = {{"MODEL"}};
  for (const char* name :
       {"EACH", parts ? "DEVICES" : "CARDS", "IDLE", "PARTLY FREE", "STRANDED", "UNUSABLE", "FREE NODES"})
    columns.push_back({name, Align::kRight});
  Table table(std::move(columns));
  bool any = false;
  for (const v1::ModelRoom& room : usage.room()) {
    if (known.shares.contains(room.model()) != parts) continue;
    any = true;
    const double each = parts ? known.shares.at(room.model()) : 1;
    const auto amount = [&](int64_t thousandths) {
      return parts ? absl::StrFormat("%.0f", static_cast<double>(thousandths) / 1000 / each)
                   : InCards(thousandths);
    };
    int64_t stranded = 0;
    for (const v1::Stranded& part : room.stranded()) stranded += part.gpu_share_millis();
    table.Row({ModelName(room.model()),
               parts ? Share(each) : "",
               absl::StrCat(room.card_count()),
               {absl::StrCat(room.idle_count()), Tone::kStrong},
               parts ? "" : InCards(room.partly_free_share_millis()),
               {amount(stranded), stranded > 0 ? Tone::kWarning : Tone::kPlain},
               absl::StrCat(room.unusable_count()),
               absl::StrCat(room.free_node_count(), " of ", room.node_count())});
    for (const v1::Stranded& part : room.stranded())
      table.Note((part.gpu_share_millis() < 10 && !parts ? "under 0.01" : amount(part.gpu_share_millis())) +
                     " stranded, because " + part.reason(),
                 Spaces(2));
  }
  if (!any) return;
  terminal.Heading(parts ? "What is left, in MIG instances and replicas" : "What is left, in cards");
  table.Print(terminal);
}

std::string PartText(const v1::LargestFit& part, bool counted) {
  if (counted) return Counted(part.card_count(), "device");
  if (part.memory_bytes() == 0) return "a slot of a shared card";
  return absl::StrCat(part.memory_bytes() >> 20, " MiB and ", part.cores_percent(),
                      "% of the cores of a shared card");
}

std::string Where(const v1::LargestFit& fit) {
  return absl::StrCat(
      " on ", fit.node(), ", with ", static_cast<double>(fit.node_cpu_millis()) / 1000, " CPUs and ",
      Gib(fit.node_memory_bytes()), " of memory",
      fit.taints().empty() ? "" : ", for a pod that tolerates " + absl::StrJoin(fit.taints(), ", "));
}

void PrintLargestFits(Terminal& terminal, const v1::GetUsageResponse& usage, const CardParts& known) {
  Table table({{}, {}}, 2);
  for (const v1::ModelRoom& room : usage.room()) {
    std::string name = ModelName(room.model());
    const v1::LargestFit& part = room.part_of_card();
    if (room.has_whole_cards())
      table.Row({std::exchange(name, ""),
                 Counted(room.whole_cards().card_count(), "whole card") + Where(room.whole_cards())});
    if (room.has_part_of_card()) {
      table.Row({std::exchange(name, ""), PartText(part, known.shares.contains(room.model())) + Where(part)});
    }
    if (!name.empty()) table.Row({name, "nothing"});
  }
  terminal.Heading("The largest requests that would fit now");
  table.Print(terminal);
}

void PrintKeptRooms(const Context& context, const v1::GetUsageResponse& usage) {
  if (usage.kept_rooms().empty()) return;
  Table table({{"KEPT FOR"},
               {"PRIORITY", Align::kRight},
               {"IDLE", Align::kRight},
               {"SINCE", Align::kRight},
               {"ENDS IN", Align::kRight},
               {"NODES"}});
  for (const v1::KeptRoom& kept : usage.kept_rooms()) {
    table.Row({kept.gang().empty() ? kept.pod().name() : "gang " + kept.gang(), absl::StrCat(kept.priority()),
               InCards(kept.idle_share_millis()), Age(context.now - ToTime(kept.create_time())),
               Age(ToTime(kept.expire_time()) - context.now),
               Listing({kept.nodes().begin(), kept.nodes().end()}, context.list_limit())});
  }
  context.terminal.Heading("Room that is kept for jobs that have waited long");
  table.Print(context.terminal);
}

void PrintUsage(const Context& context, const v1::GetUsageResponse& usage, const CardParts& known) {
  Terminal& terminal = context.terminal;
  if (usage.namespaces().empty()) {
    const Invocation& flags = context.flags;
    const bool filtered = !(flags.pod_namespace + flags.pod_selector + flags.node_selector).empty();
    terminal.Line(filtered ? "No GPU pod passes the filters." : "No pod uses or wants a GPU.");
  } else {
    PrintUsageRows(context, "NAMESPACE", usage.namespaces(), &usage.total());
    terminal.Line();
    PrintUsageRows(context, "PRIORITY", usage.priorities(), nullptr);
  }
  if (!usage.models().empty()) {
    terminal.Line();
    PrintUsageRows(context, "MODEL", usage.models(), nullptr);
  }
  PrintTeams(context, usage);
  PrintKeptRooms(context, usage);
  if (usage.room().empty())
    return terminal.Line(context.flags.node_selector.empty() ? "No node has GPUs."
                                                             : "No GPU node has those labels.");
  PrintFreeRoom(terminal, usage, known, /*parts=*/false);
  PrintFreeRoom(terminal, usage, known, /*parts=*/true);
  PrintLargestFits(terminal, usage, known);
}

}  // namespace

absl::Status RunUsage(const Context& context) {
  v1::GetUsageRequest request;
  request.set_pod_namespace(context.flags.pod_namespace);
  request.set_pod_selector(context.flags.pod_selector);
  request.set_node_selector(context.flags.node_selector);
  request.set_list_stranded(context.flags.json && context.flags.all);
  CARDROOM_ASSIGN(usage, context.client.GetUsage(request));
  if (context.flags.json) {
    PrintJson(context.out, usage);
  } else {
    v1::ListCardsRequest nodes;
    nodes.set_node_selector(context.flags.node_selector);
    CARDROOM_ASSIGN(parts, FetchCardParts(context.client, nodes));
    PrintUsage(context, usage, parts);
  }
  return absl::OkStatus();
}

}  // namespace cardroom::ctl
