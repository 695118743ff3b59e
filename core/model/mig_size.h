// What part of its card a MIG instance is, where only names tell.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/model/amounts.h"
#include "core/model/device_slice.h"

namespace cardroom {

// No label or attribute says how many compute slices a card has.
inline int32_t SlicesOfCard(std::string_view product, std::string_view profile) {
  std::string words = "-" + std::string(product) + "-";
  std::ranges::replace(words, ' ', '-');
  const auto has = [&](std::string_view model) { return words.find(model) != std::string::npos; };
  const bool only_a30 =
      profile.starts_with("1g.6gb") || profile.starts_with("2g.12gb") || profile.starts_with("4g.24gb");
  if (has("-A30-") || has("-RTX-PRO-6000-") || (product.empty() && only_a30)) return 4;
  return has("-RTX-PRO-5000-") ? 2 : 7;
}

// Empty if it has no such attribute, in any domain, or one that is no string.
inline std::string_view TextAttributeOf(const PublishedDevice& device, std::string_view name) {
  const auto found = std::ranges::find(device.attributes, name, &DeviceAttribute::name);
  const auto* text = found == device.attributes.end() ? nullptr : std::get_if<std::string>(&found->value);
  return text == nullptr ? std::string_view() : *text;
}

// Of a card's slices, for a profile such as "3g.40gb" or "1c.3g.40gb". Any other is one of one.
inline std::pair<int32_t, int32_t> PartByProfile(std::string_view product, std::string_view profile) {
  int32_t slices = 0;
  const char* end = profile.data() + profile.size();
  const std::string_view rest(std::from_chars(profile.data(), end, slices).ptr, end);
  if (slices <= 0 || !(rest.starts_with("g.") || rest.starts_with("c."))) return {1, 1};
  const int32_t all = SlicesOfCard(product, profile);
  return {std::min(slices, all), all};
}

}  // namespace cardroom
