// The Device object: a node's cards and their partitions.
#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>

#include "adapters/dialects/koordinator/formats.h"
#include "adapters/kube/selectors.h"
#include "adapters/kube/text.h"

namespace cardroom::koordinator {
namespace {

constexpr std::string_view kVendorLabel = "node.koordinator.sh/gpu-vendor";
constexpr std::string_view kModelLabel = "node.koordinator.sh/gpu-model";
constexpr std::string_view kPolicyLabel = "node.koordinator.sh/gpu-partition-policy";

Card ReadCard(const Field& entry, const Labels& labels) {
  const Amounts own = OwnAmounts(kube::ReadAmounts(entry["resources"], 0));
  const std::string_view vendor = labels.Get(kVendorLabel).value_or("");
  Card card{.id = entry["id"].String(),
            .index = ReadMinor(entry["minor"]),
            .model = std::string(labels.Get(kModelLabel).value_or("")),
            .numa = entry["topology"]["nodeID"].Int32().value_or(0),
            .memory = AmountOf(own, kMemory),
            .cores = static_cast<int32_t>(std::min<int64_t>(AmountOf(own, kCore), kMaxCardUnits)),
            .healthy = entry["health"].Bool().value_or(false),
            .unsupported = !vendor.empty() && vendor != "nvidia"};
  if (card.id.empty()) card.id = StandInId(card.index);
  if (card.healthy && card.memory == 0) entry["resources"][kMemory].WarnExpected("the card's memory");
  return card;
}

std::vector<Card> ReadCards(const Field& list, const Labels& labels) {
  std::vector<Card> cards;
  std::set<int32_t> minors;
  int64_t largest = 1;
  for (const Field& entry : list.Items()) {
    const Field type = entry["type"];
    if (type.Text().empty()) type.WarnExpected("a type of device");
    if (type.Text() != "gpu") continue;
    const Card& card = cards.emplace_back(ReadCard(entry, labels));
    if (!minors.insert(card.index).second) entry["minor"].Warn("another GPU has this minor too");
    largest = std::max(largest, card.memory);
  }
  // A failed card may report no memory. It stays listed, since pods may still be recorded on it.
  for (Card& card : cards) card.memory = card.memory == 0 ? largest : card.memory;
  return cards;
}

std::vector<NamedAmount> TotalsOf(const Inventory& gpus) {
  const int64_t cards = std::ssize(gpus.cards);
  std::vector<NamedAmount> totals = {{std::string(kWholeGpu), cards}, {std::string(kShared), 100 * cards}};
  for (const auto& [name, old_name] : kRenamed) {
    if (name == kRdma || name == kFpga) continue;
    const int64_t amount = name == kMemory ? kube::SumOverCards(gpus, &Card::memory) : 100 * cards;
    totals.insert(totals.end(), {{std::string(name), amount}, {std::string(old_name), amount}});
  }
  return totals;
}

// The partitions of one size. The highest score makes the first tier.
void AddPartitions(const Field& list, std::vector<Partition>& partitions) {
  std::map<int32_t, std::vector<Partition>, std::greater<>> by_score;
  for (const Field& entry : list.Items()) {
    std::set<int32_t> minors;
    for (const Field& minor : entry["minors"].Items()) minors.insert(ReadMinor(minor));
    if (minors.empty() || kube::ParseCount(list.key()) != std::ssize(minors))
      entry["minors"].Warn("expected as many distinct minors as its key says");
    by_score[entry["allocationScore"].Int32().value_or(0)].push_back(
        {.cards = {minors.begin(), minors.end()},
         .bandwidth = entry["ringBusBandwidth"].Amount().value_or(kube::Quantity{}).value});
  }
  int32_t tier = 0;
  for (auto& [score, equals] : by_score) {
    for (Partition& partition : equals) partitions.emplace_back(std::move(partition)).tier = tier;
    ++tier;
  }
}

// Groups of 1, 2, 4 and 8 of the minors 0 to 7, each starting at a multiple of its size.
std::vector<Partition> AlignedPartitions() {
  std::vector<Partition> partitions;
  for (const int32_t size : {1, 2, 4, 8}) {
    for (int32_t first = 0; first < 8; first += size) {
      std::vector<int32_t>& cards = partitions.emplace_back().cards;
      cards.resize(size);
      std::iota(cards.begin(), cards.end(), first);
    }
  }
  return partitions;
}

void ReadPartitions(const Field& annotation, const Labels& labels, Devices& devices) {
  const Selector honored = {{{.key = std::string(kPolicyLabel), .values = {"Honor"}}}};
  if (!annotation.Text().empty()) {
    annotation.ReadJsonOrWarn([&](const Field& table) {
      for (const Field& list : table.Members()) AddPartitions(list, devices.gpus.partitions);
    });
    devices.gpus.partitions_required = honored.Matches(labels);
    return;
  }
  // Without a table the Node's labels decide. koord-manager copies the model there, where it runs.
  const Selector hopper = {{{.key = std::string(kModelLabel), .values = {"H100", "H800", "H20"}}}};
  devices.by_node = {
      {.nodes = hopper.Matches(labels) ? Selector{} : hopper, .partitions = AlignedPartitions()},
      {.nodes = honored, .required = true}};
}

}  // namespace

int32_t ReadMinor(const Field& minor) {
  if (!minor.present()) minor.WarnExpected("a number");
  return static_cast<int32_t>(minor.Integer(0, std::numeric_limits<int32_t>::max()).value_or(0));
}

std::string StandInId(int32_t minor) { return "minor-" + std::to_string(minor); }

Devices ReadDevice(const Field& object) {
  const Field metadata = object["metadata"];
  // Memory is counted in bytes, however it was asked for, so ratios and bytes cannot overbook a card.
  const Inventory empty = {.dialect = &kTraits, .memory_unit = 1, .strict_cores = false};
  Devices devices{.node = metadata["name"].String(), .gpus = empty};
  const auto problem = object.reader().FirstWarningOf([&] {
    const Labels labels = kube::ReadLabels(metadata["labels"]);
    devices.gpus.cards = ReadCards(object["spec"]["devices"], labels);
    if (devices.gpus.cards.empty()) return;
    devices.gpus.totals = TotalsOf(devices.gpus);
    ReadPartitions(metadata["annotations"]["scheduling.koordinator.sh/gpu-partitions"], labels, devices);
  });
  if (!problem) return devices;
  devices = {.node = devices.node, .gpus = empty};
  devices.gpus.unusable = "its Device object is malformed: " + *problem;
  return devices;
}

}  // namespace cardroom::koordinator
