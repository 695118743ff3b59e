// A quick look at what the teams let a request take on a node. Where few pods have borrowed, it spares the
// search most nodes, which bounds.h would not.
#pragma once

#include <cstdint>
#include <optional>

#include "core/fit/member_class.h"
#include "core/fit/team_screen.h"

namespace cardroom {

// As QuickCeiling, for the member's devices alone.
std::optional<int64_t> TeamCeiling(const TeamScreen& teams, const NodeState& node,
                                   const MemberClass& member_class, const Room& room);

}  // namespace cardroom
