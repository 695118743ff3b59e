#include "core/view/card_usage.h"

#include <algorithm>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace cardroom {
namespace {

// Absurd records are cut to these, so that sums over a node and over a cluster cannot overflow.
constexpr int64_t kMaxEntryShare = 10'000;
constexpr int64_t kMaxPodShare = 128'000;
constexpr Load kMaxLoad = {2 * kMaxCardMemory, 2 * kMaxCardUnits, kMaxCardUnits};

Load LoadOn(const Card& card, int64_t unit, const CardUse& use) {
  const Load load = {MemoryOn(card.memory, unit, use.memory, use.memory_percent), use.cores, 1};
  return Max(Min(load, kMaxLoad), Load{});
}

// As a Load, so that Peak can combine the shares of several containers.
Load ShareOn(const Card& card, const Load& load) {
  const int64_t by_memory = card.memory > 0 ? DivideUp(1000 * load.memory, card.memory) : 0;
  return {.memory = std::min(std::max(by_memory, int64_t{10} * load.cores), kMaxEntryShare)};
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
  return (filter.models.empty() || std::ranges::any_of(filter.models, matches)) &&
         std::ranges::none_of(filter.not_models, matches) &&
         (!filter.modes || absl::StrContains(*filter.modes, kind.mode));
}

int FindCard(const Inventory& gpus, const CardUse& use) {
  const auto found = std::ranges::find_if(gpus.cards, [&](const Card& card) {
    return use.card_id.empty() ? card.index == use.card_index : card.id == use.card_id;
  });
  return found == gpus.cards.end() ? -1 : static_cast<int>(found - gpus.cards.begin());
}

CardUsage UsageOf(absl::Span<const CardUse> uses, int64_t whole_gpus, const Inventory& gpus) {
  const int count = static_cast<int>(gpus.cards.size());
  CardUsage usage{.cards = Loads(count)};
  if (gpus.dialect == &kPlainGpus) {
    usage.share = static_cast<int32_t>(1000 * std::min(whole_gpus, kMaxPodShare / 1000));
  }
  if (uses.empty() || count == 0) return usage;

  absl::InlinedVector<int, 8> at;
  for (const CardUse& use : uses) {
    at.push_back(FindCard(gpus, use));
    usage.doubted = usage.doubted || at.back() < 0;
    usage.mask |= at.back() < 0 ? ~CardMask{0} >> (kMaxCardsPerNode - count) : CardBit(at.back());
  }
  int64_t share = 0;
  ForEachBit(usage.mask, [&](int card) {
    Peak loads;
    Peak shares;
    for (size_t i = 0; i < uses.size(); ++i) {
      if (at[i] != card && at[i] >= 0) continue;
      const Load load = LoadOn(gpus.cards[card], gpus.memory_unit, uses[i]);
      loads.Add(uses[i].kind, uses[i].position, load);
      shares.Add(uses[i].kind, uses[i].position, ShareOn(gpus.cards[card], load));
    }
    usage.cards[card] = loads.Total();
    usage.total += usage.cards[card];
    share = usage.doubted ? std::max(share, shares.Total().memory) : share + shares.Total().memory;
  });
  if (usage.doubted) {
    // Its worth is what it asked for, not what doubt makes it block.
    const int64_t cards = std::clamp<int64_t>(whole_gpus / std::ssize(uses), 1, count);
    share *= cards;
    usage.total = {usage.total.memory / count * cards,
                   static_cast<int32_t>(usage.total.cores / count * cards)};
  }
  usage.share = static_cast<int32_t>(std::min(share, kMaxPodShare));
  return usage;
}

Scalars ScalarsOf(const Pod& pod, int64_t whole_gpus) {
  const int64_t pods = pod.kind == PodKind::kPlaceholder || pod.kind == PodKind::kRemnant ? 0 : 1;
  return {pod.requests.cpu_millis, pod.requests.memory, pod.requests.ephemeral_storage, pods, whole_gpus};
}

const GpuRequest* RequestIn(const Pod& pod, DialectId dialect) {
  if (pod.pending == nullptr) return nullptr;
  const auto found = std::ranges::find(pod.pending->gpu, dialect, &GpuRequest::dialect);
  return found == pod.pending->gpu.end() ? nullptr : &*found;
}

}  // namespace cardroom
