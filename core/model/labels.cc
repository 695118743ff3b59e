#include "core/model/labels.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace cardroom {
namespace {

void Pack(std::string_view text, std::string& packed) {
  const auto size = static_cast<uint32_t>(text.size());
  packed.append(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

std::string_view Unpack(std::string_view& packed) {
  uint32_t size = 0;
  std::memcpy(&size, packed.data(), sizeof size);
  const std::string_view text = packed.substr(sizeof size, size);
  packed.remove_prefix(sizeof size + size);
  return text;
}

std::optional<int64_t> Integer(std::string_view text) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace

Labels::Labels(std::vector<Pair> pairs) {
  std::ranges::stable_sort(pairs, {}, &Pair::first);
  pairs.erase(std::ranges::unique(pairs, {}, &Pair::first).begin(), pairs.end());
  size_t size = 0;
  for (const auto& [key, value] : pairs) size += key.size() + value.size() + 2 * sizeof(uint32_t);
  packed_.reserve(size);
  for (const auto& [key, value] : pairs) {
    Pack(key, packed_);
    Pack(value, packed_);
  }
}

std::optional<std::string_view> Labels::Get(std::string_view key) const {
  for (std::string_view rest = packed_; !rest.empty();) {
    const bool found = Unpack(rest) == key;
    const std::string_view value = Unpack(rest);
    if (found) return value;
  }
  return std::nullopt;
}

std::vector<Labels::Pair> Labels::Pairs() const {
  std::vector<Pair> pairs;
  for (std::string_view rest = packed_; !rest.empty();) {
    const std::string_view key = Unpack(rest);
    pairs.emplace_back(key, Unpack(rest));
  }
  return pairs;
}

bool Requirement::Accepts(std::optional<std::string_view> value) const {
  switch (op) {
    case Op::kIn:
    case Op::kNotIn:
      return (value && std::ranges::find(values, *value) != values.end()) == (op == Op::kIn);
    case Op::kExists:
      return value.has_value();
    case Op::kDoesNotExist:
      return !value.has_value();
    case Op::kGt:
    case Op::kLt:
      break;
  }
  if (!value || values.size() != 1) return false;
  const std::optional<int64_t> actual = Integer(*value);
  const std::optional<int64_t> limit = Integer(values.front());
  return actual && limit && (op == Op::kGt ? *actual > *limit : *actual < *limit);
}

bool Selector::Matches(const Labels& labels) const {
  return !matches_nothing && std::ranges::all_of(requirements, [&](const Requirement& r) {
    return r.Accepts(labels.Get(r.key));
  });
}

}  // namespace cardroom
