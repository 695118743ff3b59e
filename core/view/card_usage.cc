#include "core/view/card_usage.h"

#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace cardroom {
namespace {

// Absurd records are cut to these, so that sums over a node and over a cluster cannot overflow.
constexpr int64_t kMaxEntryShare = 10'000;
constexpr int64_t kMaxPodShare = 128'000;
constexpr Load kMaxLoad = {2 * kMaxCardMemory, 2 * kMaxCardUnits, kMaxCardUnits};

Load AmountsOn(const Card& card, int64_t unit, const CardUse& use) {
  if (card.geometry && use.instance) return {use.instance->memory, use.instance->cores, 1};
  const Load load = {MemoryOn(card.memory, unit, use.memory, use.memory_percent), use.cores, 1};
  return Max(Min(load, kMaxLoad), Load{});
}

// As a Load, so that Peak can combine those of several containers: the share, and the cores in percent.
Load ShareOn(const Card& card, int64_t memory, int32_t cores) {
  const int64_t by_memory = card.memory > 0 ? DivideUp(1000 * memory, card.memory) : 0;
  return {.memory = std::min(std::max(by_memory, int64_t{10} * cores), kMaxEntryShare), .cores = cores};
}

CardMask CardsOfFamily(const Inventory& gpus, const std::string& family) {
  CardMask cards = 0;
  for (int card = 0; card < std::ssize(gpus.cards); ++card)
    cards |= gpus.cards[card].family == family ? CardBit(card) : 0;
  return cards;
}

// `on` has the cards that each of `uses` may be on.
void AddCounters(absl::Span<const CardUse> uses, absl::Span<const CardMask> on, int card,
                 const Inventory& gpus, CardUsage& usage) {
  const std::vector<int64_t>& all = gpus.cards[card].geometry->counters();
  std::vector<int64_t> taken(all.size());
  for (size_t i = 0; i < uses.size(); ++i) {
    if ((on[i] & CardBit(card)) == 0) continue;
    if (FindCard(gpus, uses[i]) < 0 || LacksPlacement(uses[i], gpus.cards[card])) {
      taken = all;
      break;
    }
    if (uses[i].kind == ContainerKind::kInit) continue;
    for (const CounterUse& use : uses[i].instance->counters) taken[use.counter] += use.amount;
  }
  int32_t counter = 0;
  for (int earlier = 0; earlier < card; ++earlier) {
    if (const Immutable<Geometry>& geometry = gpus.cards[earlier].geometry)
      counter += static_cast<int32_t>(geometry->counters().size());
  }
  for (const int64_t amount : taken) {
    if (amount > 0) usage.counters.push_back({counter, amount});
    ++counter;
  }
}

}  // namespace

Load Peak::Total() const {
  Load total;
  for (const Part& part : parts_) {
    if (part.kind != ContainerKind::kInit) total = Min(total + part.load, kMaxLoad);
  }
  for (const Part& init : parts_) {
    if (init.kind != ContainerKind::kInit) continue;
    Load moment = init.load;
    for (const Part& part : parts_) {
      if (part.kind == ContainerKind::kSidecar && part.position < init.position) {
        moment = Min(moment + part.load, kMaxLoad);
      }
    }
    total = Max(total, moment);
  }
  return total;
}

bool AcceptsKind(const CardFilter& filter, const CardKind& kind) {
  const std::string model = absl::AsciiStrToLower(kind.model);
  const auto matches = [&](const std::string& part) {
    return absl::StrContains(model, absl::AsciiStrToLower(part));
  };
  return filter.family == kind.family &&
         (filter.models.empty() || std::ranges::any_of(filter.models, matches)) &&
         std::ranges::none_of(filter.not_models, matches) &&
         (!filter.modes || absl::StrContains(*filter.modes, kind.mode));
}

int FindCard(const Inventory& gpus, const CardUse& use) {
  const auto found = std::ranges::find_if(gpus.cards, [&](const Card& card) {
    return use.card_id.empty() ? card.index == use.card_index && card.family == use.family
                               : card.id == use.card_id;
  });
  return found == gpus.cards.end() ? -1 : static_cast<int>(found - gpus.cards.begin());
}

bool LacksPlacement(const CardUse& use, const Card& card) {
  if (!card.geometry || !(use.card_id.empty() || use.card_id == card.id)) return false;
  if (!use.instance) return true;
  bool offered = false;
  for (const Instance& own : card.geometry->instances()) {
    if (own.profile != use.instance->profile) continue;
    if (own.counters == use.instance->counters) return false;
    offered = true;
  }
  return offered || use.instance->counters.back().counter >= std::ssize(card.geometry->counters());
}

CardUsage UsageOf(absl::Span<const CardUse> uses, int64_t whole_gpus, const Inventory& gpus) {
  CardUsage usage{.cards = Loads(gpus.cards.size())};
  if (uses.empty() || gpus.cards.empty()) return usage;

  absl::InlinedVector<CardMask, 8> on;
  for (const CardUse& use : uses) {
    const int card = FindCard(gpus, use);
    on.push_back(card < 0 ? CardsOfFamily(gpus, use.family) : CardBit(card));
    usage.doubted = usage.doubted || (card < 0 && on.back() != 0);
    usage.mask |= on.back();
  }
  int64_t share = 0;
  ForEachBit(usage.mask, [&](int position) {
    const Card& card = gpus.cards[position];
    Peak loads;
    Peak shares;
    for (size_t i = 0; i < uses.size(); ++i) {
      if ((on[i] & CardBit(position)) == 0) continue;
      const Load asked = AmountsOn(card, gpus.memory_unit, uses[i]);
      const Load load = LoadOn(card, asked.memory, asked.cores);
      loads.Add(uses[i].kind, uses[i].position, load);
      shares.Add(uses[i].kind, uses[i].position, ShareOn(card, load.memory, asked.cores));
    }
    const Load& load = usage.cards[position] = loads.Total();
    const Load own = shares.Total();
    usage.total += {load.memory, own.cores, load.slots};
    share = usage.doubted ? std::max(share, own.memory) : share + own.memory;
    if (card.geometry) AddCounters(uses, on, position, gpus, usage);
  });
  if (usage.doubted) {
    // Its worth is what it asked for, not what doubt makes it block.
    const int count = std::popcount(usage.mask);
    const int64_t cards = std::clamp<int64_t>(whole_gpus / std::ssize(uses), 1, count);
    share *= cards;
    usage.total = {usage.total.memory / count * cards,
                   static_cast<int32_t>(usage.total.cores / count * cards)};
  }
  usage.share = static_cast<int32_t>(std::min(share, kMaxPodShare));
  return usage;
}

int32_t ShareOf(const Pod& pod, int64_t whole_gpus, int32_t of_cards, const Inventory& gpus) {
  int64_t share = of_cards;
  for (const CountedDevices& devices : gpus.counted)
    share += devices.ShareOf(DevicesOf(pod, whole_gpus, devices));
  return static_cast<int32_t>(std::min(share, kMaxPodShare));
}

Scalars ScalarsOf(const Pod& pod, int64_t whole_gpus) {
  const int64_t pods = pod.kind == PodKind::kPlaceholder || pod.kind == PodKind::kRemnant ? 0 : 1;
  return {pod.requests.cpu_millis, pod.requests.memory, pod.requests.ephemeral_storage, pods, whole_gpus};
}

}  // namespace cardroom
