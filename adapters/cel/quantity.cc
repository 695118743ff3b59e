#include "adapters/cel/quantity.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "core/base/text.h"

namespace cardroom::cel {
namespace {

constexpr uint64_t kBillion = 1'000'000'000;
constexpr absl::uint128 kMostBillionths = absl::MakeUint128(0xC097CE7BC90715, 0xB34B9F1000000000);  // 1e36.

// digits * 10^decimal * 2^binary.
struct Scaled {
  absl::uint128 digits = 0;
  int64_t decimal = 0;
  int binary = 0;
};

// Leaves the suffix in `text`.
bool TakeMantissa(std::string_view& text, Scaled& number) {
  bool in_fraction = false;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.front() == '.' && !in_fraction) {
      in_fraction = true;
      continue;
    }
    if (!absl::ascii_isdigit(text.front())) break;
    number.digits = number.digits * 10 + (text.front() - '0');
    if (number.digits > kMostBillionths) return false;
    if (in_fraction) --number.decimal;
  }
  return true;
}

bool ApplySuffix(std::string_view suffix, Scaled& number) {
  if (suffix.empty()) return true;
  if (suffix.size() == 1) {
    const size_t step = std::string_view("num kMGTPE").find(suffix[0]);
    if (step == std::string_view::npos || suffix == " ") return false;
    number.decimal += 3 * static_cast<int>(step) - 9;
    return true;
  }
  if (suffix.substr(1) == "i") {
    const size_t step = std::string_view("KMGTPE").find(suffix[0]);
    if (step == std::string_view::npos) return false;
    number.binary = 10 * static_cast<int>(step + 1);
    return true;
  }
  int32_t exponent = 0;
  if (absl::ascii_tolower(suffix[0]) != 'e' || std::ranges::any_of(suffix, absl::ascii_isspace) ||
      !absl::SimpleAtoi(Absl(suffix.substr(1)), &exponent))
    return false;
  number.decimal += exponent;
  return true;
}

std::optional<absl::uint128> InBillionths(const Scaled& number) {
  if (number.digits > absl::Uint128Max() >> number.binary) return std::nullopt;
  absl::uint128 amount = number.digits << number.binary;
  int64_t exponent = number.decimal + 9;
  for (; exponent < 0 && amount > 1; ++exponent) amount = (amount - 1) / 10 + 1;
  for (; exponent > 0 && amount > 0 && amount <= kMostBillionths; --exponent) amount *= 10;
  // Kubernetes caps only the quantities that have a binary suffix.
  if (number.binary > 0)
    return std::min(amount, absl::uint128(std::numeric_limits<int64_t>::max()) * kBillion);
  if (amount > kMostBillionths) return std::nullopt;
  return amount;
}

}  // namespace

std::optional<Quantity> ReadQuantity(std::string_view text) {
  if (text.empty()) return std::nullopt;
  const bool negative = text.front() == '-';
  if (negative || text.front() == '+') text.remove_prefix(1);
  Scaled number;
  if (!TakeMantissa(text, number) || !ApplySuffix(text, number)) return std::nullopt;
  const std::optional<absl::uint128> amount = InBillionths(number);
  if (!amount) return std::nullopt;
  const absl::int128 magnitude(*amount);
  return Quantity{negative ? -magnitude : magnitude};
}

}  // namespace cardroom::cel
