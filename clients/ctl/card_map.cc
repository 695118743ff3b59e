#include "clients/ctl/card_map.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/ctl/bar.h"
#include "clients/ctl/decision_text.h"

namespace cardroom::ctl {
namespace {

constexpr int kBarWidth = 24;
constexpr int kSummaryBarWidth = 10;
constexpr Segment kTerminating{0, '~', Tone::kWarning};
constexpr Segment kHeld{0, '+', Tone::kGood};

Segment Sized(Segment segment, int64_t amount) {
  segment.amount = amount;
  return segment;
}

bool IsClosed(const v1::NodeCards& node) {
  return node.cordoned() || !node.problem().empty() || !node.fault_taint().empty();
}

// Draws what is left as room that is not handed out.
void CloseRest(std::vector<Segment>& segments, int64_t capacity) {
  for (const Segment& segment : segments) capacity -= std::max<int64_t>(segment.amount, 0);
  segments.push_back({capacity, '/', Tone::kFaint});
}

std::string Mib(int64_t bytes) { return absl::StrCat(bytes / (1 << 20) + (bytes % (1 << 20) > 0 ? 1 : 0)); }

// Running pods get letters in turn, in two tones so that neighbours differ.
Segment MarkOf(const v1::Tenant& tenant, int& letters) {
  if (tenant.state() == v1::TENANT_STATE_TERMINATING) return kTerminating;
  if (tenant.state() == v1::TENANT_STATE_HELD) return kHeld;
  if (tenant.doubted()) return {0, '?', Tone::kWarning};
  const int letter = letters++;
  return {0, static_cast<char>('A' + letter % 26), letter % 2 == 0 ? Tone::kAccent : Tone::kPlain};
}

Text Label(const v1::Tenant& tenant, const Segment& mark) {
  return Text(std::string(1, mark.mark), mark.tone) + " " + tenant.pod().name();
}

Text Standing(const v1::Tenant& tenant) {
  Text text(absl::StrCat("priority ", tenant.priority()), Tone::kFaint);
  if (tenant.state() == v1::TENANT_STATE_TERMINATING) text += ", " + Text("terminating", kTerminating.tone);
  if (tenant.state() == v1::TENANT_STATE_HELD) text += ", " + Text("held", kHeld.tone);
  if (tenant.doubted()) text += ", " + Text("cards unknown", Tone::kWarning);
  return text;
}

std::string CoresText(const v1::CardAmount& amount) {
  return amount.cores_percent() == 0 ? "" : absl::StrCat(amount.cores_percent(), "% cores");
}

Text Condition(const v1::Card& card, bool wide) {
  Text text(wide ? card.id() : ShortCardId(card.id()), Tone::kFaint);
  const auto add = [&](const Text& word) { text += text.empty() ? word : " " + word; };
  if (card.over_committed()) add({"OVER-COMMITTED", Tone::kBad});
  if (!card.problem().empty()) add({card.problem(), Tone::kBad});
  if (const int slots = card.capacity().slot_count(); slots > 0 && card.used().slot_count() >= slots) {
    add({absl::StrCat(card.used().slot_count(), "/", slots, " slots"), Tone::kWarning});
  }
  return text;
}

void AddCard(Table& table, const v1::NodeCards& node, const v1::Card& card, bool wide) {
  const int64_t capacity = card.capacity().memory_bytes();
  const int64_t used = card.used().memory_bytes();
  std::vector<Segment> segments;
  std::vector<std::vector<Text>> rows;
  int letters = 0;
  for (const v1::Tenant& tenant : card.tenants()) {
    const Segment mark = MarkOf(tenant, letters);
    const int64_t memory = tenant.amount().memory_bytes();
    if (tenant.state() == v1::TENANT_STATE_RUNNING) segments.push_back(Sized(mark, memory));
    rows.push_back(
        {{}, " " + Label(tenant, mark), Mib(memory), "MiB", CoresText(tenant.amount()), Standing(tenant)});
  }
  segments.push_back(Sized(kTerminating, card.terminating().memory_bytes()));
  // Room that is held on top of a terminating pod is drawn as terminating until the pod is gone.
  const int64_t not_free = capacity - used - std::max<int64_t>(card.free().memory_bytes(), 0);
  segments.push_back(Sized(kHeld, std::min(card.held().memory_bytes(), not_free)));
  if (!card.problem().empty() || IsClosed(node)) CloseRest(segments, capacity);
  table.Row({absl::StrCat("#", card.index()),
             Bar(segments, capacity, kBarWidth),
             {Mib(used), used > capacity ? Tone::kBad : Tone::kStrong},
             "of " + Mib(capacity) + " MiB",
             CoresText(card.used()),
             Condition(card, wide)});
  for (std::vector<Text>& row : rows) table.Row(std::move(row));
}

void AddWholeGpus(Table& table, const v1::NodeCards& node) {
  std::vector<Segment> segments;
  std::vector<std::vector<Text>> rows;
  std::map<v1::TenantState, int64_t> gpus;
  int letters = 0;
  for (const v1::Tenant& tenant : node.whole_gpu_tenants()) {
    const Segment mark = MarkOf(tenant, letters);
    const int64_t count = tenant.whole_gpu_count();
    gpus[tenant.state()] += count;
    if (tenant.state() == v1::TENANT_STATE_RUNNING) segments.push_back(Sized(mark, count));
    rows.push_back({{},
                    " " + Label(tenant, mark),
                    absl::StrCat(count),
                    count == 1 ? "GPU" : "GPUs",
                    {},
                    Standing(tenant)});
  }
  const int64_t capacity = node.whole_gpu_count();
  const int64_t terminating = gpus[v1::TENANT_STATE_TERMINATING];
  const int64_t used = gpus[v1::TENANT_STATE_RUNNING] + terminating;
  segments.push_back(Sized(kTerminating, terminating));
  segments.push_back(Sized(kHeld, std::min(gpus[v1::TENANT_STATE_HELD] - terminating, capacity - used)));
  if (IsClosed(node)) CloseRest(segments, capacity);
  table.Row({{},
             Bar(segments, capacity, kBarWidth),
             {absl::StrCat(used), Tone::kStrong},
             "of " + Counted(capacity, "GPU"),
             {},
             {used > capacity ? "OVER-COMMITTED" : "", Tone::kBad}});
  for (std::vector<Text>& row : rows) table.Row(std::move(row));
}

Text NodeHeading(const v1::NodeCards& node) {
  std::map<std::string, int> models;
  for (const v1::Card& card : node.cards()) ++models[card.model().empty() ? "GPU" : card.model()];
  std::vector<std::string> facts;
  for (const auto& [model, count] : models) facts.push_back(absl::StrCat(count, " x ", model));
  if (node.whole_gpu_count() > 0) facts.push_back(Counted(node.whole_gpu_count(), "whole GPU"));
  facts.push_back(node.dialect());
  Text heading = Text(node.node(), Tone::kStrong) + "  " + Listing(facts);
  if (node.cordoned()) heading += ", " + Text("cordoned", Tone::kBad);
  if (!node.fault_taint().empty()) heading += ", " + Text("tainted " + node.fault_taint(), Tone::kBad);
  return heading;
}

Text MemoryUse(const v1::CardTotals& totals) {
  const int64_t capacity = totals.memory_bytes();
  if (capacity <= 0) return {};
  const int64_t used = totals.used_memory_bytes();
  const int64_t terminating = totals.terminating_memory_bytes();
  const std::vector<Segment> segments = {
      {used - terminating, '#', Tone::kAccent},
      Sized(kTerminating, terminating),
      Sized(kHeld, std::min(totals.held_memory_bytes() - terminating, capacity - used))};
  return Bar(segments, capacity, kSummaryBarWidth) +
         absl::StrFormat(" %3.0f%%", 100 * static_cast<double>(used) / static_cast<double>(capacity));
}

std::vector<Text> SummaryRow(Text name, const v1::CardTotals& row, const v1::CardTotals& total) {
  const auto rare = [&](int64_t (v1::CardTotals::*count)() const, Tone tone) {
    if ((total.*count)() == 0) return Text();
    return Text(absl::StrCat((row.*count)()), (row.*count)() == 0 ? Tone::kPlain : tone);
  };
  return {std::move(name),
          absl::StrCat(row.node_count()),
          absl::StrCat(row.card_count()),
          absl::StrCat(row.idle_count()),
          rare(&v1::CardTotals::terminating_count, kTerminating.tone),
          rare(&v1::CardTotals::held_count, kHeld.tone),
          rare(&v1::CardTotals::over_committed_count, Tone::kBad),
          rare(&v1::CardTotals::unusable_count, Tone::kBad),
          MemoryUse(row)};
}

}  // namespace

void PrintNodeCards(Terminal& terminal, const v1::NodeCards& node, bool wide) {
  terminal.Paragraph(NodeHeading(node));
  if (!node.problem().empty()) terminal.Paragraph({node.problem(), Tone::kBad}, Spaces(2));
  if (node.problem().empty() && node.has_rest()) {
    terminal.Paragraph({"it is on probation until it starts a GPU pod, because its kubelet rejected one: " +
                            node.rest().cause(),
                        Tone::kBad},
                       Spaces(2));
  }
  // Index, bar or pod, memory, its unit, cores, and remarks.
  Table table({{.min_width = 2}, {}, {"", Align::kRight, 6}, {.min_width = 12}, {"", Align::kRight, 10}, {}},
              2);
  for (const v1::Card& card : node.cards()) AddCard(table, node, card, wide);
  if (node.whole_gpu_count() > 0 || !node.whole_gpu_tenants().empty()) AddWholeGpus(table, node);
  table.Print(terminal);
}

void PrintLegend(Terminal& terminal) {
  terminal.Paragraph(
      {"Bars show memory:  A B C pods   ~ terminating   + held   . free   / unusable   ! over-committed",
       Tone::kFaint});
}

void PrintCardSummary(Terminal& terminal, const v1::CardSummary& summary) {
  std::vector<Table::Column> columns = {{"MODEL"}};
  for (const char* title : {"NODES", "CARDS", "IDLE", "TERMINATING", "HELD", "OVER", "UNUSABLE"}) {
    columns.push_back({title, Align::kRight});
  }
  columns.push_back({"MEMORY IN USE"});
  Table table(std::move(columns));
  for (const v1::CardTotals& model : summary.models()) {
    table.Row(SummaryRow(model.model().empty() ? "whole GPUs" : model.model(), model, summary.total()));
  }
  if (summary.models_size() > 1)
    table.Row(SummaryRow({"all", Tone::kStrong}, summary.total(), summary.total()));
  table.Print(terminal);
}

}  // namespace cardroom::ctl
