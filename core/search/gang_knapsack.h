// The ways to share a gang's members out among nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/fit/search_context.h"
#include "core/model/cost.h"

namespace cardroom {

// A pattern is a count of members for each member class, numbered in mixed radix, so that patterns add up as
// their numbers do.
using Pattern = int32_t;

// One node taking one pattern.
struct Bid {
  int32_t rank = 0;  // The node's.
  Pattern pattern = 0;
  CostSum cost_sum;
  int32_t tag = 0;        // The caller's.
  bool required = false;  // One of this node's bids must be chosen.
};

class GangKnapsack {
 public:
  // Nothing if the members are of so many kinds that there are more than 65,536 patterns.
  static std::optional<GangKnapsack> Of(const SearchContext& search);

  int32_t size() const { return static_cast<int32_t>(packed_.size()); }
  Pattern Unit(const MemberClass& member_class) const { return strides_[member_class.id]; }
  ClassList ClassesOf(Pattern pattern) const;
  // Only the cheapest so many bids for a pattern can matter, as a plan uses no more nodes beside one of them.
  int BidsThatMatter(Pattern pattern) const { return std::max(most_members_ - members_[pattern], 0) + 1; }

  // The work of Cheapest, in steps.
  int64_t StepsFor(const std::vector<Bid>& bids) const;
  // The cheapest bids, at most one of each node, whose patterns add up to the gang's minimums with no member
  // to spare: a multiple-choice knapsack, solved by dynamic programming over patterns. Nothing if there are
  // none.
  std::optional<std::vector<Bid>> Cheapest(std::vector<Bid> bids) const;

 private:
  explicit GangKnapsack(const SearchContext& search) : search_(&search) {}
  int Count(Pattern pattern, const MemberClass& member_class) const {
    return pattern / strides_[member_class.id] % (member_class.most + 1);
  }
  bool OneOfEach(const std::vector<Bid>& bids) const;

  const SearchContext* search_;
  std::vector<int32_t> strides_;
  std::vector<uint64_t> packed_;  // The counts in bit fields, each below a guard bit.
  uint64_t guards_ = 0;
  std::vector<int32_t> members_;
  std::vector<Pattern> goals_;
  int most_members_ = 0;
};

}  // namespace cardroom
