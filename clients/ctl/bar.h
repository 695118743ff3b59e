// A card's capacity as a bar of characters.
#pragma once

#include <cstdint>
#include <vector>

#include "clients/ctl/text.h"

namespace cardroom::ctl {

inline constexpr char kFreeMark = '.';

struct Segment {
  int64_t amount = 0;
  char mark = '#';
  Tone tone = Tone::kPlain;
};

// "[AAAABB....]" with `width` cells. It looks full or empty only if it is, and every segment above zero gets
// a cell if the filled part has enough. Segments that exceed the capacity share the width, and the bar ends
// in "!" in place of "]".
Text Bar(const std::vector<Segment>& segments, int64_t capacity, int width);

}  // namespace cardroom::ctl
