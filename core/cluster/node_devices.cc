#include "core/cluster/node_devices.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"

namespace cardroom {
namespace {

// Adds the value if the list, which may be null, lacks it.
template <typename T>
uint16_t PositionIn(std::shared_ptr<const std::vector<T>>& list, const T& value) {
  if (list == nullptr) list = std::make_shared<const std::vector<T>>();
  const auto at = static_cast<size_t>(std::ranges::find(*list, value) - list->begin());
  if (at == list->size()) {
    auto more = std::make_shared<std::vector<T>>(*list);
    more->push_back(value);
    list = std::move(more);
  }
  return static_cast<uint16_t>(at);
}

uint16_t KindOf(const CardKind& kind, View& view) { return PositionIn(view.card_kinds, kind); }

// The object may list the very cards that the node counts, so only devices that no dialect knows stay.
std::shared_ptr<const Inventory> InventoryOn(const Node& node,
                                             const std::shared_ptr<const Devices>& devices) {
  std::shared_ptr<Inventory> changed;
  const auto change = [&]() -> Inventory& {
    if (changed == nullptr) changed = std::make_shared<Inventory>(devices->gpus);
    return *changed;
  };
  for (const PartitionRule& rule : devices->by_node) {
    if (!rule.nodes.Matches(node.labels)) continue;
    std::ranges::copy(rule.partitions, std::back_inserter(change().partitions));
    change().partitions_required = change().partitions_required || rule.required;
  }
  for (const CountedDevices& counted : node.gpus.counted) {
    if (!counted.family) change().counted.push_back(counted);
  }
  if (changed != nullptr) return changed;
  return {devices, &devices->gpus};
}

// The dialect whose record on some pod is for these devices' cards, or null.
DialectId RecorderOf(const CountedDevices& devices, const Store::PodSet& pods) {
  DialectId found = nullptr;
  for (const PodPtr& pod : pods) {
    const DialectId dialect = pod->gpu.recorded_by;
    if (dialect == &kNoGpus || dialect == &kPlainGpus || devices.family != pod->CardFamily()) continue;
    if (found == nullptr || dialect->index < found->index) found = dialect;
  }
  return found;
}

// Whether a pod that fits the cards could still go beyond one of the kubelet's sums. Nearly nowhere it can,
// and a search is quicker for not adding them up.
bool SumsMayRunOut(const NodeState& state) {
  const std::vector<NamedAmount>& totals = state.gpus->totals;
  for (const NamedAmount& listed : state.node->allocatable.devices) {
    const auto total = std::ranges::find(totals, listed.name, &NamedAmount::name);
    if (total != totals.end() && listed.amount < total->amount) return true;
  }
  for (int card = 0; card < state.card_count(); ++card) {
    if (state.OverCommitted(card)) return true;
  }
  return std::ranges::any_of(state.residents, [](const Resident& r) { return r.pod->gpu.init_ended; });
}

void DescribeCards(const std::string& product, NodeState& state, View& view) {
  const std::vector<Card>& cards = state.gpus->cards;
  for (const Card& card : cards) {
    const CardMask bit = CardBit(state.card_count());
    if (card.healthy && !card.cordoned && !card.unsupported && card.memory > 0 &&
        !state.gpus->IsClosed(card.family))
      state.usable |= bit;
    if (card.geometry) state.with_instances |= bit;
    state.capacity.push_back({card.memory, card.cores, card.slots});
    state.uniform = state.uniform && state.capacity.back() == state.capacity.front() &&
                    card.sharing == cards.front().sharing && card.geometry == cards.front().geometry;
    state.by_amounts = state.by_amounts && card.sharing == Sharing::kAmounts;
    state.card_kinds.push_back(KindOf(
        {card.model, card.mode, product, card.memory, card.cores, card.family, bool{card.geometry}}, view));
    state.one_kind = state.one_kind && state.card_kinds.back() == state.card_kinds.front();
  }
  if (state.usable != 0) state.lead_kind = state.card_kinds[std::countr_zero(state.usable)];
  if (state.with_instances == 0) return;
  const Immutable<Geometry>& first = cards[std::countr_zero(state.with_instances)].geometry;
  if (std::ranges::all_of(cards,
                          [&](const Card& card) { return !card.geometry || card.geometry == first; })) {
    const uint16_t at = PositionIn(view.geometries, first);
    state.geometry = (*view.geometries)[at];
  }
  state.first_counter = {0};
  for (const Card& card : cards) {
    const size_t counters = card.geometry ? card.geometry->counters().size() : 0;
    state.first_counter.push_back(state.first_counter.back() + static_cast<int32_t>(counters));
  }
}

}  // namespace

std::shared_ptr<const Inventory> InventoryOf(const std::shared_ptr<const Node>& node,
                                             const std::shared_ptr<const Devices>& devices) {
  const bool replaced = node->accepts_devices && devices != nullptr &&
                        (!devices->gpus.cards.empty() || !devices->gpus.unusable.empty());
  std::shared_ptr<const Inventory> gpus =
      replaced ? InventoryOn(*node, devices) : std::shared_ptr<const Inventory>(node, &node->gpus);
  if (std::ssize(gpus->cards) <= kMaxCardsPerNode) return gpus;
  return std::make_shared<const Inventory>(Inventory{
      .dialect = gpus->dialect, .unusable = absl::StrCat("more than ", kMaxCardsPerNode, " cards")});
}

std::shared_ptr<const Inventory> WithoutDoubtedDevices(std::shared_ptr<const Inventory> gpus,
                                                       const Store::PodSet& pods) {
  std::shared_ptr<Inventory> changed;
  for (const CountedDevices& devices : gpus->counted) {
    const DialectId recorder = gpus->unusable.empty() ? RecorderOf(devices, pods) : nullptr;
    if (recorder == nullptr) continue;
    if (changed == nullptr) changed = std::make_shared<Inventory>(*gpus);
    const std::string problem = absl::StrCat("GPUs are not ready: pods have ", Absl(recorder->name),
                                             " allocation records, but no plugin that shares cards is live");
    const auto of_family = [&](const CountedDevices& other) { return other.family == devices.family; };
    if (gpus->cards.empty() && std::ranges::all_of(changed->counted, of_family)) {
      if (!changed->counted.empty()) changed->unusable = problem;
    } else if (std::erase_if(changed->counted, of_family) > 0) {
      changed->closed.push_back({*devices.family, problem});
    }
  }
  return changed != nullptr ? changed : std::move(gpus);
}

std::shared_ptr<const Inventory> WithoutJammedCards(std::shared_ptr<const Inventory> gpus,
                                                    const Store::PodSet& pods) {
  const auto divided = std::ranges::find(gpus->cards, Sharing::kInstances, &Card::sharing);
  if (divided == gpus->cards.end() || !gpus->unusable.empty()) return gpus;
  std::string culprit;
  for (const PodPtr& pod : pods) {
    if (pod->hand_off.jams_plugin && !pod->deadline && (culprit.empty() || pod->Key() < culprit))
      culprit = pod->Key();
  }
  if (culprit.empty()) return gpus;
  auto changed = std::make_shared<Inventory>(*gpus);
  changed->Close(
      {divided->family, absl::StrCat("its device plugin starts no pod while the MIG record of pod ", culprit,
                                     " is unreadable")});
  return changed;
}

void DescribeDevices(NodeState& state, View& view) {
  const Inventory& gpus = *state.gpus;
  state.dialect = gpus.dialect;
  state.gpu_problem = gpus.unusable;
  state.gpus_unusable = !gpus.unusable.empty();
  for (const ClosedFamily& closed : gpus.closed)
    absl::StrAppend(&state.gpu_problem, state.gpu_problem.empty() ? "" : "; ", closed.problem);
  state.strict_cores = gpus.strict_cores;
  state.any_partitions = gpus.partitions_required || !gpus.partitions.empty();
  state.memory_unit = std::max<int64_t>(gpus.memory_unit, 1);
  const std::string product(state.node->labels.Get(kProductLabel).value_or(""));
  DescribeCards(product, state, view);
  if (gpus.dialect == &kPlainGpus) state.lead_kind = KindOf({.product = product}, view);
  for (const CountedDevices& devices : gpus.counted) {
    if (devices.as_whole_gpus) {
      state.allocatable[kWholeGpus] = devices.count;
      state.counts_whole_gpus = true;
      state.counts_parts = !devices.are_cards();
    } else {
      const int32_t of_cards = state.first_counter.empty() ? 0 : state.first_counter.back();
      state.counted.push_back({PositionIn(view.counted_names, devices.resource),
                               static_cast<uint16_t>(&devices - gpus.counted.data()),
                               of_cards + static_cast<int32_t>(state.counted.size()), devices.count});
    }
    state.any_one_per_container = state.any_one_per_container || devices.one_per_container;
  }
  state.irregular = state.with_instances != 0 || (gpus.dialect != &kPlainGpus && !gpus.counted.empty());
  state.used.resize(state.capacity.size());
  state.first_card_resident.resize(state.capacity.size() + 1);
}

void AddCountedUses(const Pod& pod, const NodeState& state, std::vector<CounterUse>& counters) {
  for (const CountedName& own : state.counted) {
    if (const int64_t amount = pod.requests.DeviceAmount(state.gpus->counted[own.devices].resource);
        amount > 0)
      counters.push_back({own.counter, amount});
  }
}

void CountDevices(NodeState& state) {
  if (state.counts_devices || state.card_count() == 0 || !SumsMayRunOut(state)) return;
  auto node = std::make_shared<Node>(*state.node);
  std::ranges::copy(node->allocatable.devices, std::back_inserter(node->allocatable.extended));
  state.node = std::move(node);
  state.counts_devices = true;
}

}  // namespace cardroom
