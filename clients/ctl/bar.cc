#include "clients/ctl/bar.h"

#include <algorithm>
#include <string>

namespace cardroom::ctl {
namespace {

// One cell for each segment, then each further cell to the segment that is furthest below its due.
std::vector<int> Apportion(const std::vector<Segment>& segments, int64_t total, int width) {
  std::vector<int> cells(segments.size());
  std::vector<double> owed(segments.size());
  int left = width;
  // From the end, so that the free room has its cell however many segments there are.
  for (size_t i = segments.size(); i-- > 0;) {
    cells[i] = left > 0 ? 1 : 0;
    left -= cells[i];
    owed[i] = static_cast<double>(segments[i].amount) * width / static_cast<double>(total) - cells[i];
  }
  for (; left > 0; --left) {
    const auto most = std::ranges::max_element(owed);
    ++cells[most - owed.begin()];
    *most -= 1;
  }
  return cells;
}

}  // namespace

Text Bar(const std::vector<Segment>& segments, int64_t capacity, int width) {
  std::vector<Segment> shown;
  int64_t used = 0;
  for (const Segment& segment : segments) {
    if (segment.amount <= 0) continue;
    shown.push_back(segment);
    used += segment.amount;
  }
  if (used < capacity) shown.push_back({capacity - used, kFreeMark, Tone::kFaint});
  if (shown.empty()) return "[" + Spaces(width) + "]";
  const std::vector<int> cells = Apportion(shown, std::max(used, capacity), width);
  Text bar = "[";
  for (size_t i = 0; i < shown.size(); ++i) bar += Text(std::string(cells[i], shown[i].mark), shown[i].tone);
  return bar + (used > capacity ? Text("!", Tone::kBad) : Text("]"));
}

}  // namespace cardroom::ctl
