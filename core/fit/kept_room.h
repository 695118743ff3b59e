// Whom kept room (core/model/keep.h) keeps out.
#pragma once

#include <vector>

#include "core/model/keep.h"
#include "core/view/request.h"

namespace cardroom {

// Cards, counted devices and the cards of DRA drivers, in whole cards.
int32_t CardsOf(const NodeState& node);

// How much of the keep's nodes is free, in thousandths of a card.
int64_t IdleShareOf(const Keep& keep, const View& view);

// The keep that is in force for the request's own job. May be null.
const Keep* OwnKeep(const Request& request);

struct KeptBar {
  const Keep* keep = nullptr;
  NodeId node = 0;
};

// The kept nodes that the request's GPU pods may not use. A request passes a keep if it has a higher
// priority, or the same and has waited for longer. It may also use a node on which enough stays free beside
// it. Whether it passes by its team's guarantee is for the caller to ask.
std::vector<KeptBar> KeptBars(const Request& request);

}  // namespace cardroom
