#include "adapters/kube/quantity.h"

#include <algorithm>
#include <string>

namespace cardroom::kube {
namespace {

// What a suffix multiplies by: 10^decimal * 1024^binary.
struct Multiplier {
  int64_t decimal = 0;
  int binary = 0;
};

bool TakeSign(std::string_view& text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  return negative;
}

std::string_view TakeDigits(std::string_view& text) {
  size_t count = 0;
  while (count < text.size() && text[count] >= '0' && text[count] <= '9') ++count;
  const std::string_view digits = text.substr(0, count);
  text.remove_prefix(count);
  return digits;
}

int64_t AppendDigit(int64_t number, int digit, int64_t most) { return std::min(number * 10 + digit, most); }

std::optional<Multiplier> ParseSuffix(std::string_view suffix) {
  if (suffix.empty()) return Multiplier{};
  if (suffix.size() == 1) {
    const size_t step = std::string_view("num kMGTPE").find(suffix[0]);
    if (step == std::string_view::npos || suffix == " ") return std::nullopt;
    return Multiplier{.decimal = static_cast<int64_t>(step) * 3 - 9};
  }
  if (suffix.substr(1) == "i") {
    const size_t step = std::string_view("KMGTPE").find(suffix[0]);
    if (step == std::string_view::npos) return std::nullopt;
    return Multiplier{.binary = static_cast<int>(step) + 1};
  }
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  suffix.remove_prefix(1);
  const bool negative = TakeSign(suffix);
  const std::string_view digits = TakeDigits(suffix);
  if (digits.empty() || !suffix.empty()) return std::nullopt;
  int64_t exponent = 0;
  for (const char digit : digits) exponent = AppendDigit(exponent, digit - '0', kTooMuch);
  return Multiplier{.decimal = negative ? -exponent : exponent};
}

// Long multiplication keeps a number of any length exact.
void MultiplyBy1024(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
    carry += (*digit - '0') * 1024;
    *digit = static_cast<char>('0' + carry % 10);
    carry /= 10;
  }
  if (carry > 0) digits.insert(0, std::to_string(carry));
}

struct Rounded {
  int64_t value = 0;
  bool exact = true;
};

// digits * 10^exponent, rounded up.
Rounded Scale(std::string_view digits, int64_t exponent, int64_t most) {
  const auto size = static_cast<int64_t>(digits.size());
  const auto whole_digits = static_cast<size_t>(std::clamp<int64_t>(size + exponent, 0, size));
  int64_t value = 0;
  for (const char digit : digits.substr(0, whole_digits)) value = AppendDigit(value, digit - '0', most);
  for (; exponent > 0 && value > 0 && value < most; --exponent) value = AppendDigit(value, 0, most);
  const bool exact = digits.find_first_not_of('0', whole_digits) == std::string_view::npos;
  return {std::min(value + (exact ? 0 : 1), most), exact};
}

}  // namespace

std::optional<Quantity> ParseQuantity(std::string_view text, int64_t most) {
  const int64_t sign = TakeSign(text) ? -1 : 1;
  std::string digits(TakeDigits(text));
  int64_t exponent = 0;
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    const std::string_view fraction = TakeDigits(text);
    digits += fraction;
    exponent = -static_cast<int64_t>(fraction.size());
  }
  const std::optional<Multiplier> multiplier = ParseSuffix(text);
  if (digits.empty() || !multiplier) return std::nullopt;
  for (int i = 0; i < multiplier->binary; ++i) MultiplyBy1024(digits);
  exponent += multiplier->decimal;
  const Rounded units = Scale(digits, exponent, most);
  return Quantity{.value = sign * units.value,
                  .milli = sign * Scale(digits, exponent + 3, most).value,
                  .whole = units.exact};
}

}  // namespace cardroom::kube
