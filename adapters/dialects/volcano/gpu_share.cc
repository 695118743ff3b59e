// The formats of Volcano's older device plugin: alike cards known by index, and one record for a whole pod.
#include <algorithm>

#include "adapters/dialects/volcano/dialect.h"
#include "adapters/documents/printable.h"
#include "adapters/kube/text.h"
#include "adapters/kube/views.h"

namespace cardroom::volcano {
namespace {

using kube::Field;
using Evidence = kube::NodeReading::Evidence;

constexpr std::string_view kShareMemory = "volcano.sh/gpu-memory";
constexpr std::string_view kShareNumber = "volcano.sh/gpu-number";
constexpr std::string_view kIndex = "volcano.sh/gpu-index";

// `0,3`. Warns and gives nothing if an item is no index.
std::optional<std::vector<int32_t>> ReadIndexes(const Field& annotation) {
  std::vector<int32_t> indexes;
  for (const std::string& item : kube::CommaList(annotation.Text())) {
    const std::optional<int32_t> index = kube::ParseCount(item);
    if (!index) {
      annotation.Warn("expected card indexes such as 0,3, found " + documents::Quoted(item));
      return std::nullopt;
    }
    indexes.push_back(*index);
  }
  return indexes;
}

class GpuShareDialect : public kube::Dialect {
 public:
  explicit GpuShareDialect(const Options& options)
      : Dialect(&kGpuShareTraits, {kShareMemory, kShareNumber}), options_(options) {}

  kube::NodeReading ReadNode(const kube::NodeView& node) const override {
    // The allocatable shrinks when a card fails, so only the capacity tells the size of one.
    const int64_t count = node.Capacity(kShareNumber);
    const int64_t memory = node.Capacity(kShareMemory);
    const bool live = kube::AmountOf(node.allocatable, kShareMemory) > 0;
    const auto unusable = [&](Evidence evidence, std::string why) {
      return kube::NodeReading{evidence, {.dialect = id(), .unusable = std::move(why)}};
    };
    if (count == 0 || memory == 0 || !live) {
      const bool gone = !live && (node.allocatable.contains(kShareMemory) ||
                                  kube::AmountOf(node.allocatable, kShareNumber) == 0);
      return unusable(count + memory == 0 ? Evidence::kNone
                      : gone              ? Evidence::kLeftOver
                                          : Evidence::kSign,
                      "Volcano's gpu-share device plugin is not ready: the node lacks " +
                          std::string(kShareNumber) + " or " + std::string(kShareMemory));
    }
    const auto unhealthy = ReadIndexes(node.annotations["volcano.sh/gpu-unhealthy-ids"]);
    if (!unhealthy) return unusable(Evidence::kLive, "its list of unhealthy cards is unreadable");

    // What is beyond a limit stays just beyond it, for the converter to report.
    const int64_t unit = options_.memory_unit();
    const int64_t card_memory = std::min(memory / count, kMaxCardMemory / unit + 1) * unit;
    Inventory inventory{.dialect = id(),
                        .memory_unit = unit,
                        .strict_cores = false,
                        .one_at_a_time = true,
                        .totals = {{std::string(kShareNumber), count}, {std::string(kShareMemory), memory}}};
    for (int32_t index = 0; index < std::min<int64_t>(count, kMaxCardsPerNode + 1); ++index) {
      inventory.cards.push_back({.id = std::to_string(index),
                                 .index = index,
                                 .memory = card_memory,
                                 .healthy = std::ranges::count(*unhealthy, index) == 0});
    }
    return {Evidence::kLive, std::move(inventory)};
  }

  // All of a pod's containers share its cards, so the pod counts as one container.
  kube::RequestReading ReadRequest(const kube::PodView& pod) const override {
    kube::RequestReading reading{.needs_cards = true};
    const int64_t most_memory = kMaxCardMemory / options_.memory_unit();
    for (const kube::ContainerView& container : pod.containers) {
      kube::ReadWholeAmount(container.Resource(kShareNumber), kMaxCardUnits, "counts whole cards", reading);
      kube::ReadWholeAmount(container.Resource(kShareMemory), most_memory,
                            kube::MemoryRule(options_.memory_factor), reading);
    }
    const int64_t memory = std::min(kube::AmountOf(pod.requests, kShareMemory), most_memory);
    const int64_t count = std::min<int64_t>(kube::AmountOf(pod.requests, kShareNumber), kMaxCardUnits);
    if (memory > 0 && count > 0 && reading.invalid.empty()) {
      reading.invalid = "it asks for both " + std::string(kShareMemory) + " (part of one card) and " +
                        std::string(kShareNumber) + " (whole cards); ask for one of them";
    }
    if (memory > 0) {
      reading.request = {.dialect = id(), .containers = {{.memory = memory * options_.memory_unit()}}};
    } else if (count > 0) {
      reading.request = {.dialect = id(),
                         .containers = {{.cards = static_cast<int32_t>(count), .memory_percent = 100}}};
    }
    return reading;
  }

  std::optional<kube::RecordReading> ReadRecord(const kube::PodView& pod) const override {
    const Field annotation = pod.annotations[kIndex];
    if (!annotation.present()) return std::nullopt;
    const auto indexes = ReadIndexes(annotation);
    if (!indexes) return kube::RecordReading{};
    const kube::RequestReading reading = ReadRequest(pod);
    if (!reading.request) return kube::RecordReading{std::vector<CardUse>()};
    const ContainerRequest asked = reading.invalid.empty() ? reading.request->containers.front()
                                                           : ContainerRequest{.memory_percent = 100};
    std::vector<CardUse> cards;
    for (const int32_t index : *indexes) cards.emplace_back(kube::OnUnknownCard(asked)).card_index = index;
    if (std::ssize(cards) < asked.cards) {
      annotation.Warn("lists fewer cards than the pod asks for");
      cards.push_back(kube::OnUnknownCard(asked));
    }
    return kube::RecordReading{std::move(cards)};
  }

  kube::Record WriteRecord(const kube::Allocation& allocation) const override {
    std::string indexes;
    for (const CardUse& card : allocation.cards) {
      indexes += (indexes.empty() ? "" : ",") + std::to_string(card.card_index);
    }
    return {
        .annotations = {{std::string(kIndex), indexes},
                        {"volcano.sh/predicate-time", std::to_string(absl::ToUnixNanos(allocation.now))}}};
  }

  bool RecordUnread(const kube::PodView& pod) const override {
    return pod.annotations["volcano.sh/gpu-assigned"].Text() != "true";
  }

 private:
  const Options options_;
};

}  // namespace

std::shared_ptr<const kube::Dialect> MakeGpuShareDialect(const Options& options) {
  return std::make_shared<GpuShareDialect>(options);
}

}  // namespace cardroom::volcano
