#include "clients/ctl/bar.h"

#include <algorithm>
#include <string>

namespace cardroom::ctl {
namespace {

// One cell for each segment if there are enough, then each further cell to the segment that is furthest
// below its due.
std::vector<int> Apportion(const std::vector<Segment>& segments, int64_t total, int width) {
  const int least = std::ssize(segments) <= width ? 1 : 0;
  std::vector<int> cells(segments.size(), least);
  std::vector<double> owed;
  for (const Segment& segment : segments) {
    owed.push_back(static_cast<double>(segment.amount) * width / static_cast<double>(total) - least);
  }
  for (int64_t left = width - least * std::ssize(segments); left > 0; --left) {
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
  if (used == 0 && capacity <= 0) return "[" + Spaces(width) + "]";
  // The free room is settled first, so that many small segments cannot crowd it out.
  int filled = used == 0 ? 0 : width;
  if (used > 0 && used < capacity) filled = Apportion({{used}, {capacity - used}}, capacity, width)[0];
  const std::vector<int> cells = Apportion(shown, used, filled);
  Text bar = "[";
  for (size_t i = 0; i < shown.size(); ++i) bar += Text(std::string(cells[i], shown[i].mark), shown[i].tone);
  bar += Text(std::string(width - filled, kFreeMark), Tone::kFaint);
  return bar + (used > capacity ? Text("!", Tone::kBad) : Text("]"));
}

}  // namespace cardroom::ctl
