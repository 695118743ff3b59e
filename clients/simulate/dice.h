// Random draws that a seed fixes. The standard's distributions differ from library to library.
#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>
#include <random>
#include <utility>
#include <vector>

namespace cardroom::simulate {

class Dice {
 public:
  explicit Dice(uint64_t seed) : bits_(seed) {}

  size_t Below(size_t count) { return bits_() % count; }
  bool Percent(int chance) { return static_cast<int>(Below(100)) < chance; }
  // Above 0 and below 1.
  double Uniform() { return (static_cast<double>(bits_() >> 12) + 0.5) * 0x1p-52; }
  double Exponential(double mean) { return -mean * std::log(Uniform()); }
  double Normal() {
    const double radius = std::sqrt(Exponential(2));
    return radius * std::cos(2 * std::numbers::pi * Uniform());
  }

  template <typename T>
  const T& OneOf(const std::vector<T>& items) {
    return items[Below(items.size())];
  }

  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[Below(left)]);
  }

 private:
  std::mt19937_64 bits_;
};

}  // namespace cardroom::simulate
