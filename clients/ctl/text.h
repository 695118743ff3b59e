// Lines of text for people: safe for a terminal, measurable, and coloured only when printed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "core/base/text.h"

namespace cardroom::ctl {

// Colour only repeats what the words say.
enum class Tone : uint8_t { kPlain, kStrong, kFaint, kGood, kWarning, kBad, kAccent };

// Part of a line. Whatever goes in has its control characters escaped.
class Text {
 public:
  Text() = default;
  Text(std::string_view text, Tone tone = Tone::kPlain);           // NOLINT(google-explicit-constructor)
  Text(const std::string& text) : Text(std::string_view(text)) {}  // NOLINT(google-explicit-constructor)
  Text(const char* text) : Text(std::string_view(text)) {}         // NOLINT(google-explicit-constructor)

  Text& operator+=(const Text& other);
  friend Text operator+(Text a, const Text& b) { return a += b; }

  bool empty() const { return spans_.empty(); }
  // In characters. Kubernetes' names are ASCII, so wide ones are not told apart.
  int width() const;

  // Breaks at spaces. A word longer than `width` stays whole, so that names can be copied.
  std::vector<Text> Wrap(int width) const;

  std::string Render(bool color) const;

 private:
  struct Span {
    std::string text;
    Tone tone;
  };
  void Append(std::string_view safe_text, Tone tone);

  std::vector<Span> spans_;
};

// Nothing if `count` is not positive.
Text Spaces(int count);

// Thousandths of a card as "0.44 cards", or "1 card".
std::string Cards(int64_t thousandths);

// The same as a bare number for a column, such as "0.44".
std::string InCards(int64_t thousandths);

// A part of a card, from 0 to 1, in the same words.
std::string Share(double part);

// The two largest units, as kubectl shows an age: "45s", "3m20s", "5h", "2d4h".
std::string Age(absl::Duration duration);

// "a, b, c and 7 more". `total` counts `names` too, of which at most `limit` are shown.
std::string Listing(const std::vector<std::string>& names, size_t limit = SIZE_MAX, size_t total = 0);

}  // namespace cardroom::ctl
