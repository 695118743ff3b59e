#include "core/view/node_state.h"

#include <algorithm>

#include "core/view/card_usage.h"

namespace cardroom {
namespace {

void FreeResources(const NodeState& node, const Scalars& scalars, const Pod& pod, Room& room, int sign) {
  for (int i = 0; i < kScalarCount; ++i) room.scalars[i] += sign * scalars[i];
  if (room.extended.empty()) return;
  for (const auto* requests : {&pod.requests.extended, &pod.requests.devices}) {
    for (const NamedAmount& wanted : *requests) {
      if (const int at = node.FindExtended(wanted.name); at >= 0) room.extended[at] += sign * wanted.amount;
    }
  }
}

void FreeCounters(absl::Span<const CounterUse> uses, Room& room, int sign) {
  for (const CounterUse& use : uses) room.counters[use.counter] += sign * use.amount;
}

}  // namespace

bool NodeState::TakesGpuPods() const {
  return !unusable && !gpus_unusable && !node->cordoned &&
         std::ranges::none_of(node->taints, &Taint::IsFault);
}

Room NodeState::EmptyRoom() const {
  Room room{.scalars = allocatable, .cards = capacity};
  for (const NamedAmount& listed : node->allocatable.extended) room.extended.push_back(listed.amount);
  ForEachBit(with_instances, [&](int card) {
    std::ranges::copy(GeometryOf(card).counters(), std::back_inserter(room.counters));
  });
  for (const CountedName& devices : counted) room.counters.push_back(devices.count);
  if (!has_devices) return room;
  room.counters.insert(room.counters.end(), dra.table->counters.begin(), dra.table->counters.end());
  room.counters.resize(room.counters.size() + dra.holdings.size());
  for (int32_t i = 0; i < std::ssize(dra.holdings); ++i) {
    if (dra.holdings[i].fixed) dra.Leave(i, room.counters, -1);
  }
  return room;
}

bool NodeState::InstancesOverlap(int card, absl::Span<const CounterUse> more) const {
  std::vector<int64_t> left = GeometryOf(card).counters();
  const auto take = [&](absl::Span<const CounterUse> uses) {
    for (const CounterUse& use : uses) {
      const int32_t own = use.counter - first_counter[card];
      if (own >= 0 && own < std::ssize(left)) left[own] -= use.amount;
    }
  };
  take(more);
  for (const CardResident& on_card : ResidentsOn(card)) {
    // One that takes all counters for want of a record overlaps nobody that is known.
    const Resident& resident = residents[on_card.resident];
    const auto unplaced = [&](const CardUse& use) { return LacksPlacement(use, gpus->cards[card]); };
    if (!resident.doubted && std::ranges::none_of(resident.pod->gpu.cards, unplaced))
      take(CountersOf(on_card.resident));
  }
  return std::ranges::any_of(left, [](int64_t amount) { return amount < 0; });
}

const CountedDevices* NodeState::FindCounted(std::string_view resource) const {
  const auto found = std::ranges::find(gpus->counted, resource, &CountedDevices::resource);
  return found == gpus->counted.end() ? nullptr : &*found;
}

bool NodeState::Counts(const GpuRequest& request) const {
  const auto has = [&](const std::string& resource) { return FindCounted(resource) != nullptr; };
  return (counts_whole_gpus || request.whole_gpus == 0) && std::ranges::all_of(request.counted, has);
}

int64_t NodeState::FreeOf(const CountedDevices& devices, const Room& room) const {
  if (devices.as_whole_gpus) return room.scalars[kWholeGpus];
  return room
      .counters[std::ranges::find(counted, &devices - gpus->counted.data(), &CountedName::devices)->counter];
}

void NodeState::Free(int resident, Room& room, int sign) const {
  const Resident& who = residents[resident];
  FreeResources(*this, who.scalars, *who.pod, room, sign);
  ForEachBit(who.cards, [&](int card) {
    const auto on_card = ResidentsOn(card);
    room.cards[card].Add(std::ranges::lower_bound(on_card, resident, {}, &CardResident::resident)->load,
                         sign);
  });
  if (room.counters.empty()) return;
  FreeCounters(CountersOf(resident), room, sign);
  if (!has_devices) return;
  for (const int32_t holding : dra.of_residents[resident]) dra.Leave(holding, room.counters, sign);
}

void NodeState::Free(const HeldRoom& hold, Room& room, int sign) const {
  FreeResources(*this, hold.scalars, *hold.pod, room, sign);
  for (int card = 0; card < card_count(); ++card) room.cards[card].Add(hold.cards[card], sign);
  FreeCounters(hold.counters, room, sign);
  for (const int32_t holding : hold.holdings) dra.Leave(holding, room.counters, sign);
}

int NodeState::FindExtended(const std::string& name) const {
  const std::vector<NamedAmount>& listed = node->allocatable.extended;
  const auto found = std::ranges::find(listed, name, &NamedAmount::name);
  return found == listed.end() ? -1 : static_cast<int>(found - listed.begin());
}

void PrefetchDevices(const NodeState& node, const NodeState& later) {
  Prefetch(&later.counters_freed, &later.counters_freed + 1);
  Prefetch(&later.device_layout, &later.id + 1);
  if (!node.has_devices) return;
  const auto start_of = [](const auto& all, size_t most) {
    Prefetch(all.data(), all.data() + std::min(all.size(), most));
  };
  if (node.shares_devices) {
    start_of(node.now.counters, 32);
    start_of(node.counters_freed, 32);
  } else {
    start_of(node.device_tiers, 256);
  }
  start_of(node.device_users, 2);
  start_of(node.attribute_values, 8);
}

}  // namespace cardroom
