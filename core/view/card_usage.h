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
  Load total;         // Over all cards, with an unknown card counted once.
  bool doubted = false;
};

// Whether the filter's models and modes allow such a card.
bool AcceptsKind(const CardFilter& filter, const CardKind& kind);

// The position of the card that an entry names, or -1.
int FindCard(const Inventory& gpus, const CardUse& use);

// `whole_gpus` is the pod's GPU count. An entry that names no known card counts on every card.
CardUsage UsageOf(absl::Span<const CardUse> uses, int64_t whole_gpus, const Inventory& gpus);

Scalars ScalarsOf(const Pod& pod, int64_t whole_gpus);

// The pod's request in this dialect, or null.
const GpuRequest* RequestIn(const Pod& pod, DialectId dialect);

}  // namespace cardroom
