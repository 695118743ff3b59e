// Chooses victims and members for one node together, so that the members are worth the most beyond the price
// of the victims. It is a heuristic, for a node that can be filled in too many ways to try each
// (priced_node.h).
//
// It starts with every pod for sale gone, and gives the cards back one by one, the least useful first. It
// then tries single pods in and out of the best set that it passed. A rough greedy packing judges each set,
// and only the last is checked by Fit.
#pragma once

#include <cstdint>
#include <optional>

#include "core/search/candidate_plan.h"

namespace cardroom {

struct Wish {
  const MemberClass* member_class = nullptr;
  double worth = 0;  // Of one member, in the unit of the prices.
  int least = 0;
  int most = 0;
};

struct Packing {
  NodePlan node_plan;
  absl::InlinedVector<int32_t, 8> picks;  // The residents that must go.
};

// `wishes` are packed in their order, and `prices` are by resident, as in PricedSet. Nothing if it finds no
// packing that gains more than `to_beat`.
std::optional<Packing> PackNode(SearchContext& search, NodeId node, Horizon horizon,
                                absl::Span<const Wish> wishes, absl::Span<const int64_t> prices,
                                double to_beat);

}  // namespace cardroom
