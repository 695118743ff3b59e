#include "clients/ctl/card_map.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/ctl/bar.h"
#include "clients/ctl/decision_text.h"
#include "clients/ctl/report/claims.h"
#include "clients/ctl/report/slots.h"

namespace cardroom::ctl {
namespace {

using report::HasOnlySlots;
using Tenants = google::protobuf::RepeatedPtrField<v1::Tenant>;

constexpr int kBarWidth = 24;
constexpr int kSummaryBarWidth = 10;
constexpr size_t kMostOtherUsers = 4;
constexpr Segment kTerminating{0, '~', Tone::kWarning};
constexpr Segment kHeld{0, '+', Tone::kGood};
constexpr Segment kUnknown{0, '?', Tone::kWarning};
constexpr Segment kClosed{0, '/', Tone::kFaint};
constexpr Segment kFree{0, kFreeMark, Tone::kFaint};
constexpr Segment kOverlap{0, '!', Tone::kBad};

Segment Sized(Segment segment, int64_t amount) {
  segment.amount = amount;
  return segment;
}

bool IsClosed(const v1::NodeCards& node) {
  return node.cordoned() || (!node.problem().empty() && !node.partly_usable()) || !node.fault_taint().empty();
}

// Draws what is left as room that is not handed out.
void CloseRest(std::vector<Segment>& segments, int64_t capacity) {
  for (const Segment& segment : segments) capacity -= std::max<int64_t>(segment.amount, 0);
  segments.push_back(Sized(kClosed, capacity));
}

std::string Mib(int64_t bytes) { return absl::StrCat(bytes / (1 << 20) + (bytes % (1 << 20) > 0 ? 1 : 0)); }

// Running pods get letters in turn, in two tones so that neighbours differ.
Segment MarkOf(const v1::Tenant& tenant, int& letters) {
  if (tenant.state() == v1::TENANT_STATE_TERMINATING) return kTerminating;
  if (tenant.state() == v1::TENANT_STATE_HELD) return kHeld;
  if (tenant.doubted()) return kUnknown;
  const int letter = letters++;
  return {0, static_cast<char>('A' + letter % 26), letter % 2 == 0 ? Tone::kAccent : Tone::kPlain};
}

Text Label(const v1::Tenant& tenant, const Segment& mark) {
  return Text(std::string(1, mark.mark), mark.tone) + " " +
         (tenant.has_pod() ? tenant.pod().name() : tenant.claim().name());
}

// `claim` is what there is to say of its claim.
Text Standing(const v1::Tenant& tenant, const std::string& claim = "") {
  Text text;
  for (const v1::MigInstance& instance : tenant.instances())
    text += instance.profile() + " at " + SliceRange(instance) + ", ";
  if (!tenant.has_pod()) return text + "a claim with no pod here" + (claim.empty() ? "" : ", " + claim);
  if (!claim.empty()) text += claim + ", ";
  text += Text(absl::StrCat("priority ", tenant.priority()), Tone::kFaint);
  if (tenant.state() == v1::TENANT_STATE_TERMINATING) text += ", " + Text("terminating", kTerminating.tone);
  if (tenant.state() == v1::TENANT_STATE_HELD) text += ", " + Text("held", kHeld.tone);
  if (tenant.doubted()) text += ", " + Text("cards unknown", Tone::kWarning);
  return text;
}

std::string CoresText(const v1::CardAmount& amount) {
  return amount.cores_percent() == 0 ? "" : absl::StrCat(amount.cores_percent(), "% cores");
}

Text Condition(const v1::Card& card, bool wide) {
  const std::string& id = card.id();
  Text text(wide ? id : card.driver().empty() ? ShortCardId(id) : id.substr(id.rfind('/') + 1), Tone::kFaint);
  const auto add = [&](const Text& word) { text += text.empty() ? word : " " + word; };
  if (card.over_committed()) add({"OVER-COMMITTED", Tone::kBad});
  if (!card.problem().empty()) add({card.problem(), Tone::kBad});
  if (const int slots = card.capacity().slot_count();
      slots > 0 && card.used().slot_count() >= slots && !HasOnlySlots(card)) {
    add({absl::StrCat(card.used().slot_count(), "/", slots, " slots"), Tone::kWarning});
  }
  return text;
}

// One segment for each slice of a MIG card. `marks` is beside its tenants.
std::vector<Segment> SliceSegments(const v1::Card& card, const std::vector<Segment>& marks, Segment rest) {
  std::vector<std::optional<Segment>> owners(card.slice_count());
  for (int i = 0; i < card.tenants_size(); ++i) {
    const v1::Tenant& tenant = card.tenants(i);
    if ((tenant.instances().empty() && !tenant.has_claim()) || tenant.doubted()) rest = kUnknown;
    // The pods of one claim have the same slices.
    const bool may_overlap = tenant.claim().pod_count() > 1 && !card.over_committed();
    for (const v1::MigInstance& instance : tenant.instances()) {
      const int end = std::min(instance.first_slice() + instance.slice_count(), card.slice_count());
      for (int slice = std::max(instance.first_slice(), 0); slice < end; ++slice) {
        // Holds come last, and show only once the pods in their place are gone.
        if (!owners[slice]) {
          owners[slice] = marks[i];
        } else if (tenant.state() != v1::TENANT_STATE_HELD && !may_overlap) {
          owners[slice] = kOverlap;
        }
      }
    }
  }
  std::vector<Segment> segments;
  segments.reserve(owners.size());
  for (const std::optional<Segment>& owner : owners) segments.push_back(Sized(owner.value_or(rest), 1));
  return segments;
}

// In bytes, or in thousandths of a card that is shown in percent.
int64_t Extent(const v1::Card& card, const v1::CardAmount& amount) {
  return report::IsShownInPercent(card) ? amount.share_millis() : amount.memory_bytes();
}

std::string ExtentText(const v1::Card& card, const v1::CardAmount& amount) {
  return report::IsShownInPercent(card) ? absl::StrCat(report::InPercent(amount))
                                        : Mib(amount.memory_bytes());
}

std::vector<Segment> MemorySegments(const v1::Card& card, const std::vector<Segment>& marks, bool closed) {
  const int64_t capacity = Extent(card, card.capacity());
  std::vector<Segment> segments;
  for (int i = 0; i < card.tenants_size(); ++i) {
    if (card.tenants(i).state() == v1::TENANT_STATE_RUNNING)
      segments.push_back(Sized(marks[i], Extent(card, card.tenants(i).amount())));
  }
  segments.push_back(Sized(kTerminating, Extent(card, card.terminating())));
  // Room that is held on top of a terminating pod is drawn as terminating until the pod is gone.
  const int64_t not_free =
      capacity - Extent(card, card.used()) - std::max<int64_t>(Extent(card, card.free()), 0);
  segments.push_back(Sized(kHeld, std::min(Extent(card, card.held()), not_free)));
  if (closed) CloseRest(segments, capacity);
  return segments;
}

void AddFreeProfiles(Table& table, const v1::Card& card) {
  const std::vector<std::string> profiles(card.free_profiles().begin(), card.free_profiles().end());
  table.Row({{},
             " " + Text(std::string(1, kFreeMark) + " free", kFree.tone),
             {},
             {},
             {},
             profiles.empty() ? Text("no profile fits", Tone::kWarning) : Text("fits " + Listing(profiles))});
}

void AddCard(Table& table, const v1::NodeCards& node, const v1::Card& card, bool wide) {
  const int64_t capacity = Extent(card, card.capacity());
  const int64_t used = Extent(card, card.used());
  const std::string unit = report::IsShownInPercent(card) ? "%" : "MiB";
  const bool closed = !card.problem().empty() || IsClosed(node);
  const bool by_slices = card.slice_count() > 0;
  const bool by_slots = HasOnlySlots(card);
  std::vector<Segment> marks;
  int letters = 0;
  for (const v1::Tenant& tenant : card.tenants()) marks.push_back(MarkOf(tenant, letters));
  const std::vector<Segment> segments =
      by_slices ? SliceSegments(card, marks, closed ? kClosed : kFree) : MemorySegments(card, marks, closed);
  table.Row({absl::StrCat("#", card.index()),
             Bar(segments, by_slices ? card.slice_count() : capacity, kBarWidth),
             {ExtentText(card, card.used()), used > capacity ? Tone::kBad : Tone::kStrong},
             "of " + (by_slots ? Counted(card.capacity().slot_count(), "slot")
                               : ExtentText(card, card.capacity()) + " " + unit),
             CoresText(card.used()),
             Condition(card, wide)});
  for (int i = 0; i < card.tenants_size(); ++i) {
    const v1::Tenant& tenant = card.tenants(i);
    const v1::CardAmount& amount = tenant.amount();
    table.Row({{},
               " " + Label(tenant, marks[i]),
               ExtentText(card, amount),
               !by_slots                  ? unit
               : amount.slot_count() == 1 ? "slot"
                                          : "slots",
               CoresText(amount),
               Standing(tenant, report::ClaimFacts(card, tenant, /*brief=*/!wide))});
  }
  const bool any_free = by_slices ? std::ranges::count(segments, kFreeMark, &Segment::mark) > 0
                                  : !closed && !card.free_profiles().empty();
  if (any_free && (wide || !card.tenants().empty())) AddFreeProfiles(table, card);
}

// What a plain device plugin advertises under one name. `noun` is the word for one.
void AddDevices(Table& table, const v1::NodeCards& node, int64_t capacity, const Tenants& tenants,
                const std::string& noun) {
  std::vector<Segment> segments;
  std::vector<std::vector<Text>> rows;
  std::map<v1::TenantState, int64_t> gpus;
  int letters = 0;
  for (const v1::Tenant& tenant : tenants) {
    const Segment mark = MarkOf(tenant, letters);
    const int64_t count = tenant.whole_gpu_count();
    gpus[tenant.state()] += count;
    if (tenant.state() == v1::TENANT_STATE_RUNNING) segments.push_back(Sized(mark, count));
    rows.push_back({{},
                    " " + Label(tenant, mark),
                    absl::StrCat(count),
                    count == 1 ? noun : noun + "s",
                    {},
                    Standing(tenant)});
  }
  const int64_t terminating = gpus[v1::TENANT_STATE_TERMINATING];
  const int64_t used = gpus[v1::TENANT_STATE_RUNNING] + terminating;
  segments.push_back(Sized(kTerminating, terminating));
  segments.push_back(Sized(kHeld, std::min(gpus[v1::TENANT_STATE_HELD] - terminating, capacity - used)));
  if (IsClosed(node)) CloseRest(segments, capacity);
  table.Row({{},
             Bar(segments, capacity, kBarWidth),
             {absl::StrCat(used), Tone::kStrong},
             "of " + Counted(capacity, noun),
             {},
             {used > capacity ? "OVER-COMMITTED" : "", Tone::kBad}});
  for (std::vector<Text>& row : rows) table.Row(std::move(row));
}

// A node's `whole_gpu_count` may count instances or replicas, which are then among its counted devices too.
bool HasWholeGpus(const v1::NodeCards& node) {
  return (node.whole_gpu_count() > 0 || !node.whole_gpu_tenants().empty()) &&
         std::ranges::none_of(node.counted(), &v1::CountedDevices::as_whole_gpus);
}

// "nvidia.com/gpu.shared, 0.25 cards each, at most one for a container".
Text CountedHeading(const v1::CountedDevices& devices) {
  return devices.resource() +
         Text(absl::StrCat(", ", Share(devices.share()), " each",
                           devices.one_per_container() ? ", at most one for a container" : ""),
              Tone::kFaint);
}

Text NodeHeading(const v1::NodeCards& node) {
  std::map<std::string, int64_t> models;
  for (const v1::Card& card : node.cards()) {
    const char* mode = !card.partitions().empty() ? " with partitions"
                       : card.slice_count() > 0   ? " in MIG mode"
                                                  : "";
    ++models[(card.model().empty() ? "GPU" : card.model()) + mode];
  }
  for (const v1::CountedDevices& devices : node.counted()) models[devices.model()] += devices.device_count();
  std::vector<std::string> facts;
  for (const auto& [model, count] : models) facts.push_back(absl::StrCat(count, " x ", model));
  if (node.whole_gpu_count() > 0 && HasWholeGpus(node))
    facts.push_back(Counted(node.whole_gpu_count(), "whole GPU"));
  facts.push_back(node.dialect());
  Text heading = Text(node.node(), Tone::kStrong) + "  " + Listing(facts);
  if (node.partly_usable()) heading += ", " + Text("partly usable", Tone::kWarning);
  if (node.cordoned()) heading += ", " + Text("cordoned", Tone::kBad);
  if (!node.fault_taint().empty()) heading += ", " + Text("tainted " + node.fault_taint(), Tone::kBad);
  return heading;
}

// Each family numbers its cards from 0, so a node with several kinds of devices names each.
void AddAllDevices(Table& table, const v1::NodeCards& node, bool wide) {
  const auto& cards = node.cards();
  const bool mixed =
      !node.counted().empty() ||
      (!cards.empty() && (HasWholeGpus(node) || cards[0].family() != cards.rbegin()->family()));
  for (int i = 0; i < cards.size(); ++i) {
    const std::string& family = cards[i].family();
    if (mixed && (i == 0 || family != cards[i - 1].family()))
      table.Note((family.empty() ? "NVIDIA" : family) + " cards", Spaces(2));
    AddCard(table, node, cards[i], wide);
  }
  if (HasWholeGpus(node)) {
    if (mixed) table.Note("whole GPUs", Spaces(2));
    AddDevices(table, node, node.whole_gpu_count(), node.whole_gpu_tenants(), "GPU");
  }
  for (const v1::CountedDevices& devices : node.counted()) {
    table.Note(CountedHeading(devices), Spaces(2));
    AddDevices(table, node, devices.device_count(), devices.tenants(), "device");
  }
  for (const v1::OtherDevices& devices : node.other_devices()) {
    std::set<std::string> users;
    for (const v1::Tenant& tenant : devices.tenants()) {
      if (tenant.state() != v1::TENANT_STATE_HELD) users.insert(report::TenantName(tenant));
    }
    const std::string names = Listing({users.begin(), users.end()}, wide ? SIZE_MAX : kMostOtherUsers);
    table.Note(
        {"also " + report::OtherDevicesText(devices) + (users.empty() ? "" : ": " + names), Tone::kFaint},
        Spaces(2));
  }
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

std::vector<Text> SummaryRow(Text name, const v1::CardTotals& row, const v1::CardTotals& total, Text last) {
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
          std::move(last)};
}

Table SummaryTable(const char* first, const char* count, const char* last) {
  std::vector<Table::Column> columns = {{first}};
  for (const char* title : {"NODES", count, "IDLE", "TERMINATING", "HELD", "OVER", "UNUSABLE"}) {
    columns.push_back({title, Align::kRight});
  }
  columns.push_back({last});
  return Table(std::move(columns));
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
  AddAllDevices(table, node, wide);
  table.Print(terminal);
}

void PrintLegend(Terminal& terminal, const google::protobuf::RepeatedPtrField<v1::NodeCards>& nodes) {
  terminal.Paragraph(
      {"Bars show memory:  A B C pods   ~ terminating   + held   . free   / unusable   ! over-committed",
       Tone::kFaint});
  const auto has_mig = [](const v1::NodeCards& node) {
    return std::ranges::any_of(node.cards(), [](const v1::Card& card) { return card.slice_count() > 0; });
  };
  if (std::ranges::any_of(nodes, has_mig))
    terminal.Paragraph({"A MIG card's bar shows its memory slices, from slice 0 on the left.", Tone::kFaint});
}

void PrintCardSummary(Terminal& terminal, const v1::CardSummary& summary,
                      const std::map<std::string, double>& part_shares) {
  Table cards = SummaryTable("MODEL", "CARDS", "MEMORY IN USE");
  std::vector<const v1::CardTotals*> parts;
  for (const v1::CardTotals& model : summary.models()) {
    if (part_shares.contains(model.model())) {
      parts.push_back(&model);
    } else {
      cards.Row(SummaryRow(model.model().empty() ? "whole GPUs" : model.model(), model, summary.total(),
                           MemoryUse(model)));
    }
  }
  const int64_t card_rows = summary.models_size() - std::ssize(parts);
  if (card_rows > 1)
    cards.Row(
        SummaryRow({"all", Tone::kStrong}, summary.total(), summary.total(), MemoryUse(summary.total())));
  cards.Print(terminal);
  if (parts.empty()) return;

  // Merging keeps each count that is not 0 in some row, which is all that decides on a column.
  v1::CardTotals any;
  for (const v1::CardTotals* model : parts) any.MergeFrom(*model);
  Table devices = SummaryTable("PARTS OF CARDS", "DEVICES", "EACH");
  for (const v1::CardTotals* model : parts)
    devices.Row(SummaryRow(model->model(), *model, any, Share(part_shares.at(model->model()))));
  if (card_rows > 0) terminal.Line();
  devices.Print(terminal);
}

}  // namespace cardroom::ctl
