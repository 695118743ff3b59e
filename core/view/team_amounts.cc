#include "core/view/team_amounts.h"

#include <map>

namespace cardroom {

int64_t TeamAmountOfCards(absl::Span<const CardUse> uses, const CardUsage& usage, const Inventory& gpus) {
  if (usage.doubted) return TeamAmountOf(usage.share, 1000);
  std::map<std::pair<int32_t, ContainerKind>, int64_t> containers;
  for (const CardUse& use : uses) {
    const int position = FindCard(gpus, use);
    if (position < 0) continue;
    const Card& card = gpus.cards[position];
    const bool instance = card.geometry && use.instance;
    const int64_t memory = instance ? use.instance->memory
                                    : MemoryOn(card.memory, gpus.memory_unit, use.memory, use.memory_percent);
    containers[{use.position, use.kind}] += TeamAmountOnCard(card.memory, LoadOn(card, memory, 0).memory,
                                                             instance ? use.instance->cores : use.cores);
  }
  Peak peak;
  for (const auto& [container, amount] : containers) peak.Add(container.second, container.first, {amount});
  return peak.Total().memory;
}

int64_t TeamAmountOfCounted(const Pod& pod, int64_t whole_gpus, const Inventory& gpus) {
  int64_t amount = 0;
  for (const CountedDevices& devices : gpus.counted) {
    const int64_t count = std::min<int64_t>(DevicesOf(pod, whole_gpus, devices), kMaxCardUnits);
    amount += TeamAmountOf(count * devices.parts, devices.whole);
  }
  return amount;
}

void ClaimedCards::Add(const Holding& holding, int64_t pods, const DeviceTable& table) {
  int64_t whole = 0;
  for (const AllocatedDevice& result : holding.devices) {
    const int32_t device = table.Find(result);
    std::vector<CounterUse> uses;
    table.AddUses(device, result, uses);
    whole += table.TeamAmountFor(device, uses);
    if (whole > 0 && driver.empty()) driver = table.devices[device].published->driver;
  }
  amount += whole / pods;
  shared = shared || (whole > 0 && pods > 1);
}

}  // namespace cardroom
