#include "test/core/support/random_devices.h"

#include <algorithm>
#include <functional>

#include "test/core/support/brute_force_cards.h"

namespace cardroom::testing {
namespace {

constexpr char kSmall[] = "example.com/small";
constexpr char kLarge[] = "example.com/large";
constexpr char kFamily[] = "other";

void EditPending(World& world, const std::function<void(Pod&, PendingSpec&)>& edit) {
  for (Pod& pod : world.pods) {
    if (pod.pending == nullptr || pod.pending->gpu.empty()) continue;
    PendingSpec spec = *pod.pending;
    edit(pod, spec);
    pod.pending = std::make_shared<const PendingSpec>(std::move(spec));
  }
}

// Nodes that are copies of each other mostly stay so, since each gets the same dice.
void EditNodes(Dice& dice, World& world, const std::function<void(Dice&, Node&, std::vector<Pod*>&)>& edit) {
  const int common = dice.Between(0, 1 << 20);
  const bool alike = dice.Percent(40);
  for (Node& node : world.nodes) {
    std::vector<Pod*> pods;
    for (Pod& pod : world.pods) {
      if (pod.node == node.name) pods.push_back(&pod);
    }
    Dice own(alike ? common : dice.Between(0, 1 << 20));
    edit(own, node, pods);
  }
}

// Hands the devices out to the pods. Now and then the node has lost one that is in use.
void AddCounted(Dice& dice, CountedDevices devices, Node& node, const std::vector<Pod*>& pods) {
  devices.count = dice.OneOf({-1, 0, 0, 0, 0, 1});
  devices.one_per_container = dice.Percent(15);
  for (Pod* pod : pods) {
    if (!dice.Percent(55)) continue;
    const int count = dice.OneOf({1, 1, 2});
    pod->requests.devices.push_back({devices.resource, count});
    if (devices.as_whole_gpus) pod->gpu.whole_gpus = count;
    if (devices.as_whole_gpus) pod->gpu.cards.push_back({.memory_percent = 100, .cores = 100});
    devices.count += count;
  }
  devices.count = std::max<int64_t>(devices.count, 1);
  node.allocatable.devices.push_back({devices.resource, devices.count});
  node.gpus.counted.push_back(std::move(devices));
}

void AskForCounted(const std::string& resource, int count, Pod& pod, GpuRequest& request) {
  pod.requests.devices.push_back({resource, count});
  if (count > 1) request.several.push_back(resource);
  if (resource == kCountResource) {
    request.whole_gpus = count;
  } else {
    request.counted.push_back(resource);
  }
}

void UseCounted(Dice& world_dice, World& world) {
  EditNodes(world_dice, world, [](Dice& dice, Node& node, std::vector<Pod*>& pods) {
    node.gpus = {.dialect = &kPlainGpus};
    node.allocatable.devices.clear();
    for (Pod* pod : pods) {
      pod->gpu = {};
      pod->requests.devices.clear();
    }
    AddCounted(dice, {.resource = kSmall, .whole = dice.OneOf({4, 7, 28})}, node, pods);
    if (dice.Percent(80)) AddCounted(dice, {.resource = kLarge, .parts = 3, .whole = 7}, node, pods);
    if (dice.Percent(80))
      AddCounted(dice, {.resource = kCountResource, .whole = dice.OneOf({1, 4}), .as_whole_gpus = true}, node,
                 pods);
  });
  int seed = 0;
  EditPending(world, [&](Pod& pod, PendingSpec& spec) {
    if (seed == 0 || world_dice.Percent(30)) seed = world_dice.Between(1, 1 << 20);
    Dice dice(seed);
    pod.requests.devices.clear();
    spec.gpu = {{.dialect = &kPlainGpus}};
    const int names = dice.OneOf({1, 1, 1, 2, 2, 3, 4, 5});
    for (const auto& [bit, name] :
         {std::pair<int, std::string>(1, kSmall), {2, kLarge}, {4, kCountResource}}) {
      if ((names & bit) != 0) AskForCounted(name, dice.OneOf({1, 1, 1, 2}), pod, spec.gpu.front());
    }
  });
}

Immutable<Geometry> RandomGeometry(Dice& dice) {
  const int form = dice.Between(0, 3);
  std::vector<int64_t> counters(4, 1);
  std::vector<Instance> instances;
  for (const int size : {1, 2, 4}) {
    for (int start = 0; start < 4; start += size) {
      // So that a small request may need a larger profile.
      if (form == 0 && size == 1 && start > 1) continue;
      instances.push_back({std::to_string(size) + "g", 4000 * kMiB * size, 25 * size, Slices(start, size)});
    }
  }
  if (form == 1) instances.push_back({"2g", 8000 * kMiB, 50, Slices(1, 2)});
  // Engines, of which the small profiles take more than their part.
  if (form == 2) {
    counters.push_back(5);
    for (Instance& instance : instances)
      instance.counters.push_back({4, instance.counters.size() == 4 ? 5 : 2});
  }
  return Immutable(Geometry(std::move(counters), std::move(instances)));
}

// Gives the entry a random instance that is free, or now and then none. False if none is free.
bool TakeInstance(Dice& dice, const Card& card, CardUse& use, Records& records) {
  const std::vector<Instance>& instances = card.geometry->instances();
  for (int attempt = 0; attempt < 6; ++attempt) {
    const Instance& instance = instances[dice.Between(0, static_cast<int>(instances.size()) - 1)];
    use = {.card_id = card.id, .memory = instance.memory, .cores = instance.cores};
    if (!dice.Percent(3)) use.instance = Immutable(instance);
    records.push_back({use});
    if (!Overflows(card, records)) return true;
    records.pop_back();
  }
  return false;
}

void UseInstances(Dice& world_dice, World& world) {
  EditNodes(world_dice, world, [](Dice& dice, Node& node, std::vector<Pod*>& pods) {
    std::vector<Card>& cards = node.gpus.cards;
    if (cards.empty()) return;
    cards.resize(std::min<size_t>(cards.size(), dice.OneOf({2, 2, 3})));
    const Immutable<Geometry> geometry = RandomGeometry(dice);
    for (Card& card : cards) {
      if (dice.Percent(8)) continue;
      card.sharing = Sharing::kInstances;
      card.geometry = dice.Percent(10) ? RandomGeometry(dice) : geometry;
      card.memory = 16000 * kMiB;
    }
    Records records;
    for (Pod* pod : pods) {
      std::vector<CardUse> kept;
      for (CardUse use : pod->gpu.cards) {
        auto card = std::ranges::find(cards, use.card_id, &Card::id);
        if (card == cards.end()) card = cards.begin();
        if (card->geometry ? TakeInstance(dice, *card, use, records) : card->id == use.card_id)
          kept.push_back(use);
      }
      if (!pod->gpu.init_ended) pod->requests.devices = {{kCountResource, std::ssize(kept)}};
      pod->gpu.cards = std::move(kept);
    }
  });
  // The brute force would take too long for more.
  const bool gang = world.pods.back().gang() != nullptr;
  EditPending(world, [&](Pod& pod, PendingSpec& spec) {
    std::vector<ContainerRequest>& containers = spec.gpu.front().containers;
    while (containers.size() > 1 && InstancesOf(spec.gpu.front()).size() > (gang ? 2 : 4))
      containers.pop_back();
    pod.requests.devices = {{kCountResource, EffectiveCount(spec.gpu.front())}};
  });
}

void UseFamily(DeviceKind kind, Card& card) {
  card.family = kFamily;
  if (kind == DeviceKind::kSlots) {
    card.sharing = Sharing::kSlots;
    card.slots = std::min(card.slots, 3) - 1;
  } else if (kind == DeviceKind::kComputeUnits) {
    card.sharing = Sharing::kComputeUnits;
    card.cores = card.memory > 16000 * kMiB ? 304 : 7;
  }
}

// Makes cards of the GPUs of a plain node.
void ShareCards(Node& node, const std::vector<Pod*>& pods) {
  node.gpus = SharedNode("", static_cast<int>(node.gpus.counted.front().count)).gpus;
  auto card = node.gpus.cards.begin();
  for (Pod* pod : pods) {
    pod->gpu.cards.clear();
    for (int i = 0; i < pod->gpu.whole_gpus; ++i, ++card)
      pod->gpu.cards.push_back({.card_id = card->id, .memory = card->memory});
  }
}

void UseVendor(DeviceKind kind, Dice& world_dice, World& world) {
  EditNodes(world_dice, world, [&](Dice& dice, Node& node, std::vector<Pod*>& pods) {
    if (node.gpus.cards.empty() && dice.Percent(30)) return;
    if (node.gpus.cards.empty()) ShareCards(node, pods);
    node.allocatable.devices.clear();
    const int own = dice.Percent(25) ? dice.Between(1, 2) : 0;  // So many stay NVIDIA's.
    for (Card& card : node.gpus.cards) {
      if (card.index >= own) UseFamily(kind, card);
    }
    for (Pod* pod : pods) {
      pod->requests.devices.clear();
      for (CardUse& use : pod->gpu.cards) {
        const Card& card = *std::ranges::find(node.gpus.cards, use.card_id, &Card::id);
        use.family = card.family;
        if (card.sharing == Sharing::kSlots)
          use = {card.id, -1, 0, use.kind, card.memory / card.slots, 0, 0, kFamily};
      }
      const std::string family(pod->CardFamily());
      std::erase_if(pod->gpu.cards, [&](const CardUse& use) { return use.family != family; });
    }
    if (own == 0 && dice.Percent(30))
      AddCounted(dice, {.resource = kCountResource, .as_whole_gpus = true}, node, pods);
    if (dice.Percent(50)) AddCounted(dice, {.resource = kSmall, .whole = 7}, node, pods);
  });
  const bool counted_too = world_dice.Percent(6);
  EditPending(world, [&](Pod& pod, PendingSpec& spec) {
    if (world_dice.Percent(3)) return;
    spec.gpu.resize(1);
    GpuRequest& request = spec.gpu.front();
    request.filter.family = kFamily;
    request.same_numa = false;
    request.unequal_apart = request.in_pairs = request.partition_required = kind == DeviceKind::kChips;
    for (ContainerRequest& c : request.containers) {
      if (kind == DeviceKind::kSlots) c = {c.position, c.kind, c.cards};
      if (kind == DeviceKind::kChips && c.memory == 0) c = {c.position, c.kind, c.cards, 16000 * kMiB};
    }
    pod.requests.devices.clear();
    if (counted_too) AskForCounted(kSmall, 1, pod, request);
  });
}

}  // namespace

void UseDevices(DeviceKind kind, Dice& dice, World& world) {
  if (kind == DeviceKind::kCounted) {
    UseCounted(dice, world);
  } else if (kind == DeviceKind::kInstances) {
    UseInstances(dice, world);
  } else if (kind != DeviceKind::kCards) {
    UseVendor(kind, dice, world);
  }
}

}  // namespace cardroom::testing
