// What a pod's containers take of a node's cards.
#pragma once

#include <cstdint>

#include "absl/types/span.h"
#include "core/model/amounts.h"
#include "core/model/objects.h"

namespace cardroom {

// The bytes that an amount, or else a percentage, comes to on a card of `capacity` bytes.
inline int64_t MemoryOn(int64_t capacity, int64_t unit, int64_t memory, int32_t percent) {
  if (memory > 0 || percent <= 0) return memory;
  if (percent >= 100) return capacity;
  return std::max<int64_t>(capacity / unit * percent / 100, 1) * unit;
}

// What an amount of memory and a percentage of cores take of a card that is not shared by instances.
inline Load LoadOn(const Card& card, int64_t memory, int32_t cores) {
  if (card.sharing == Sharing::kSlots) return {card.memory / std::max(card.slots, 1), 0, 1};
  if (card.sharing == Sharing::kComputeUnits)
    cores = static_cast<int32_t>(std::max<int64_t>(int64_t{card.cores} * std::min(cores, 100) / 100, 1));
  return {memory, cores, 1};
}

// The percentage that the `cores` of a Load on this card come to, rounded to the nearest.
inline int32_t CoresPercent(const Card& card, int32_t cores) {
  if (card.sharing != Sharing::kComputeUnits || card.cores <= 0) return cores;
  return static_cast<int32_t>((int64_t{200} * cores + card.cores) / (int64_t{2} * card.cores));
}

// The most that a pod's containers need of one card at any moment: its app containers and sidecars
// together, or one init container beside the sidecars that start before it.
class Peak {
 public:
  void Add(ContainerKind kind, int32_t position, const Load& load) {
    parts_.push_back({kind, position, load});
  }
  Load Total() const;

 private:
  struct Part {
    ContainerKind kind;
    int32_t position;
    Load load;
  };
  absl::InlinedVector<Part, 4> parts_;
};

struct CardUsage {
  Loads cards;  // By card.
  CardMask mask = 0;
  int32_t share = 0;  // Thousandths of a card: the larger of the memory and the cores of each entry.
  Load total;         // Over all cards, with an unknown card counted once, and cores in percent.
  std::vector<CounterUse> counters;  // Numbered through the node's cards in turn.
  bool doubted = false;
};

// Whether the filter's family, models and modes allow such a card.
bool AcceptsKind(const CardFilter& filter, const CardKind& kind);

// The position of the card that an entry names, or -1.
int FindCard(const Inventory& gpus, const CardUse& use);

// Whether the entry is on that card, which has a geometry, but names none of its placements. A profile that
// the card no longer offers may be anywhere within it.
bool LacksPlacement(const CardUse& use, const Card& card);

// `whole_gpus` is the pod's GPU count. An entry that names no known card counts on every card of its family.
CardUsage UsageOf(absl::Span<const CardUse> uses, int64_t whole_gpus, const Inventory& gpus);

// How many of these devices a pod takes. `whole_gpus` is what it takes of CountedDevices::as_whole_gpus.
inline int64_t DevicesOf(const Pod& pod, int64_t whole_gpus, const CountedDevices& devices) {
  return devices.as_whole_gpus ? whole_gpus : pod.requests.DeviceAmount(devices.resource);
}

// The thousandths of a card that a pod has: `of_cards`, and its counted devices.
int32_t ShareOf(const Pod& pod, int64_t whole_gpus, int32_t of_cards, const Inventory& gpus);

Scalars ScalarsOf(const Pod& pod, int64_t whole_gpus);

}  // namespace cardroom
