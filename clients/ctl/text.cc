#include "clients/ctl/text.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "adapters/documents/printable.h"

namespace cardroom::ctl {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 20;

// By Tone.
constexpr std::array<const char*, 7> kEscapes = {"",         "\033[1m",    "\033[2m", "\033[32m",
                                                 "\033[33m", "\033[1;31m", "\033[36m"};

}  // namespace

Text::Text(std::string_view text, Tone tone) { Append(documents::Printable(text, kMaxTextBytes), tone); }

void Text::Append(std::string_view safe_text, Tone tone) {
  if (safe_text.empty()) return;
  if (spans_.empty() || spans_.back().tone != tone) spans_.push_back({"", tone});
  spans_.back().text += safe_text;
}

Text& Text::operator+=(const Text& other) {
  for (const Span& span : other.spans_) Append(span.text, span.tone);
  return *this;
}

int Text::width() const {
  int64_t characters = 0;
  for (const Span& span : spans_) {
    characters += std::ranges::count_if(span.text, [](char byte) { return (byte & 0xc0) != 0x80; });
  }
  return static_cast<int>(characters);
}

std::vector<Text> Text::Wrap(int width) const {
  if (this->width() <= width) return {*this};
  std::vector<Text> words(1);
  for (const Span& span : spans_) {
    for (const char& byte : span.text) {
      if (byte != ' ') {
        words.back().Append({&byte, 1}, span.tone);
      } else if (!words.back().empty()) {
        words.emplace_back();
      }
    }
  }
  std::vector<Text> lines(1);
  for (const Text& word : words) {
    if (word.empty()) continue;
    if (lines.back().empty()) {
      lines.back() = word;
    } else if (lines.back().width() + 1 + word.width() <= width) {
      lines.back() += " " + word;
    } else {
      lines.push_back(word);
    }
  }
  return lines;
}

std::string Text::Render(bool color) const {
  std::string out;
  for (const Span& span : spans_) {
    const bool styled = color && span.tone != Tone::kPlain;
    out += styled ? kEscapes[static_cast<size_t>(span.tone)] + span.text + "\033[0m" : span.text;
  }
  return out;
}

Text Spaces(int count) { return std::string(std::max(count, 0), ' '); }

std::string Cards(int64_t thousandths) {
  if (thousandths % 1000 == 0) return Counted(thousandths / 1000, "card");
  std::string number = absl::StrFormat("%d.%03d", thousandths / 1000, thousandths % 1000);
  return number.erase(number.find_last_not_of('0') + 1) + " cards";
}

std::string InCards(int64_t thousandths) {
  return absl::StrFormat("%.2f", static_cast<double>(thousandths) / 1000);
}

std::string Share(double part) { return Cards(std::max<int64_t>(std::llround(1000 * part), 1)); }

std::string Age(absl::Duration duration) {
  struct Unit {
    int64_t seconds;
    const char* name;
  };
  constexpr std::array<Unit, 4> kUnits = {{{86400, "d"}, {3600, "h"}, {60, "m"}, {1, "s"}}};
  const int64_t seconds = std::max<int64_t>(absl::ToInt64Seconds(duration), 0);
  for (size_t i = 0; i + 1 < kUnits.size(); ++i) {
    if (seconds < kUnits[i].seconds) continue;
    const int64_t rest = seconds % kUnits[i].seconds / kUnits[i + 1].seconds;
    return absl::StrCat(seconds / kUnits[i].seconds, kUnits[i].name,
                        rest == 0 ? "" : absl::StrCat(rest, kUnits[i + 1].name));
  }
  return absl::StrCat(seconds, "s");
}

std::string Listing(const std::vector<std::string>& names, size_t limit, size_t total) {
  const size_t shown = std::min(limit, names.size());
  total = std::max(total, names.size());
  std::string out;
  for (size_t i = 0; i < shown; ++i) absl::StrAppend(&out, i == 0 ? "" : ", ", names[i]);
  if (shown < total) absl::StrAppend(&out, " and ", total - shown, " more");
  return out;
}

}  // namespace cardroom::ctl
