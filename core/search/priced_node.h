// The ways for one node to take some of a gang's members, and the cheapest victims for each at prices that
// keep changing. What was found at earlier prices bounds the new answer, so most need no new search.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/search/node_search.h"

namespace cardroom {

class PricedNode {
 public:
  // Each of the Scalars, the sum over the other counted devices, and the memory of all cards.
  static constexpr size_t kCountedLack = kScalarCount;
  using Lack = std::array<int64_t, kScalarCount + 2>;

  // Some members that would fit together if every possible victim went.
  struct Filling {
    ClassList classes;
    Lack lack = {};
    int smaller = -1;                    // The filling that lacks its last member.
    int steps = 150;                     // For its next search. They grow while they are too few.
    int64_t least = 0;                   // Its victims cost at least this,
    bool searched = false;               // and to search at these prices would tell no more than `result`.
    std::unique_ptr<NodeResult> result;  // Null if it has found none.
  };

  // `cleared` is the node's room without its possible victims.
  PricedNode(NodeId node, Room cleared) : node_(node), cleared_(std::move(cleared)) {}

  NodeId node() const { return node_; }
  const std::vector<Filling>& fillings() const { return fillings_; }

  // The node must admit the classes. False, and none is listed, if there are more than `most`.
  bool ListFillings(SearchContext& search, Horizon horizon, ClassSpan classes, size_t most);

  // By resident, as in PricedSet.
  void SetPrices(const NodeState& node, absl::Span<const int64_t> prices);
  // Finds the filling's cheapest victims, unless they cost `too_much` or more.
  void Search(SearchContext& search, PricedSet& victims, Horizon horizon, int filling, int64_t too_much);

 private:
  void BoundByLack(const NodeState& node);
  bool Extend(SearchContext& search, const Room& standing, ClassSpan classes, int smaller, size_t most);

  NodeId node_;
  Room cleared_;
  std::vector<Filling> fillings_;
  std::vector<int64_t> prices_;
};

}  // namespace cardroom
