#include "adapters/manifests/spelling.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"

namespace cardroom::manifests {
namespace {

std::string Folded(std::string_view word) {
  std::string folded(word);
  std::erase_if(folded, [](char letter) { return letter == '-' || letter == '_'; });
  return absl::AsciiStrToLower(folded);
}

bool WithinSlips(std::string_view a, std::string_view b, int slips) {
  const auto same = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return std::ssize(a) + std::ssize(b) <= slips;
  if (slips == 0) return false;
  const auto skipping = [&](size_t of_a, size_t of_b) {
    return WithinSlips(a.substr(of_a), b.substr(of_b), slips - 1);
  };
  const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
  return skipping(1, 0) || skipping(0, 1) || skipping(1, 1) || (swapped && skipping(2, 2));
}

}  // namespace

bool IsNearMiss(std::string_view written, std::string_view word) {
  return written.size() <= 2 * word.size() &&
         WithinSlips(Folded(written), Folded(word), word.size() < 10 ? 1 : 2);
}

}  // namespace cardroom::manifests
