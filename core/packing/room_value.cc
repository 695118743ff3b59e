#include "core/packing/room_value.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cardroom {
namespace {

// These were tuned on seeds and mixes other than those of docs/performance.md. Each lies on a plateau.
constexpr double kSharpness = 100;  // Of the smoothing: fillings within about 1% of the dearest still count.
constexpr int kRounds = 30;
constexpr double kStride = 0.7;        // How much of its error a price makes up in a round.
constexpr double kUsedCard = 0.985;    // Room on a card in use, against the same on an idle one.
constexpr double kTightestFit = 0.01;  // Among places of equal price, the tightest wins.
constexpr float kStrandedWeight = 0.4F;
constexpr float kShutOutWeight = 0.4F;
constexpr float kTogetherWeight = 0.02F;
constexpr float kMostForTogether = 0.5F;
constexpr float kScarcityWeight = 0.02F;
constexpr float kMostPressure = 5;

using ByLevel = std::array<double, kIdleLevel + 1>;

struct Size {
  int level = 0;
  double asked = 0;
  double price = 0;  // Times kSharpness.
  double odds = 0;   // exp(price).
  double used = 0;   // How often it is in a filling of an idle card, on average.
};

// A filling is a sequence of sizes, and counts as the product of their odds.
struct Fillings {
  explicit Fillings(const std::vector<Size>& sizes) {
    for (int level = 0; level <= kIdleLevel; ++level) {
      if (exactly[level] == 0) continue;
      for (const Size& size : sizes) {
        if (level + size.level > kIdleLevel) break;
        exactly[level + size.level] += exactly[level] * size.odds;
      }
    }
    std::partial_sum(exactly.begin(), exactly.end(), within.begin());
  }

  double Uses(const Size& size) const {
    double sum = 0;
    for (int before = 0; before + size.level <= kIdleLevel; ++before)
      sum += exactly[before] * within[kIdleLevel - before - size.level];
    return size.odds * sum / within[kIdleLevel];
  }

  ByLevel exactly = {1};
  ByLevel within = {};
};

// Raises the price of a size that the fillings use less than the mix asks for it, and lowers the others'.
void Reprice(std::vector<Size>& sizes) {
  constexpr double kLeastPrice = 0.01;
  constexpr double kMostError = 20;
  const Fillings fillings(sizes);
  double used = 0;
  double asked = 0;
  for (Size& size : sizes) {
    size.used = fillings.Uses(size);
    used += size.used * std::max(size.price, kLeastPrice);
    asked += size.asked * std::max(size.price, kLeastPrice);
  }
  const double scale = kSharpness / std::log(fillings.within[kIdleLevel]);
  for (Size& size : sizes) {
    const double error = std::clamp(size.asked / asked * used / size.used, 1 / kMostError, kMostError);
    // The limit keeps a filling of many small sizes within the range of a double.
    const double most = std::min(kSharpness, 4 * kSharpness * size.level / kIdleLevel);
    size.price = std::clamp((size.price + kStride * std::log(error)) * scale, 0.0, most);
    size.odds = std::exp(size.price);
  }
}

std::array<float, kIdleLevel + 1> CardWorth(const WorkloadMix& mix) {
  std::vector<Size> sizes;
  for (int level = 1; level < kIdleLevel; ++level) {
    const double price = kSharpness * level / kIdleLevel;
    if (mix.sizes[level] > 0)
      sizes.push_back({level, static_cast<double>(mix.sizes[level]), price, std::exp(price)});
  }
  for (int round = 0; round < kRounds && !sizes.empty(); ++round) Reprice(sizes);
  const ByLevel within = Fillings(sizes).within;
  const double whole = std::max(std::log(within[kIdleLevel]), 1.0);
  std::array<float, kIdleLevel + 1> worth;
  for (int level = 0; level < kIdleLevel; ++level) {
    const double part = static_cast<double>(level) / kIdleLevel;
    const double dearest = std::log(within[level]) / whole;
    worth[level] =
        static_cast<float>(kUsedCard * ((1 - kTightestFit) * dearest + kTightestFit * part * part));
  }
  worth[kIdleLevel] = 1;
  return worth;
}

template <size_t kSize>
float Total(const std::array<uint16_t, kSize>& counts) {
  return static_cast<float>(std::max(std::accumulate(counts.begin(), counts.end(), 0), 1));
}

}  // namespace

ValueTable::ValueTable(const WorkloadMix& learned, const ValueTable* previous)
    : mix(learned),
      card(previous != nullptr && previous->mix.sizes == learned.sizes ? previous->card : CardWorth(learned)),
      wide_cards_per_cpu(1 / ResourceStep::Amount(learned.wide_cpu_step)) {
  for (int resource = 0; resource < kResourceCount; ++resource) {
    const float total = Total(mix.per_card[resource]);
    // Sums over the pods that need more than this step.
    float hungrier = 0;
    float cards_per_unit = 0;
    float larger = 0;
    for (int step = kResourceSteps; step-- > 0;) {
      const float amount = ResourceStep::Amount(step);
      // If all pods to come were like one that needs n for each card, they would leave 1 - amount / n unused.
      stranded[resource][step] = kStrandedWeight * (hungrier - amount * cards_per_unit);
      shut_out[resource][step] = kShutOutWeight * larger * larger;
      const float part = static_cast<float>(mix.per_card[resource][step]) / total;
      hungrier += part;
      cards_per_unit += part / amount;
      larger += static_cast<float>(mix.per_pod[resource][step]) / total;
    }
  }
}

std::array<float, kMaxCardsPerNode + 1> ValueTable::Together(const IdleCards& idle) const {
  std::array<float, kMaxCardsPerNode + 1> worth = {};
  const float total = Total(mix.widths);
  for (int width = 2; width <= kMaxCardsPerNode; ++width) {
    if (mix.widths[width] == 0) continue;
    int64_t all = 1;
    int64_t in_sets = 1;
    for (int cards = 1; cards <= kMaxCardsPerNode; ++cards) {
      all += int64_t{idle[cards]} * cards;
      in_sets += int64_t{idle[cards]} * (cards - cards % width);
    }
    const float demand = static_cast<float>(mix.widths[width]) / total;
    const float rarity = std::min(static_cast<float>(all) / static_cast<float>(in_sets), 1 / demand);
    const float price = std::min(kTogetherWeight * demand * rarity * rarity, kMostForTogether);
    for (int cards = width; cards <= kMaxCardsPerNode; ++cards)
      worth[cards] += price * static_cast<float>(cards - cards % width);
  }
  return worth;
}

RoomValues::Rate RoomValues::Unlearned() {
  static const auto* const kRate = new Rate{std::make_shared<const ValueTable>(WorkloadMix{}, nullptr)};
  return *kRate;
}

float ScarcityFactor(float pressure) {
  pressure = std::min(pressure, kMostPressure);
  return 1 + kScarcityWeight * pressure * pressure;
}

}  // namespace cardroom
