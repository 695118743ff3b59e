// The annotation `device-allocated`: {"gpu":[{"minor":5,"resources":{...},"id":"GPU-..."}]}, with one
// entry for each card and the amounts on that card.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "adapters/dialects/koordinator/formats.h"
#include "core/view/card_usage.h"

namespace cardroom::koordinator {
namespace {

// The minor names the card. It is what koordlet shows to the container, whatever `id` says.
CardUse ReadEntry(const Field& entry) {
  const Amounts own = OwnAmounts(kube::ReadAmounts(entry["resources"], 0));
  CardUse use{.card_index = ReadMinor(entry["minor"]),
              .memory = AmountOf(own, kMemory),
              .cores = static_cast<int32_t>(std::min<int64_t>(AmountOf(own, kCore), kMaxCardUnits))};
  // With neither form of memory, nothing says how little of the card it has.
  if (use.memory == 0)
    use.memory_percent =
        own.contains(kRatio) ? static_cast<int32_t>(std::min<int64_t>(own.at(kRatio), 100)) : 100;
  return use;
}

// As Kubernetes prints a quantity of bytes.
std::string BinaryQuantity(int64_t bytes) {
  const char* unit = "";
  for (const char* larger : {"Ki", "Mi", "Gi", "Ti"}) {
    if (bytes == 0 || bytes % 1024 != 0) break;
    bytes /= 1024;
    unit = larger;
  }
  return std::to_string(bytes) + unit;
}

// Koordinator's arithmetic, so that both write the same record: 29Gi of 100Gi is 28.
int64_t RatioOf(int64_t bytes, int64_t total) {
  return static_cast<int64_t>(static_cast<double>(bytes) / static_cast<double>(total) * 100);
}

}  // namespace

std::optional<kube::RecordReading> ReadRecord(const Field& annotations) {
  const Field annotation = annotations[kRecordAnnotation];
  if (!annotation.present()) return std::nullopt;
  std::vector<CardUse> cards;
  const bool readable = annotation.ReadJsonOrWarn([&](const Field& record) {
    for (const Field& entry : record["gpu"].Items()) cards.push_back(ReadEntry(entry));
  });
  if (!readable) return kube::RecordReading{};
  if (cards.empty()) return std::nullopt;
  return kube::RecordReading{std::move(cards)};
}

kube::Record WriteRecord(const kube::Allocation& allocation) {
  const GpuRequest* request = RequestIn(allocation.pod, &kTraits);
  const int32_t asked_ratio = request == nullptr ? 0 : request->containers.front().memory_percent;
  nlohmann::ordered_json entries = nlohmann::ordered_json::array();
  for (const CardUse& use : allocation.cards) {
    const int position = FindCard(allocation.inventory, use);
    // A card that has left the inventory since it was reserved counts as taken whole.
    const int64_t total = position < 0 ? use.memory : allocation.inventory.cards[position].memory;
    nlohmann::ordered_json entry = {{"minor", use.card_index}};
    nlohmann::ordered_json& resources = entry["resources"];
    if (use.cores > 0) resources[std::string(kCore)] = std::to_string(use.cores);
    resources[std::string(kMemory)] = BinaryQuantity(use.memory);
    resources[std::string(kRatio)] =
        std::to_string(asked_ratio > 0 ? asked_ratio : RatioOf(use.memory, total));
    if (use.card_id != StandInId(use.card_index)) entry["id"] = use.card_id;
    entries.push_back(std::move(entry));
  }
  const nlohmann::ordered_json record = {{"gpu", std::move(entries)}};
  const std::string text = record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return {.annotations = {{std::string(kRecordAnnotation), text}}};
}

}  // namespace cardroom::koordinator
