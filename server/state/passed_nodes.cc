#include "server/state/passed_nodes.h"

#include <algorithm>

namespace cardroom::server {
namespace {

constexpr size_t kSmallestSample = 100;
constexpr int kBarrenSamplesNeeded = 3;
constexpr absl::Duration kLongestSum = absl::Minutes(5);
// A preemption call follows the filter call of its scheduling cycle within this time.
constexpr absl::Duration kLongestCycle = absl::Seconds(5);

NodeList Union(const NodeList& a, const NodeList& b) {
  if (!a) return b;
  std::vector<std::string> both;
  std::ranges::set_union(*a, *b, std::back_inserter(both));
  return both.size() == a->size() ? a : std::make_shared<const std::vector<std::string>>(std::move(both));
}

}  // namespace

void PassedNodes::AddFilter(const NodeList& sorted, size_t cluster_size, absl::Time now) {
  const bool whole =
      sorted->size() < kSmallestSample || sorted->size() >= cluster_size || SameNodes(sorted, latest_);
  if (whole || now - summing_since_ > kLongestSum) {
    filtered_ = nullptr;
    summing_since_ = now;
  }
  const NodeList sum = Union(filtered_, sorted);
  barren_samples_ = sum == filtered_ ? barren_samples_ + 1 : 0;
  complete_ = whole || barren_samples_ >= kBarrenSamplesNeeded;
  all_ = filtered_ = sum;
  latest_ = sorted;
  filtered_at_ = now;
  required_victims_.clear();
}

void PassedNodes::AddPreempt(const Offer& offer, absl::Time now) {
  // With no filter call in this cycle, the scheduler has looked at every node and passed none.
  if (now - filtered_at_ > kLongestCycle) {
    latest_ = filtered_ = nullptr;
    complete_ = true;
  }
  filtered_at_ = absl::InfinitePast();
  required_victims_.clear();
  for (size_t i = 0; i < offer.nodes->size(); ++i) {
    if (filtered_ && std::ranges::binary_search(*filtered_, (*offer.nodes)[i])) continue;
    required_victims_.insert(required_victims_.end(), offer.victims[i].begin(), offer.victims[i].end());
  }
  auto sorted = std::make_shared<std::vector<std::string>>(*offer.nodes);
  std::ranges::sort(*sorted);
  all_ = Union(filtered_, sorted);
}

}  // namespace cardroom::server
