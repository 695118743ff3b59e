// Which device stack serves each family of a node's cards, and the one inventory that they make up.
#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"
#include "core/base/text.h"

namespace cardroom::kube {
namespace {

using Evidence = NodeReading::Evidence;

std::string BrokenLimit(const std::vector<Card>& cards) {
  if (cards.size() > kMaxCardsPerNode)
    return "it lists more than " + std::to_string(kMaxCardsPerNode) + " cards";
  std::set<std::string_view> ids;
  for (const Card& card : cards) {
    if (card.id.empty()) return "a card has no id";
    const auto name = [&] { return "card " + documents::Quoted(card.id); };
    if (!ids.insert(card.id).second) return name() + " is listed twice";
    if (card.memory <= 0 || card.memory > kMaxCardMemory)
      return name() + " has no memory, or more than 16 TiB";
    if (std::min(card.cores, card.slots) < 0 || std::max(card.cores, card.slots) > kMaxCardUnits) {
      return name() + " has cores or slots outside 0 to " + std::to_string(kMaxCardUnits);
    }
  }
  return "";
}

void SortCards(Inventory& inventory) {
  std::vector<Card>& cards = inventory.cards;
  const auto before = [](const Card& a, const Card& b) {
    return std::tie(a.family, a.index, a.id) < std::tie(b.family, b.index, b.id);
  };
  const auto rank = [&](int32_t position) {
    return static_cast<int32_t>(
        std::ranges::count_if(cards, [&](const Card& card) { return before(card, cards[position]); }));
  };
  for (CardLink& link : inventory.links) {
    const int32_t a = rank(link.a);
    const int32_t b = rank(link.b);
    link = {std::min(a, b), std::max(a, b), link.score};
  }
  std::ranges::sort(inventory.links, {}, [](const CardLink& link) { return std::pair(link.a, link.b); });
  std::ranges::sort(cards, before);
}

bool AnyOf(const std::vector<CountedDevices>& counted, const std::string& family) {
  return std::ranges::any_of(counted,
                             [&](const CountedDevices& d) { return d.family == family && d.count > 0; });
}

// A kubelet keeps the capacity of a plugin that has died for some minutes, in case it comes back.
bool IsOnlyDown(const NodeReading& reading, const NodeView& view) {
  return reading.evidence == Evidence::kLeftOver &&
         std::ranges::any_of(reading.inventory.totals, [&](const NamedAmount& total) {
           return AmountOf(view.allocatable, total.name) == 0 && view.Capacity(total.name) > 0;
         });
}

// Puts a node's inventory together, family by family.
class Assembly {
 public:
  Assembly(const NodeView& view, const Context& context, Node& node)
      : view_(view),
        context_(context),
        node_(node),
        counted_(ReadCountedDevices(view, node.labels, context)) {}

  void Run() {
    const Field label = view_.labels[kDialectLabel];
    node_.dialect_pinned = label.present();
    if (!label.present()) {
      Detect();
    } else if (!Pin(label)) {
      return;
    }
    for (const auto& dialect : context_.dialects) {
      if (!dialect->family().empty()) AddFamily(*dialect);
    }
    Finish();
  }

 private:
  // For NVIDIA's cards. False if the label keeps every pod off the node's devices.
  bool Pin(const Field& label) {
    const std::string_view name = label.Text();
    pinned_plain_ = name == kPlainGpus.name;
    std::string known = "none, plain";
    for (const auto& dialect : context_.dialects) {
      if (!dialect->family().empty()) continue;
      known.append(", ").append(dialect->id()->name);
      if (dialect->id()->name != name) continue;
      NodeReading reading = dialect->ReadNode(view_);
      expected_ = reading.evidence == Evidence::kNone;
      node_.accepts_devices = dialect->has_devices_object();
      Add("", std::move(reading.inventory));
      return true;
    }
    if (pinned_plain_) return true;
    if (name == kNoGpus.name) {
      node_.gpus.unusable = absl::StrCat("labelled ", Absl(kDialectLabel), "=none");
    } else {
      label.WarnExpected("one of " + known);
      node_.gpus.unusable = absl::StrCat("its label ", Absl(kDialectLabel), " names an unknown dialect");
    }
    return false;
  }

  // For NVIDIA's cards. A Devices object outlives its agent too, and nothing on the Node shows whether that
  // still runs. So it yields to a plugin that is live or only down, and replaces one that is gone if the node
  // offers GPUs otherwise.
  void Detect() {
    NodeReading best;
    const bool counts = AnyOf(counted_, "");
    bool offers_gpus = counts;
    const auto rank = [&](const NodeReading& reading) {
      return std::pair(reading.evidence, IsOnlyDown(reading, view_));
    };
    for (const auto& dialect : context_.dialects) {
      if (!dialect->family().empty()) continue;
      NodeReading reading = dialect->ReadNode(view_);
      if (dialect->has_devices_object() && reading.evidence > Evidence::kNone) offers_gpus = true;
      if (rank(reading) > rank(best)) best = std::move(reading);
    }
    node_.accepts_devices = best.evidence == Evidence::kLeftOver ? offers_gpus && !IsOnlyDown(best, view_)
                                                                 : best.evidence != Evidence::kLive;
    if (best.evidence >= (counts ? Evidence::kSign : Evidence::kTrace)) Add("", std::move(best.inventory));
  }

  void AddFamily(const Dialect& dialect) {
    NodeReading reading = dialect.ReadNode(view_);
    if (reading.evidence == Evidence::kNone) return;
    if (AnyOf(counted_, dialect.family()) && (pinned_plain_ || reading.evidence < Evidence::kSign)) return;
    const Inventory& gpus = node_.gpus;
    if (gpus.dialect != dialect.id() && gpus.dialect != &kNoGpus && !gpus.IsClosed("")) {
      reading.inventory = {
          .dialect = gpus.dialect,
          .unusable = absl::StrCat("its ", dialect.family(), " cards are not allocated beside ",
                                   Absl(gpus.dialect->name), "'s")};
    }
    if (reading.evidence == Evidence::kLive && !node_.dialect_pinned) node_.accepts_devices = false;
    Add(dialect.family(), std::move(reading.inventory));
  }

  // What a sharing plugin serves, or should, is not counted.
  void Add(const std::string& family, Inventory added) {
    std::erase_if(counted_, [&](const CountedDevices& devices) { return devices.family == family; });
    Normalize(added, view_.root);
    Inventory& gpus = node_.gpus;
    if (!added.unusable.empty()) gpus.closed.push_back({family, std::exchange(added.unusable, "")});
    if (gpus.dialect != added.dialect) {
      added.closed = std::move(gpus.closed);
      gpus = std::move(added);
      return;
    }
    const auto first = static_cast<int32_t>(gpus.cards.size());
    for (const CardLink& link : added.links)
      gpus.links.push_back({first + link.a, first + link.b, link.score});
    std::ranges::move(added.cards, std::back_inserter(gpus.cards));
    std::ranges::move(added.totals, std::back_inserter(gpus.totals));
    gpus.one_at_a_time = gpus.one_at_a_time || added.one_at_a_time;
    merged_ = true;
  }

  void Finish() {
    Inventory& gpus = node_.gpus;
    // A label that names the dialect does not say that the node has NVIDIA's cards too.
    if (expected_ && !gpus.cards.empty())
      std::erase_if(gpus.closed, [](const ClosedFamily& closed) { return closed.family.empty(); });
    if (merged_) Normalize(gpus, view_.root);
    gpus.counted = std::move(counted_);
    if (gpus.dialect == &kNoGpus && (pinned_plain_ || !gpus.counted.empty())) gpus.dialect = &kPlainGpus;
    if (gpus.dialect == &kNoGpus) NoteUnserved();
    if (gpus.closed.empty()) return;
    ClosedFamily last = std::move(gpus.closed.back());
    gpus.closed.pop_back();
    gpus.Close(std::move(last));
  }

  void NoteUnserved() {
    for (const auto& [name, amount] : view_.allocatable) {
      const std::string_view vendor = context_.names.RoleOf(name).unserved;
      if (amount == 0 || vendor.empty()) continue;
      node_.gpus.unusable = "it has " + DescribeUnserved(vendor, name);
      return;
    }
  }

  const NodeView& view_;
  const Context& context_;
  Node& node_;
  std::vector<CountedDevices> counted_;
  bool pinned_plain_ = false;
  bool expected_ = false;  // Only the label speaks for the dialect of NVIDIA's cards.
  bool merged_ = false;
};

}  // namespace

void Normalize(Inventory& inventory, const Field& object) {
  const std::string problem = BrokenLimit(inventory.cards);
  if (problem.empty()) return SortCards(inventory);
  inventory = {.dialect = inventory.dialect, .unusable = "its card registration is unusable: " + problem};
  object.Warn(inventory.unusable);
}

void ReadNodeDevices(const NodeView& view, const Context& context, Node& node) {
  Assembly(view, context, node).Run();
}

}  // namespace cardroom::kube
