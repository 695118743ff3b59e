// What a member would count for in its team.
#pragma once

#include "core/fit/member_class.h"

namespace cardroom {

// The most that one such member may get on a node that admits it: each container counts as on the card, and
// each claim as with the devices, of which it would have the largest share. For a member with a team.
TeamUse TeamNeedOn(const Request& request, const MemberClass& member_class, const NodeState& node);

}  // namespace cardroom
