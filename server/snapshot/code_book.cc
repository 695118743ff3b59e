#include "server/snapshot/code_book.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/base/text.h"

namespace cardroom::snapshot {
namespace {

using CodeEntry = std::pair<const std::string, std::string>;

bool PartsWords(char c) { return static_cast<unsigned char>(c) < '0'; }

// Calls `visit` with each word, and with what parts it from the next. The first word may be empty.
void ForEachWord(std::string_view name, auto visit) {
  for (auto word = name.begin(); word != name.end();) {
    const auto end = std::find_if(word, name.end(), PartsWords);
    const auto next = std::find_if_not(end, name.end(), PartsWords);
    visit(std::string_view(word, end), std::string_view(end, next));
    word = next;
  }
}

// A text that sorts between the two, whatever is appended to it. Empty `high` is no bound. There is none
// between "0" and "000".
std::optional<std::string> PrefixBetween(const std::string& low, const std::string& high) {
  const auto below_high = [&](const std::string& prefix) {
    return high.empty() || (prefix < high && !high.starts_with(prefix));
  };
  for (size_t i = 0; i < low.size(); ++i) {
    for (const char c : std::string_view("abcdefghijklmnopqrstuvwxyz0123456789")) {
      if (std::string prefix = low.substr(0, i) + c; prefix > low && below_high(prefix)) return prefix;
    }
  }
  for (std::string prefix = low + '0'; prefix != high; prefix += '0') {
    if (below_high(prefix)) return prefix;
  }
  return std::nullopt;
}

std::string Base36(size_t number) {
  std::array<char, 16> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, 36).ptr};
}

void NumberWords(std::span<CodeEntry* const> words, std::optional<std::string> prefix) {
  if (prefix && absl::ascii_isdigit(prefix->back())) *prefix += 'x';  // So that no code is a number.
  const size_t width = std::max<size_t>(Base36(words.size()).size(), 2);
  for (size_t rank = 0; rank < words.size(); ++rank) {
    const std::string digits = Base36(rank);
    words[rank]->second =
        prefix ? *prefix + std::string(width - digits.size(), '0') + digits : words[rank]->first;
  }
}

}  // namespace

void CodeBook::Add(std::string_view name) {
  ForEachWord(name, [&](std::string_view word, std::string_view) {
    if (!word.empty()) codes_.try_emplace(Absl(word));
  });
}

void CodeBook::Keep(std::string_view name) {
  ForEachWord(name, [&](std::string_view word, std::string_view) {
    if (!word.empty()) kept_.emplace(word);
  });
}

void CodeBook::AssignCodes() {
  for (const std::string& word : kept_) codes_[word] = word;
  std::vector<CodeEntry*> words;
  words.reserve(codes_.size());
  for (CodeEntry& entry : codes_) words.push_back(&entry);
  std::ranges::sort(words, {}, &CodeEntry::first);
  const auto is_kept = [](const CodeEntry* entry) { return !entry->second.empty(); };
  for (auto low = words.begin(); low != words.end();) {
    const auto high = std::find_if(low + 1, words.end(), is_kept);
    NumberWords({low + 1, high}, PrefixBetween((*low)->first, high == words.end() ? "" : (*high)->first));
    low = high;
  }
}

void CodeBook::AppendRenamed(std::string_view name, std::string& out) const {
  ForEachWord(name, [&](std::string_view word, std::string_view parting) {
    if (!word.empty()) out += codes_.at(Absl(word));
    out += parting;
  });
}

}  // namespace cardroom::snapshot
