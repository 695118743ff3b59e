// What each team is due, has and borrows.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/view/view.h"

namespace cardroom {

// Of one vendor's cards, for a team with those below it, in thousandths of a card.
struct TeamShare {
  std::string_view vendor;
  int64_t min = 0;
  std::optional<int64_t> max;
  int64_t used = 0;     // By bound pods.
  int64_t leaving = 0;  // The part of that which is terminating, or claimed by a plan.
  int64_t held = 0;
  int64_t borrowed = 0;  // Beyond `min`, once the leaving pods are gone and the held ones run.
};

// For the vendors that the team has a guarantee, a limit or a card of. The results point into the view.
std::vector<TeamShare> SharesOfTeam(const View& view, int32_t team);

}  // namespace cardroom
