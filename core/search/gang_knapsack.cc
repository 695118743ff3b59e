#include "core/search/gang_knapsack.h"

#include <algorithm>
#include <bit>

#include "core/search/gang_greedy.h"

namespace cardroom {
namespace {

constexpr int64_t kMaxPatterns = 1 << 16;
constexpr int64_t kCellsPerStep = 32;

}  // namespace

std::optional<GangKnapsack> GangKnapsack::Of(const SearchContext& search) {
  GangKnapsack knapsack(search);
  int64_t size = 1;
  for (const MemberClass& member_class : search.classes()) {
    knapsack.strides_.push_back(static_cast<int32_t>(size));
    size *= member_class.most + 1;
    if (size > kMaxPatterns) return std::nullopt;
  }
  for (Pattern pattern = 0; pattern < size; ++pattern) {
    Tally tally(search);
    uint64_t packed = 0;
    int shift = 0;
    for (const MemberClass& member_class : search.classes()) {
      tally.Add(member_class, knapsack.Count(pattern, member_class));
      packed |= static_cast<uint64_t>(tally.placed(member_class)) << shift;
      shift += std::bit_width(static_cast<unsigned>(member_class.most));
      knapsack.guards_ |= uint64_t{1} << shift++;
    }
    knapsack.packed_.push_back(packed);
    knapsack.members_.push_back(tally.total());
    if (!tally.done() || std::ranges::any_of(search.classes(), [&](const MemberClass& member_class) {
          return tally.CanSpare(member_class);
        }))
      continue;
    knapsack.goals_.push_back(pattern);
    knapsack.most_members_ = std::max(knapsack.most_members_, tally.total());
  }
  return knapsack;
}

ClassList GangKnapsack::ClassesOf(Pattern pattern) const {
  ClassList classes;
  for (const MemberClass& member_class : search_->classes())
    classes.insert(classes.end(), Count(pattern, member_class), &member_class);
  return classes;
}

// Like members, of which no node takes two: the cheapest bids are the answer.
bool GangKnapsack::OneOfEach(const std::vector<Bid>& bids) const {
  return strides_.size() == 1 && std::ranges::all_of(bids, [](const Bid& bid) { return bid.pattern == 1; });
}

int64_t GangKnapsack::StepsFor(const std::vector<Bid>& bids) const {
  return std::ssize(bids) * (OneOfEach(bids) ? 1 : 1 + size() / kCellsPerStep);
}

std::optional<std::vector<Bid>> GangKnapsack::Cheapest(std::vector<Bid> bids) const {
  if (goals_.empty()) return std::nullopt;
  if (OneOfEach(bids)) {
    if (std::ssize(bids) < goals_.front() || std::ranges::count(bids, true, &Bid::required) > goals_.front())
      return std::nullopt;
    std::ranges::stable_sort(bids, [](const Bid& a, const Bid& b) {
      return a.required != b.required ? a.required : a.cost_sum < b.cost_sum;
    });
    bids.resize(goals_.front());
    return bids;
  }
  std::ranges::stable_sort(bids, {}, &Bid::rank);
  std::vector<CostSum> best(size(), CostSum{kNoKey});
  best[0] = {};
  // For each node: where its bids begin, and for each pattern which of them, counted from 1, made it cheaper.
  std::vector<std::pair<size_t, std::vector<uint16_t>>> stages;
  Pattern reach = 0;
  for (size_t first = 0, end = 0; first < bids.size(); first = end) {
    Pattern largest = 0;
    for (; end < bids.size() && bids[end].rank == bids[first].rank; ++end)
      largest = std::max(largest, bids[end].pattern);
    reach = std::min(reach + largest, size() - 1);
    std::vector<uint16_t>& choice = stages.emplace_back(first, reach + 1).second;
    for (Pattern total = reach; total >= 0; --total) {
      if (bids[first].required) best[total] = {kNoKey};
      for (size_t i = first; i < end; ++i) {
        if ((((packed_[total] | guards_) - packed_[bids[i].pattern]) & guards_) != guards_) continue;
        const CostSum cost_sum = best[total - bids[i].pattern] + bids[i].cost_sum;
        if (!(cost_sum < best[total])) continue;
        best[total] = cost_sum;
        choice[total] = static_cast<uint16_t>(i - first + 1);
      }
    }
  }
  Pattern total = *std::ranges::min_element(goals_, std::less(), [&](Pattern goal) { return best[goal]; });
  if (best[total].key >= kNoKey) return std::nullopt;
  std::vector<Bid> chosen;
  for (auto stage = stages.rbegin(); stage != stages.rend() && total > 0; ++stage) {
    if (stage->second[total] == 0) continue;
    total -= chosen.emplace_back(bids[stage->first + stage->second[total] - 1]).pattern;
  }
  std::ranges::reverse(chosen);
  return chosen;
}

}  // namespace cardroom
