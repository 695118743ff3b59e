#include "core/model/geometry.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

namespace cardroom {
namespace {

constexpr size_t kMostRatedSlices = 8;
constexpr float kForMorePlaces = 0.1F;

bool TakesNoMore(const Instance& small, const Instance& large) {
  return small.memory <= large.memory && small.cores <= large.cores &&
         std::ranges::all_of(small.counters, [&](const CounterUse& use) {
           const auto same = std::ranges::find(large.counters, use.counter, &CounterUse::counter);
           return same != large.counters.end() && use.amount <= same->amount;
         });
}

}  // namespace

std::vector<CounterUse> Slices(int32_t start, int32_t size) {
  std::vector<CounterUse> uses(size);
  for (CounterUse& use : uses) use.counter = start++;
  return uses;
}

Geometry::Geometry(std::vector<int64_t> counters, std::vector<Instance> instances)
    : counters_(std::move(counters)), instances_(std::move(instances)) {
  ListOffers();
  RateSlices();
}

void Geometry::ListOffers() {
  std::vector<int> order(instances_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) {
    return std::tuple(instances_[i].memory, instances_[i].cores, instances_[i].counters.size());
  });
  for (auto first = order.begin(); first != order.end(); ++first) {
    const Instance& smallest = instances_[*first];
    if (!offers_.empty() && offers_.back().memory == smallest.memory) continue;
    Offer& offer = offers_.emplace_back(Offer{smallest.memory, smallest.cores});
    for (auto next = first; next != order.end(); ++next) {
      const auto replaces = [&](int kept) { return TakesNoMore(instances_[kept], instances_[*next]); };
      if (std::ranges::any_of(offer.instances, replaces)) continue;
      offer.instances.push_back(*next);
      offer.cores = std::min(offer.cores, instances_[*next].cores);
    }
  }
}

void Geometry::RateSlices() {
  for (int32_t i = 0; i < std::ssize(counters_) && slices_.size() < kMostRatedSlices; ++i) {
    if (counters_[i] == 1) slices_.push_back(i);
  }
  std::map<std::string_view, std::vector<SliceMask>> profiles;
  for (const Instance& instance : instances_) {
    SliceMask& mask = masks_.emplace_back();
    for (size_t bit = 0; bit < slices_.size(); ++bit)
      mask |=
          static_cast<SliceMask>(std::ranges::count(instance.counters, slices_[bit], &CounterUse::counter))
          << bit;
    if (mask != 0) profiles[instance.profile].push_back(mask);
  }
  worths_.resize(size_t{1} << slices_.size());
  for (const auto& [name, placements] : profiles) {
    std::vector<float> copies(worths_.size());
    for (SliceMask free = 0; free < copies.size(); ++free) {
      for (const SliceMask placement : placements) {
        if ((placement & ~free) == 0) copies[free] = std::max(copies[free], copies[free & ~placement] + 1);
      }
    }
    for (SliceMask free = 0; free < copies.size(); ++free) {
      const float usable =
          copies[free] > 0 ? static_cast<float>(std::popcount(free)) / static_cast<float>(slices_.size()) : 0;
      worths_[free] += std::lerp(usable, copies[free] / copies.back(), kForMorePlaces) /
                       static_cast<float>(profiles.size());
    }
  }
}

Geometry::SliceMask Geometry::FreeSlices(const int64_t* free) const {
  SliceMask mask = 0;
  for (size_t bit = 0; bit < slices_.size(); ++bit) mask |= SliceMask{free[slices_[bit]] > 0} << bit;
  return mask;
}

}  // namespace cardroom
