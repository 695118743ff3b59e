#include <algorithm>
#include <set>
#include <tuple>

#include "adapters/documents/printable.h"
#include "adapters/kube/readers.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"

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
    return std::tie(a.index, a.id) < std::tie(b.index, b.id);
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

// The node controller taints a node that is not ready, but a snapshot may be older or hand-written.
std::vector<Taint> ReadTaints(const Field& node) {
  std::vector<Taint> taints;
  for (const Field& taint : node["spec"]["taints"].Items()) {
    const Field effect = taint["effect"];
    taints.push_back(
        {taint["key"].String(), taint["value"].String(),
         (effect.present() ? ReadTaintEffect(effect) : std::nullopt).value_or(TaintEffect::kNoSchedule)});
  }
  const std::string_view ready = FindCondition(node["status"], "Ready")["status"].Text();
  if (ready == "False" || ready == "false" || ready == "Unknown") {
    const Taint taint{.key = ready == "Unknown" ? "node.kubernetes.io/unreachable"
                                                : "node.kubernetes.io/not-ready"};
    if (std::ranges::find(taints, taint) == taints.end()) taints.push_back(taint);
  }
  return taints;
}

// Every kubelet sets this label, so a hand-written node need not have it.
Labels WithHostName(const Node& node) {
  std::vector<Labels::Pair> pairs = node.labels.Pairs();
  pairs.emplace_back(kHostNameLabel, node.name);
  return Labels(std::move(pairs));
}

Inventory PlainInventory(const NodeView& view, const Context& context) {
  const int64_t count = AmountOf(view.allocatable, context.options.whole_gpu_resource);
  return {.dialect = &kPlainGpus, .whole_gpus = std::min<int64_t>(count, kMaxCardUnits)};
}

void ReadPinnedInventory(const NodeView& view, const Context& context, Node& node) {
  const Field label = view.labels[kDialectLabel];
  const std::string_view name = label.Text();
  node.dialect_pinned = true;
  const auto pinned =
      std::ranges::find(context.dialects, name, [](const auto& dialect) { return dialect->id()->name; });
  if (pinned != context.dialects.end()) {
    node.gpus = (*pinned)->ReadNode(view).inventory;
    node.accepts_devices = (*pinned)->has_devices_object();
  } else if (name == kPlainGpus.name) {
    node.gpus = PlainInventory(view, context);
  } else if (name == kNoGpus.name) {
    node.gpus.unusable = "labelled " + std::string(kDialectLabel) + "=none";
  } else {
    std::string known = "none, plain";
    for (const auto& dialect : context.dialects) known.append(", ").append(dialect->id()->name);
    label.WarnExpected("one of " + known);
    node.gpus.unusable = "its label " + std::string(kDialectLabel) + " names an unknown dialect";
  }
}

// A kubelet keeps the capacity of a plugin that has died for some minutes, in case it comes back.
bool IsOnlyDown(const NodeReading& reading, const NodeView& view) {
  return reading.evidence == Evidence::kLeftOver &&
         std::ranges::any_of(reading.inventory.totals, [&](const NamedAmount& total) {
           return AmountOf(view.allocatable, total.name) == 0 && view.Capacity(total.name) > 0;
         });
}

// A Devices object outlives its agent too, and nothing on the Node shows whether that still runs. So it
// yields to a plugin that is live or only down, and replaces one that is gone if the node offers GPUs
// otherwise.
void DetectInventory(const NodeView& view, const Context& context, Node& node) {
  NodeReading best;
  Inventory plain = PlainInventory(view, context);
  bool offers_gpus = plain.whole_gpus > 0;
  const auto rank = [&](const NodeReading& reading) {
    return std::pair(reading.evidence, IsOnlyDown(reading, view));
  };
  for (const auto& dialect : context.dialects) {
    NodeReading reading = dialect->ReadNode(view);
    if (dialect->has_devices_object() && reading.evidence > Evidence::kNone) offers_gpus = true;
    if (rank(reading) > rank(best)) best = std::move(reading);
  }
  node.accepts_devices = best.evidence == Evidence::kLeftOver ? offers_gpus && !IsOnlyDown(best, view)
                                                              : best.evidence != Evidence::kLive;
  node.gpus =
      best.evidence < Evidence::kSign && plain.whole_gpus > 0 ? std::move(plain) : std::move(best.inventory);
}

// Such as "v1.34.3-gke.100". A simulated node may have anything.
bool ReportsExits(std::string_view kubelet_version) {
  const std::vector<std::string_view> parts = Split(kubelet_version, '.');
  return parts.size() > 2 && parts[0] == "v1" && ParseCount(parts[1]) >= 27;
}

// {"version": 1, "until": TIME, "failures": N, "cause": TEXT}. One that is unreadable is no rest, or the node
// would have one for ever.
std::optional<Rest> ReadRest(const Field& annotation) {
  if (!annotation.present()) return std::nullopt;
  Rest rest;
  const bool readable = annotation.ReadJsonOrWarn([&](const Field& record) {
    record["version"].Integer(1, 1);
    if (!record["until"].present()) record["until"].WarnExpected("a time");
    rest = {.until = record["until"].Time().value_or(absl::UnixEpoch()),
            .failures = static_cast<int32_t>(record["failures"].Integer(1, 1'000'000).value_or(1)),
            .cause = documents::Printable(record["cause"].Text())};
  });
  return readable ? std::optional(std::move(rest)) : std::nullopt;
}

}  // namespace

std::optional<TaintEffect> ReadTaintEffect(const Field& effect) {
  return effect.OneOf<TaintEffect>({{"NoSchedule", TaintEffect::kNoSchedule},
                                    {"PreferNoSchedule", TaintEffect::kPreferNoSchedule},
                                    {"NoExecute", TaintEffect::kNoExecute}});
}

void Normalize(Inventory& inventory, const Field& object) {
  const std::string problem = BrokenLimit(inventory.cards);
  if (problem.empty()) return SortCards(inventory);
  inventory = {.dialect = inventory.dialect, .unusable = "its card registration is unusable: " + problem};
  object.Warn(inventory.unusable);
}

Node ReadNode(const Field& object, const Context& context) {
  Node node;
  std::optional<NodeView> view;
  const auto problem = object.reader().FirstWarningOf([&] {
    view.emplace(object);
    node.name = object["metadata"]["name"].String();
    node.labels = ReadLabels(view->labels);
    if (!IsServed(object)) node.labels = WithHostName(node);
    node.taints = ReadTaints(object);
    node.cordoned = object["spec"]["unschedulable"].Bool().value_or(false);
    // Unreadable annotations may hide a registration, which would make shared cards look whole.
    if (view->annotations.present() && !view->annotations.is_mapping())
      view->annotations.WarnExpected("a mapping");
  });
  if (problem) node.unusable = "it is unreadable: " + *problem;
  node.allocatable = context.ToResources(view->allocatable, kMaxAmount);
  if (view->allocatable.contains("pods"))
    node.max_pods = std::min(AmountOf(view->allocatable, "pods"), kMaxAmount);
  if (view->labels[kDialectLabel].present()) {
    ReadPinnedInventory(*view, context, node);
  } else {
    DetectInventory(*view, context, node);
  }
  Normalize(node.gpus, object);
  node.reports_exits = ReportsExits(object["status"]["nodeInfo"]["kubeletVersion"].Text());
  node.rest = ReadRest(view->annotations[kRestAnnotation]);
  return node;
}

}  // namespace cardroom::kube
